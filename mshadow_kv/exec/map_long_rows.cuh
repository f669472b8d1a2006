/// \file
/// The loop of map_rows.h for rows that blocks share. Each folds a part, and they exchange their
/// states. How a row is cut depends on shapes alone, so the bits are the same on every GPU.
#pragma once

#include "cooperative.cuh"
#include "mailbox.cuh"
#include "row_job.h"
#include "row_lanes.cuh"

namespace mshadow::detail {

struct LongRowsTuning : RowLanesTuning {
  /// A part for each multiprocessor of an H100. More only add to the exchange.
  static constexpr int64_t kMostCachedParts = 128;
  /// A shorter one would not pay for its exchange.
  static constexpr int64_t kShortestPart = 1 << 14;
  /// The inputs of all teams, which an H100's L1 and L2 caches keep from one pass to the next.
  static constexpr int64_t kCachedBytes = 24 << 20;
  /// Beyond it too few teams fit those caches for one to read while another waits or writes. A
  /// launch for each pass is then faster, though it reads memory each time.
  static constexpr int64_t kLongestCachedRow = 8 << 20;
  /// The blocks of such a launch, which an H100 holds at once. More would only repeat the exchanges
  /// of the passes before.
  static constexpr int64_t kBlocksOfPass = 256;
  static_assert(Max(kMostCachedParts, kBlocksOfPass) <= kMostThreads, "a thread reads one state");
};

/// How rows are cut, and how one launch gives the parts to its blocks.
struct RowCut {
  using Box = Mailbox<Packet<double, 2>>;  ///< Room for the largest state: a double and a position.

  int parts;
  int members;  ///< The blocks of a team: one a part, unless the GPU holds too few.
  /// 0 for a launch that does it all. Otherwise each row has a team, and launch `pass` runs only
  /// the fold of that number, or after the last one writes.
  int pass;
  Box* boxes;  ///< For each team, `sets` of one for each part.
  int sets;
};

template <int n>
class RowBlocks {
 public:
  __device__ explicit RowBlocks(const RowCut& cut)
      // Neighbours take the same columns, and so share the vectors that are repeated down the rows.
      : cut_(cut),
        index_(static_cast<int>(blockIdx.x) % teams()),
        member_(static_cast<int>(blockIdx.x) / teams()) {}

  __device__ int teams() const { return static_cast<int>(gridDim.x) / cut_.members; }
  __device__ int index() const { return index_; }
  __device__ bool leads() const { return member_ == 0 && threadIdx.x == 0; }

  template <typename Folder, typename Src>
  __device__ __forceinline__ auto Fold(const Src& src, int64_t y, int64_t cols) {
    using Box = Mailbox<typename Folder::State>;
    static_assert(sizeof(Box) <= sizeof(RowCut::Box));
    const int64_t set = int64_t{index_} * cut_.sets + ++round_ % cut_.sets;
    Box* boxes = reinterpret_cast<Box*>(cut_.boxes + set * cut_.parts);
    if (cut_.pass == 0 || cut_.pass == round_) {
      MSHADOW_ROLLED
      for (int part = member_; part < cut_.parts; part += cut_.members) {
        auto state = Folder::Empty();
        ForEachSpan(part, cols, [&](ColumnSpan span) {
          Block().template FoldInto<Folder>(state, src, y, span);
        });
        state = Block().template Merge<Folder>(state);
        if (threadIdx.x == 0) boxes[part].Put(state, round_);
      }
    }
    if (cut_.pass != 0 && cut_.pass <= round_) return Folder::Empty();
    const int part = static_cast<int>(threadIdx.x);
    return Block().template Merge<Folder>(part < cut_.parts ? boxes[part].Await(round_)
                                                            : Folder::Empty());
  }

  template <typename Body>
  __device__ __forceinline__ void Write(const Body& body, int64_t y, int64_t cols) const {
    MSHADOW_ROLLED
    for (int part = member_; part < cut_.parts && cols > 0; part += cut_.members)
      ForEachSpan(part, cols, [&](ColumnSpan span) { Block().Write(body, y, span); });
  }

 private:
  __device__ static RowLanes<n> Block() { return {LongRowsTuning::kLogMostThreads}; }

  /// The parts take a row's spans in turn, so that together they read one stretch of memory.
  template <typename Use>
  __device__ __forceinline__ void ForEachSpan(int part, int64_t cols, const Use& use) const {
    constexpr int64_t kSpan = n * RowLanes<n>::kInFlight * LongRowsTuning::kMostThreads;
    MSHADOW_ROLLED
    for (int64_t begin = part * kSpan; begin < cols; begin += cut_.parts * kSpan)
      use(ColumnSpan{begin, static_cast<int>(Min(kSpan, cols - begin))});
  }

  const RowCut& cut_;
  int index_, member_, round_ = 0;
};

template <int n, typename Body>
__global__ void __launch_bounds__(LongRowsTuning::kMostThreads, LongRowsTuning::kResident)
    MapLongRowsKernel(Body body, RowJob job, RowCut cut) {
  RowBlocks<n> team(cut);
  MSHADOW_ROLLED
  for (int64_t y = team.index(); y < job.rows; y += team.teams()) {
    body.FoldRow(team, y);
    if (0 < cut.pass && cut.pass <= job.folds) return;
    if (team.leads()) body.StoreRow(y);
    team.Write(body, y, job.cols);
  }
}

template <int n, typename Body>
void MapLongRows(Call<gpu>& call, const RowJob& job, const Body& body) {
  using Tuning = LongRowsTuning;
  constexpr int kThreads = Tuning::kMostThreads;
  const auto kernel = MapLongRowsKernel<n, Body>;
  const int64_t bytes = Max<int64_t>(job.InputBytes(), 1);
  const bool cached = bytes <= Tuning::kLongestCachedRow && job.passes() > 1;
  const int64_t most = cached ? Tuning::kMostCachedParts : CeilDiv(Tuning::kBlocksOfPass, job.rows);
  const int parts = static_cast<int>(Min(most, CeilDiv(job.widest, Tuning::kShortestPart)));
  if (cached) {
    const int resident = ResidentBlocks(call, kernel, kThreads);
    const int members = static_cast<int>(CeilDiv(parts, CeilDiv(parts, resident)));
    const int64_t teams =
        Min(job.rows, Min<int64_t>(resident / members, Tuning::kCachedBytes / bytes));
    // Folds take two sets of boxes in turn, as no block gets two folds ahead of another.
    return LaunchTogether(call, kernel, {teams * members, kThreads}, body, job,
                          {parts, members, 0, RowCut::Box::Empty(call, teams * 2 * parts), 2});
  }
  auto* boxes = RowCut::Box::Empty(call, job.rows * job.folds * parts);
  for (int pass = 1; pass <= job.folds + 1; ++pass) {
    const int members = pass > job.folds && job.cols == 0 ? 1 : parts;
    Launch(call, kernel, {job.rows * members, kThreads}, body, job,
           {parts, members, pass, boxes, job.folds});
  }
}

}  // namespace mshadow::detail
