/// \file
/// What a group does with its gradient: optimizer steps, sums by key, norms, and the weights'
/// gradient.
#pragma once

#include "backward_pass.h"
#include "table_summer.h"

namespace mshadow::detail {

/// The sorted terms of the tables of ranks [first, end), as a list for SumRuns(). A run's `row` is
/// its table's rank, as a piece has room for one number, and the row follows from the sort key.
template <typename TermOf>
struct TableRuns : SortedList<TermOf> {
  TableBounds bounds;
  uint32_t first, end;
  bool is_part;  ///< Whether there are other classes.

  template <typename Emit>
  struct WithRank {
    const TableRuns& list;
    const Emit& emit;

    MSHADOW_ANY_CALLEE
    MSHADOW_XINLINE void operator()(Piece piece) const {
      const uint32_t key = piece.run.row, *bases = list.bounds.bases;
      const auto rank = static_cast<uint32_t>(
          FirstReached(list.first, list.end, [&](int64_t each) { return bases[each + 1] > key; }));
      if (rank == list.end || key < bases[rank] || key + 1 == bases[rank + 1]) return;
      piece.run.row = rank;
      emit(piece);
    }
  };

  template <typename Emit>
  void Pieces(int64_t from, int64_t to, const Emit& emit) const {
    from = Max<int64_t>(from, bounds.starts[first]);
    to = Min<int64_t>(to, bounds.starts[end]);
    if (from < to) SortedList<TermOf>::Pieces(from, to, WithRank<Emit>{*this, emit});
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Term, typename Emit>
  __device__ void Tile(int64_t from, int64_t to, Term* terms, uint32_t* workspace,
                       const Emit& emit) const {
    // The only class has the whole list, and need not wait to be told so.
    if (is_part && (to <= bounds.starts[first] || from >= bounds.starts[end])) return;
    SortedList<TermOf>::Tile(from, to, terms, workspace, WithRank<Emit>{*this, emit});
  }
#endif
};

/// What the sinks of a backward pass share.
template <typename Key, typename DType>
struct RankedTables {
  const MemberView<Key, DType>* ranked;
  TableBounds bounds;
  SortedBatch batch;
  Matrix<DType> source;

  /// Gives a run of TableRuns its row, and returns its rank.
  MSHADOW_XINLINE uint32_t Resolve(Run* run) const {
    const uint32_t rank = run->row;
    run->row = batch.rows[run->begin] - bounds.bases[rank];
    return rank;
  }
};

template <typename Device, typename Rule, typename Key, typename DType>
struct UpdateTables : RankedTables<Key, DType> {
  const Rule* rules;  ///< By rank, and prepared.

