/// \file
/// The bags of more than one piece, which training and serving both pool by SumRuns().
#pragma once

#include "short_bags.h"
#include "table_summer.h"

namespace mshadow::detail {

/// The long bags of a batch, as a list for SumRuns(). `keys` knows how many keys are `used()`, the
/// `BagOf(i)` each, and its `TermOf(bag, i, counted)`.
template <typename Keys>
struct LongBags {
  static constexpr int kItemsPerGroup = 128;  ///< Most launches find no bag, and should end soon.

  Keys keys;
  int64_t size;

  MSHADOW_XINLINE auto term(int64_t i) const { return keys.TermOf(keys.BagOf(i), i, true); }

  MSHADOW_XINLINE static bool IsLong(const Run& bag) { return bag.end - bag.begin > kPieceTerms; }

  template <typename Emit>
  void Pieces(int64_t begin, int64_t end, const Emit& emit) const {
    end = Min(end, keys.used());
    for (int64_t i = begin; i < end;) {
      const Run bag = keys.BagOf(i);
      if (IsLong(bag)) EmitPieces(bag, i, end, emit);
      i = Max<int64_t>(i + 1, bag.end);
    }
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Term, typename Emit>
  __device__ void Tile(int64_t begin, int64_t end, Term* terms, uint32_t* /*workspace*/,
                       const Emit& emit) const {
    const int64_t reach = Min(keys.used(), end + kPieceTerms);
    MSHADOW_ROLLED
    for (int64_t i = begin + threadIdx.x; i < reach; i += SumTuning::kThreads) {
      const Run bag = keys.BagOf(i);
      terms[i - begin] = IsLong(bag) ? keys.TermOf(bag, i, i < end) : Term{kNoTerm, 0};
      if (IsLong(bag) && i < end) EmitPieces(bag, i, i + 1, emit);
    }
  }
#endif
};

/// A few pieces. Smaller tiles would mostly repeat their neighbours' work.
template <typename Keys>
inline constexpr int kSmallestTile<LongBags<Keys>> = 4 * kPieceTerms;

/// A sink for one bag.
template <typename DType>
struct StoreBag {
  DType* to;
  uint32_t count;

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& /*run*/,
                              const Sum& sum) const {
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      StoreAnywhere(to + x, Divided<DType>(sum(x, width), count));
    });
  }
};

/// The scratch of the long bags of `n` keys, if there may be any. Its arrivals must be zeroed.
template <typename Device, typename Key, typename DType>
auto TreeForBags(Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout, int64_t n,
                 bool needed) {
  return PieceTree<Accumulator<DType>>::InScratch(
      call, call.template Scratch<uint32_t>(needed ? ArrivalsFor(n) : 0), n,
      RoundUp(layout.widest, layout.kPacket));
}

}  // namespace mshadow::detail
