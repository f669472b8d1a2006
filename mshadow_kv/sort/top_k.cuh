/// \file
/// The GPU's selection. A block reads its part of a row once, and keeps in shared memory the items
/// that beat a bound. Whenever they crowd that memory it selects the best, which tightens the
/// bound.
#pragma once

#include "../exec/block.cuh"
#include "bitonic.cuh"
#include "top_k_parts.h"

namespace mshadow::detail {

struct TopKTuning {
  /// What a thread sorts at the end, which limits `k`.
  static constexpr int kSorted = 4;
  /// A block is one warp for rows and `k` this small: it then needs no barriers, and sorts less.
  static constexpr int kFewThreads = 32, kShortRow = 4096, kSmallK = 64;
  /// Rows this short would leave most of a warp idle, so each key counts those before it instead.
  static constexpr int kCountedRow = 32;
  static constexpr int kThreads = 256, kMostK = kSorted * kThreads;
  /// Rows are cut into parts until there are this many blocks, which an H100 holds at once.
  static constexpr int64_t kBlocks = 512;
};

/// Byte `index` of an item, from the most significant.
template <typename Tags>
__device__ uint32_t ItemByte(const typename Tags::Item& item, int index) {
  const auto rank = Tags::RankOf(item);
  const int left = static_cast<int>(sizeof(rank)) - 1 - index;
  return static_cast<uint8_t>(left >= 0 ? rank >> 8 * left : Tags::TagOf(item) >> 8 * (4 + left));
}

/// `item` with that byte set to `value`.
template <typename Tags>
__device__ auto WithItemByte(const typename Tags::Item& item, int index, uint32_t value) {
  const auto rank = Tags::RankOf(item);
  const decltype(Tags::RankOf(item)) change = ItemByte<Tags>(item, index) ^ value;
  const int left = static_cast<int>(sizeof(rank)) - 1 - index;
  return left >= 0 ? Tags::Make(rank ^ change << 8 * left, Tags::TagOf(item))
                   : Tags::Make(rank, Tags::TagOf(item) ^ change << 8 * (4 + left));
}

/// A block's best items so far, in no order. Every thread must call each function but Add().
template <typename Tags, int threads>
class Shortlist {
 public:
  using Item = typename Tags::Item;

  /// What a thread reads between two barriers: 64 bytes of 4-byte keys are in flight, and the whole
  /// fits the 48 KiB of static shared memory.
  static constexpr int kEach = sizeof(Item) == 8 ? 16 : 4;
  static constexpr int kTile = kEach * threads, kMostKept = TopKTuning::kSorted * threads;
  static constexpr int kCrowded = kMostKept + kMostKept / 2;

  __device__ void Clear() {
    __syncthreads();
    if (threadIdx.x == 0) size_ = 0;
    __syncthreads();
  }

  /// Returns the new size.
  __device__ int Add(const Item& item) {
    const int place = atomicAdd(&size_, 1);
    items_[place] = item;
    return place + 1;
  }

  __device__ int size() const { return size_; }
  __device__ const Item& operator[](int i) const { return items_[i]; }

  /// The `k`th least of the threads' items, which must be before any Add().
  __device__ Item KthOf(const Item& own, int k) {
    items_[threadIdx.x] = own;
    Sort(threads);
    const Item kth = items_[k - 1];
    __syncthreads();
    return kth;
  }

  /// Drops all but the `k` least of more, and returns a bound that only those do not exceed. It
  /// finds the bound a byte at a time, from a histogram of the items that match it so far.
  __device__ Item KeepBest(int k) {
    const int size = size_;
    Item low = Tags::Make(0, 0), bound = LastItem<Tags>();
    MSHADOW_ROLLED
    for (int byte = 0, wanted = k; wanted > 0; ++byte) {
      for (int bin = threadIdx.x; bin < kRadix; bin += threads) bins_[bin] = 0;
      __syncthreads();
      for (int i = threadIdx.x; i < size; i += threads) {
        const Item item = items_[i];
        if (!(item < low) && !(bound < item)) atomicAdd(&bins_[ItemByte<Tags>(item, byte)], 1);
      }
      __syncthreads();
      if (Warp() == 0) FindBin(wanted);
      __syncthreads();
      wanted = still_wanted_;
      bound = WithItemByte<Tags>(bound, byte, bin_);
      low = WithItemByte<Tags>(low, byte, bin_);
    }
    Clear();
    MSHADOW_ROLLED
    for (int first = 0; first < size; first += threads) {
      const int i = first + static_cast<int>(threadIdx.x);
      const Item item = items_[Min(i, size - 1)];
      __syncthreads();
      if (i < size && !(bound < item)) Add(item);
    }
    __syncthreads();
    return bound;
  }

