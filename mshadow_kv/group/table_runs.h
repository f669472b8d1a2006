/// \file
/// The runs of a group's sorted gradient terms, and the table and row that each belongs to.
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

template <typename Device, typename Key, typename DType>
void RequireSortableRows(const Call<Device>& call, const GroupLayout<Device, Key, DType>& layout) {
  int64_t sort_keys = 0;
  for (const auto* engine : layout.engines) sort_keys += engine->capacity() + 1;
  RequireWithin(call, "the tables' total capacity", sort_keys, 0, kMaxBatch - 1);
}

}  // namespace mshadow::detail
