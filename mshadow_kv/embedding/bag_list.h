/// \file
/// Bags as the device sees them, and as a list for SumRuns().
#pragma once

#include "../exec/atomic.h"
#include "../sort/segments.h"
#include "sum_runs.h"

namespace mshadow::detail {

template <typename Id, typename Offset>
struct BagView {
  const Id* ids;
  int64_t size;           ///< The number of ids.
  int64_t count;          ///< The number of bags.
  const Offset* offsets;  ///< Null if all have one length.
  Divider length;         ///< That length, or else the mean one.
  const float* weights;   ///< Null for ones.
  bool mean;
  bool has_padding;
  int64_t padding;
  uint32_t* padded;  ///< How many padding ids each bag has; null where that does not matter.
  FaultSink faults;

  MSHADOW_XINLINE int64_t offset(int64_t bag) const {
    return offsets != nullptr ? ToInt64(offsets[bag]) : bag * length.divisor();
  }

  MSHADOW_XINLINE bool IsPadding(Id id) const { return has_padding && ToInt64(id) == padding; }
  MSHADOW_XINLINE float Weight(int64_t i) const { return weights != nullptr ? weights[i] : 1; }

  /// An empty run if the offsets are bad.
  MSHADOW_XINLINE Run Bag(int64_t bag) const {
    const int64_t begin = offset(bag), end = offset(bag + 1);
    if (!IsSpan(begin, end, size)) return {};
    return {static_cast<uint32_t>(bag), static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
  }

  /// The bag that holds id `i`, or an empty run.
  MSHADOW_XINLINE Run BagOf(int64_t i) const {
    const auto holds = [&](const Run& run) { return run.begin <= i && i < run.end; };
    if (count == 0) return {};
    const Run guess = Bag(Min(length(i).quotient, count - 1));
    if (holds(guess)) return guess;
    const Run found =
        Bag(FirstReached(0, count - 1, [&](int64_t bag) { return offset(bag + 1) > i; }));
    return holds(found) ? found : Run{};
  }

  /// What a bag's sum is divided by.
  MSHADOW_XINLINE uint32_t operator()(const Run& bag) const {
    return mean ? bag.end - bag.begin - (padded != nullptr ? padded[bag.row] : 0) : 1;
  }
};

template <typename View>
struct CountPadding {
  View bags;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    if (!bags.IsPadding(bags.ids[i])) return;
    if (const Run bag = bags.BagOf(i); bag.begin != bag.end) AtomicAdd(bags.padded + bag.row, 1);
  }
};

/// The forward pass: a bag is a run, and its terms are rows of the table.
template <typename View, typename Term>
struct BagList : View {
  /// Two pieces' worth, as finding the bags costs more than finding a sorted list's runs.
  static constexpr int kItemsPerGroup = 64;

  RowResolver resolve;
  uint32_t* arrivals;  ///< Null if no bag is longer than a piece.

  MSHADOW_XINLINE Term term(int64_t i) const {
    const auto id = this->ids[i];
    const auto row = static_cast<uint32_t>(this->IsPadding(id) ? kNoRow : resolve(id));
    static_assert(static_cast<uint32_t>(kNoRow) == kNoTerm);
    if constexpr (std::is_same_v<Term, MaybeRow>) {
      return {row};
    } else {
      return {row, row == kNoTerm ? 0 : this->Weight(i)};
    }
  }