  MSHADOW_XINLINE const UpdateTables& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, Piece piece, const Term* terms,
                           const Tree& tree) const {
    const uint32_t rank = this->Resolve(&piece.run);
    const MemberView<Key, DType>& member = this->ranked[rank];
    const uint32_t width = member.width, state_width = Rule::kStates * (Rule::kRowWise ? 1 : width);
    const RunSummer<n, Matrix<DType>, UpdateRows<Rule, DType, const Rule&>> summer{
        this->source,
        {rules[rank],
         {member.values, 0, width, width},
         {member.state, 0, state_width, state_width},
         this->batch.positions,
         kIsNarrowFloat<DType> ? this->bounds.starts[rank] : 0},
        ColumnsOfRow<n>(width, Device::kDevCPU),
        tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

template <typename Rule>
struct PrepareRules {
  const Rule* given;
  uint32_t stride;  ///< 0 if all tables have one rule.
  Rule* prepared;

  MSHADOW_XINLINE void operator()(int64_t rank, uint32_t table) const {
    prepared[rank] = Prepared(given[table * stride]);
  }
};

template <typename Rule>
struct PrepareOneRule {
  Rule given;
  Rule* prepared;

  MSHADOW_XINLINE void operator()(int64_t /*rank*/, uint32_t /*table*/) const {
    *prepared = Prepared(given);
  }
};

template <typename Device, typename Key, typename DType>
void RequireSortableRows(const Call<Device>& call, const GroupLayout<Device, Key, DType>& layout) {
  int64_t sort_keys = 0;
  for (const auto* engine : layout.engines) sort_keys += engine->capacity() + 1;
  RequireWithin(call, "the tables' total capacity", sort_keys, 0, kMaxBatch - 1);
}

/// One step of `rules`, of which there is one, or one for each table.
template <typename Device, typename Key, typename DType, typename Rule>
void UpdateGroup(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                 const std::vector<Rule>& rules, BackwardPass<Device, Key, DType>& pass) {
  using Real = Accumulator<DType>;
  constexpr int kPacket = kPacketSize<Device, DType>;
  const size_t tables = layout.tables.size();
  call.Require(rules.size() == 1 || rules.size() == tables, "there are ", rules.size(),
               " rules for ", tables, " tables");
  for (const Rule& rule : rules) RequireRule(call, rule);
  bool marks = false;
  for (size_t t = 0; t < tables; ++t) {
    const kv::TableOptions& options = layout.engines[t]->options();
    const int64_t needed = kv::StateDim<Rule>(static_cast<index_t>(options.dim));
    Require(needed == 0 || needed == options.state_dim, layout.LabelOf(t),
            "its table has a state_dim of ", options.state_dim, ", and the rule needs ", needed);
    marks |= options.incremental;
  }
  RequireSortableRows(call, layout);
  if (pass.size == 0) return;

  pass.is_scaled |= kIsNarrowFloat<DType>;  // Their rounding draws on the positions.
  auto* prepared = call.template Scratch<Rule>(tables);
  if (tables == 1 && pass.parts.size() == 1) {
    pass.SortOneTable(call, PrepareOneRule<Rule>{rules[0], prepared}, marks);
  } else {
    const Upload upload(call, pass.parts, rules);
    pass.Sort(call, upload, PrepareRules<Rule>{upload.second(), rules.size() > 1, prepared}, marks);
  }
  using Tables = UpdateTables<Device, Rule, Key, DType>;
  const Tables sink{{layout.view().ranked, pass.bounds, pass.batch, pass.source}, prepared};
  auto tree = PieceTree<Real>::InScratch(call, pass.batch.arrivals, pass.size,
                                         RoundUp(layout.widest, kPacket));
  const auto update = [&](const WidthClass& each, auto term_of) {
    const TableRuns<decltype(term_of)> list{{pass.batch, term_of, pass.batch.row_count},
                                            pass.bounds,
                                            each.first_rank,
                                            each.end_rank,
                                            /*is_part=*/layout.classes.size() > 1};
    tree.partials.cols = tree.partials.stride = RoundUp(each.widest, kPacket);
    if constexpr (kHasHalfPackets<Device, DType>) {
      if (each.has_half_packets)
        return RunSums(call, list,
                       TableSummer<kPacket / 2, Real, Tables>{sink, each.columns, tree});
    }
    RunSums(call, list, TableSummer<kPacket, Real, Tables>{sink, each.columns, tree});
  };
  for (const WidthClass& each : layout.classes) {
    if (pass.is_scaled) {
      update(each, ListedTerm<Real>{pass.terms});
    } else if constexpr (!kIsNarrowFloat<DType>) {
      update(each, OwnRow{});
    }
  }
}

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

/// The gradient of key `i`'s weight, at the key's place in the batch.
template <typename Key, typename DType>
struct GroupWeightGrads {
  LookupView<Key, DType> lookup;
  Matrix<DType> grad;
  float* out;

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t i) const {
    if (i >= lookup.used()) {
      if (lanes.leader()) out[i] = 0;
      return;
    }
    const auto [feature, sample, count] = KeyTerm<Key, DType>::Of(lookup, i);
    const int32_t row = lookup.CurrentRow(i, feature, lookup.IsStale(feature.table));
    const Matrix<DType> columns{grad.data + feature.column, grad.rows, feature.width, grad.stride};
    const ScaledRow<Accumulator<DType>> term{sample, Accumulator<DType>{1} / Max(count, 1U)};
    const float dot =
        row < 0 ? 0
                : WeightGrad(lanes, lookup.RowsOf(feature).Row(row), feature.width, columns, term);
    if (lanes.leader()) out[lookup.record.SourceOf(i, &feature - lookup.group.features)] = dot;
  }
};

}  // namespace mshadow::detail
