/// \file
/// Each row's whole gradient, or its norm, for a caller who applies it elsewhere or clips it.
#pragma once

#include "table_runs.h"

namespace mshadow::detail {

template <typename Device, typename Key, typename DType>
struct StoreSums : RankedTables<Key, DType> {
  using Sink = StoreRows<Accumulator<DType>, Undivided>;

  const uint32_t* place_starts;
  Matrix<Accumulator<DType>> sums;
  bool packs;

  MSHADOW_XINLINE const StoreSums& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, Piece piece, const Term* terms,
                           const Tree& tree) const {
    const MemberView<Key, DType>& member = this->ranked[this->Resolve(&piece.run)];
    piece.run.row += place_starts[member.table];
    Columns columns = ColumnsOfRow<n>(member.width, Device::kDevCPU);
    if (!packs) columns.packed = 0;
    const RunSummer<n, Matrix<DType>, Sink> summer{this->source, Sink{sums, Undivided()}, columns,
                                                   tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

template <typename Device, typename Key, typename DType>
struct StoreTableNorms : RankedTables<Key, DType> {
  StoreNorms<Accumulator<DType>> norms;

  MSHADOW_XINLINE const StoreTableNorms& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, Piece piece, const Term* terms,
                           const Tree& tree) const {
    const uint32_t width = this->ranked[this->Resolve(&piece.run)].width;
    const RunSummer<n, Matrix<DType>, decltype(norms)> summer{
        this->source, norms, ColumnsOfRow<n>(width, Device::kDevCPU), tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

struct NothingForTable {
  MSHADOW_XINLINE void operator()(int64_t /*rank*/, uint32_t /*table*/) const {}
};

/// Sums the runs of all tables in one launch, into `make_sink(ranked_tables)`.
template <typename Device, typename Key, typename DType, typename MakeSink>
void SumAllTables(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                  BackwardPass<Device, Key, DType>& pass, const MakeSink& make_sink) {
  using Real = Accumulator<DType>;
  constexpr int kPacket = kPacketSize<Device, DType>;
  if (pass.size == 0) return;
  pass.is_scaled = true;
  const Upload<GradientPart<Key, DType>, char> upload(call, pass.parts, {});
  pass.Sort(call, upload, NothingForTable{}, /*marks=*/false);
  const TableRuns<ListedTerm<Real>> list{
      {pass.batch, ListedTerm<Real>{pass.terms}, pass.batch.row_count},
      pass.bounds,
      0,
      layout.view().table_count,
      /*is_part=*/false};
  auto sink = make_sink(
      RankedTables<Key, DType>{layout.view().ranked, pass.bounds, pass.batch, pass.source});
  const auto tree = PieceTree<Real>::InScratch(call, pass.batch.arrivals, pass.size,
                                               RoundUp(layout.widest, kPacket));
  RunSums(call, list,
          TableSummer<kPacket, Real, decltype(sink)>{sink, layout.BusiestColumns(), tree});
}

/// The gradient of each distinct key of a partitioned lookup, which is all that `pass` has.
template <typename Device, typename Key, typename DType>
void SumByPlace(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                BackwardPass<Device, Key, DType>& pass, const Matrix<Accumulator<DType>>& sums) {
  SumAllTables(call, layout, pass, [&](const RankedTables<Key, DType>& tables) {
    return StoreSums<Device, Key, DType>{tables, pass.parts[0].lookup.record.place_starts, sums,
                                         PacksRows<Device>(sums)};
  });
}

/// The norm of each row's gradient, in an item of `out` that does not depend on the row's number.
template <typename Device, typename Key, typename DType>
void NormsOfRows(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                 BackwardPass<Device, Key, DType>& pass, Accumulator<DType>* out, float order) {
  RequireSortableRows(call, layout);
  call.Zero(out, pass.size * sizeof(*out));
  SumAllTables(call, layout, pass, [&](const RankedTables<Key, DType>& tables) {
    return StoreTableNorms<Device, Key, DType>{tables, {out, pass.batch.positions, order}};
  });
}

}  // namespace mshadow::detail