  template <typename Emit>
  void Pieces(int64_t begin, int64_t end, const Emit& emit) const {
    for (int64_t i = begin; i < end;) {
      const Run bag = this->BagOf(i);
      EmitPieces(bag, i, end, emit);
      i = Max<int64_t>(i + 1, bag.end);
    }
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Emit>
  __device__ void Tile(int64_t begin, int64_t end, Term* terms, uint32_t* /*workspace*/,
                       const Emit& emit) const {
    const auto reach = static_cast<int>(Min(this->size, end + kPieceTerms) - begin);
    MSHADOW_ROLLED
    for (int i = threadIdx.x; i < reach; i += SumTuning::kThreads) terms[i] = term(begin + i);
    // Bags of one length need a thread each. Offsets may hide any number of empty bags in a tile.
    if (this->offsets == nullptr) {
      const auto last = this->length(end - 1).quotient;
      MSHADOW_ROLLED
      for (auto bag = this->length(begin).quotient + threadIdx.x; bag <= last;
           bag += SumTuning::kThreads)
        EmitPieces(this->Bag(bag), begin, end, emit);
    } else {
      MSHADOW_ROLLED
      for (int64_t i = begin + threadIdx.x; i < end; i += SumTuning::kThreads)
        EmitPieces(this->BagOf(i), i, i + 1, emit);
    }
  }
#endif
};

#if MSHADOW_CUDA_KERNELS
/// Bags of one length, a piece at most, need no search and no barrier: a group of lanes takes each.
template <int n, typename View, typename Term, typename Src, typename Sink>
__global__ void __launch_bounds__(SumTuning::kThreads, SumTuning::kBlocksEach)
    SumShortBagsKernel(BagList<View, Term> list, RunSummer<n, Src, Sink> summer, int log_lanes) {
  const auto length = static_cast<uint32_t>(list.length.divisor());
  const uint32_t per_warp = (kWarpSize >> log_lanes) * length;
  Term* terms = &DynamicShared<Term>() + Warp() * per_warp;
  const int64_t begin = GlobalThread() / kWarpSize * per_warp;
  const auto reach = static_cast<int>(Min<int64_t>(per_warp, list.size - begin));
  AwaitEarlierWork();
  MSHADOW_ROLLED
  for (int i = Lane(); i < reach; i += kWarpSize) terms[i] = list.term(begin + i);
  __syncwarp();

  if (GlobalThread() >> log_lanes >= list.count) return;
  const auto bag = static_cast<uint32_t>(GlobalThread() >> log_lanes);
  summer.sink.Ready().template Finish<n>(
      Lanes(log_lanes), summer.columns, {bag, bag * length, (bag + 1) * length},
      summer.SumOf(terms + (Lane() >> log_lanes) * length, length));
}

template <int n, typename View, typename Term, typename Src, typename Sink>
void RunSums(const Call<gpu>& call, const BagList<View, Term>& list,
             const RunSummer<n, Src, Sink>& summer) {
  // Tiles are faster where a group would have few loads to hide that of its ids, or where a lane
  // would load many ids one after another.
  constexpr int kShortest = 8, kMostIdsPerLane = 8;
  const int64_t length = list.length.divisor();
  const int log_lanes = summer.columns.LogLanes(n), groups = SumTuning::kThreads >> log_lanes;
  if (list.offsets != nullptr || length < kShortest ||
      length > Min<int64_t>(kPieceTerms, kMostIdsPerLane << log_lanes)) {
    return SumInTiles(call, list, summer);
  }
  Launch(call, SumShortBagsKernel<n, View, Term, Src, Sink>,
         {CeilDiv(list.count, groups), SumTuning::kThreads, groups * length * sizeof(Term), true},
         list, summer, log_lanes);
}
#endif

/// The backward pass: each id's term is a multiple of its bag's row of the gradient.
template <typename View, typename Real>
struct ListBagTerms {
  View bags;
  ScaledRow<Real>* terms;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    if (i < bags.count) CheckSegment(bags, i, bags.size, bags.faults);
    if (i >= bags.size) return;
    const Run bag = bags.BagOf(i);
    if (bag.begin == bag.end || bags.IsPadding(bags.ids[i])) {
      terms[i] = {kNoTerm, 0};
    } else {
      terms[i] = {bag.row, static_cast<Real>(bags.Weight(i)) / static_cast<Real>(bags(bag))};
    }
  }
};

template <typename Real>
struct ListedTerm {
  const ScaledRow<Real>* terms;

  MSHADOW_XINLINE ScaledRow<Real> operator()(uint32_t position) const { return terms[position]; }
};

/// The backward pass of plain sums of one length, whose terms need no list.
struct BagOfPosition {
  Divider length;

  MSHADOW_XINLINE uint32_t operator()(uint32_t position) const {
    return static_cast<uint32_t>(length(position).quotient);
  }
};

}  // namespace mshadow::detail