  /// Sorts the first `count` items, which are at most kMostKept.
  __device__ void Sort(int count) {
    constexpr int kItems = TopKTuning::kSorted;
    const int first = static_cast<int>(threadIdx.x) * kItems;
    Item own[kItems];
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < kItems; ++i)
      own[i] = first + i < count ? items_[first + i] : LastItem<Tags>();
    const int group = 1 << (32 - __clz(Max(count - 1, 0) / kItems));
    Bitonic<Item, kItems, threads>::Sort(own, group, items_);
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < kItems; ++i) items_[first + i] = own[i];
    __syncthreads();
  }

 private:
  /// The bin in which the count reaches `wanted`, and how many of it are wanted; 0 for all.
  __device__ void FindBin(int wanted) {
    constexpr int kBins = kRadix / kWarpSize;
    uint32_t own = 0;
    for (int i = 0; i < kBins; ++i) own += bins_[Lane() * kBins + i];
    wanted -= static_cast<int>(WarpPrefixSum(own) - own);
    for (int bin = Lane() * kBins; bin < (Lane() + 1) * kBins && wanted > 0; ++bin) {
      if (wanted <= bins_[bin]) {
        bin_ = bin;
        still_wanted_ = wanted == bins_[bin] ? 0 : wanted;
      }
      wanted -= bins_[bin];
    }
  }

  Item items_[kCrowded + kTile];
  int bins_[kRadix];
  int size_, bin_, still_wanted_;
};

template <int n, int threads, typename Items, typename Round>
__global__ void __launch_bounds__(threads) TopKKernel(Items items, Round round) {
  using Tags = typename Items::Tags;
  using List = Shortlist<Tags, threads>;
  constexpr int kPackets = List::kEach / n;
  __shared__ List list;
  const auto [y, part] = round.parts(blockIdx.x);
  if (!round.results.Wanted(y)) return;
  const int64_t begin = part * round.span, end = Min(round.cols, begin + round.span);
  const int k = static_cast<int>(round.k), crowded = Min(List::kCrowded, 2 * k + threads);
  auto bound = LastItem<Tags>();
  list.Clear();
  MSHADOW_ROLLED
  for (int64_t tile = begin; tile < end; tile += List::kTile) {
    const auto column = [&](int p) { return tile + (p * threads + threadIdx.x) * n; };
    decltype(items.template Load<n>(0, 0)) packets[kPackets];
    MSHADOW_UNROLL
    for (int p = 0; p < kPackets; ++p)
      packets[p] = items.template Load<n>(y, Min(column(p), end - n));
    const auto each = [&](const auto& use) {
      MSHADOW_UNROLL
      for (int i = 0; i < List::kEach; ++i) {
        if (column(i / n) < end) use(items.ItemOf(packets[i / n][i % n], column(i / n) + i % n));
      }
    };
    if (tile == begin && 2 * k <= threads) {
      // The best of each thread give a first bound, so that most of this tile need not be kept.
      auto best = bound;
      each([&](const auto& item) { best = Min(best, item); });
      bound = list.KthOf(best, k);
    }
    int size = 0;
    each([&](const auto& item) {
      if (item < LastItem<Tags>() && !(bound < item)) size = list.Add(item);
    });
    if (__syncthreads_or(size > crowded)) bound = list.KeepBest(k);
  }
  if (list.size() > (round.last() ? Min(List::kMostKept, crowded) : k)) list.KeepBest(k);
  const int size = list.size();
  if (round.last()) list.Sort(size);
  for (int place = threadIdx.x; place < k; place += threads)
    round.Give(y, part, place, place < size ? list[place] : LastItem<Tags>());
}

/// A part is at least 16 times what it hands on, so that rounds are few.
inline int64_t SelectionSpan(const Call<gpu>& /*call*/, int64_t rows, int64_t cols, int64_t k) {
  constexpr int64_t kShortest = 1 << 14;
  const int64_t parts = Max<int64_t>(1, TopKTuning::kBlocks / rows);
  return RoundUp(Max(CeilDiv(cols, parts), Max(kShortest, 16 * k)), kShortest);
}

template <int n, typename Items, typename Round>
void SelectBest(Call<gpu>& call, const Items& items, bool packed, const Round& round) {
  using Tuning = TopKTuning;
  constexpr int kPacket = Min(n, Shortlist<typename Items::Tags, Tuning::kThreads>::kEach);
  const int64_t blocks = round.rows * round.parts.divisor();
  packed = packed && round.cols % kPacket == 0;
  if (round.cols <= Tuning::kShortRow && round.k <= Tuning::kSmallK) {
    constexpr int kThreads = Tuning::kFewThreads;
    Launch(call,
           packed ? TopKKernel<kPacket, kThreads, Items, Round>
                  : TopKKernel<1, kThreads, Items, Round>,
           {blocks, kThreads}, items, round);
  } else {
    constexpr int kThreads = Tuning::kThreads;
    Launch(call,
           packed ? TopKKernel<kPacket, kThreads, Items, Round>
                  : TopKKernel<1, kThreads, Items, Round>,
           {blocks, kThreads}, items, round);
  }
}

}  // namespace mshadow::detail
