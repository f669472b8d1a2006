/// \file
/// The GPU's segmented sort. One kernel sorts the short segments and lists the long ones, and the
/// radix sort then takes all of those at once.
#pragma once

#include "radix_streaming.cuh"
#include "segments.h"
#include "short_segments.cuh"
#include "tiny_segments.cuh"

namespace mshadow::detail {

/// Shares the segments among the blocks by weight, which is a segment's length and a bit more.
template <typename Sorter, typename Segments>
class SegmentShares {
 public:
  /// Reading and classing a segment costs about as much as this many keys.
  static constexpr int64_t kExtra = 4;

  __device__ SegmentShares(const Segments& segments, int64_t n)
      : segments_(segments), count_(segments.count()) {
    // Equal segments then fall into whole rounds, and the guess in First() is right.
    const float mean = static_cast<float>(n) / static_cast<float>(count_);
    const auto round = static_cast<uint32_t>(
        Sorter::kSlots / Min<float>(Max<float>(mean, Sorter::kItems), Sorter::kSlots));
    each_ = int64_t{static_cast<uint32_t>(count_ - 1) / (gridDim.x * round) + 1} * round;
    weight_ = static_cast<int64_t>(static_cast<double>(each_) * mean) + each_ * kExtra;
  }

  /// The first segment of `block`. All threads search together. Whatever the offsets hold, each
  /// segment lies in some block's share, and so is checked.
  __device__ int64_t First(int64_t block) const {
    if (block == 0 || block == gridDim.x) return block == 0 ? 0 : count_;
    const auto reached = [&](int64_t s) {
      return s >= count_ || Min(segments_.offset(s), kMaxBatch) + s * kExtra >= block * weight_;
    };
    const int64_t guess = Min(count_, block * each_);
    if (reached(guess) & !reached(guess - 1)) return guess;
    int64_t first = 0;
    for (int64_t step = count_ + 1; step > 1;) {
      step = CeilDiv(step, Sorter::kThreads);
      first += step * __syncthreads_count(!reached(first + (threadIdx.x + 1) * step - 1));
    }
    return Min(first, count_);
  }

 private:
  Segments segments_;
  int64_t count_, each_, weight_;
};

/// Sorts the short segments, of which each thread may bring one. A segment's class is the logarithm
/// of the threads that it needs, and a round takes segments of one class.
template <typename Key, typename Value>
__device__ void SortShortSpans(typename ShortSorter<Key, Value>::Storage& storage,
                               const Pairs<Key, Value>& pairs, const KeyOrder<Key>& order,
                               Span span, bool aligned) {
  using Sorter = ShortSorter<Key, Value>;
  constexpr int kClasses = Sorter::kLogThreads + 1;
  __shared__ Span spans[Sorter::kThreads];
  __shared__ int class_sizes[kClasses];

  const bool is_short = span.length > 0;
  const int own_class = 32 - __clz(static_cast<int>((span.length - 1) >> Sorter::kLogItems));
  if (threadIdx.x < kClasses) class_sizes[threadIdx.x] = 0;
  __syncthreads();
  int place = is_short ? atomicAdd(&class_sizes[own_class], 1) : 0;
  __syncthreads();
  if (is_short) {
    MSHADOW_ROLLED
    for (int c = 0; c < own_class; ++c) place += class_sizes[c];
    spans[place] = span;
  }
  __syncthreads();

  // Warps take the narrow rounds in turn, and all of them take the wide ones.
  constexpr unsigned kWarps = Sorter::kThreads / kWarpSize;
  unsigned turn = Warp();
  for (int c = 0, start = 0; c < kClasses; start += class_sizes[c++]) {
    const int size = class_sizes[c];
    if (size == 0) continue;
    const int first = Sorter::WithinWarp(c) ? turn % kWarps * (kWarpSize >> c) : 0;
    for (int i = first; i < size; i += Sorter::kThreads >> c) {
      Sorter(storage, spans + start + i, size - i, c, aligned).Sort(pairs, order);
    }
    turn -= ((size << c) + kWarpSize - 1) / kWarpSize;
  }
}

struct SegmentTuning {
  /// A fourth block on a multiprocessor spills registers, and is up to 8% slower.
  static constexpr int kBlocksEach = 3;
  /// More shares than resident blocks even out mixed lengths, by 10% on a power law.
  static constexpr int kWaves = 3;
};

template <typename Key, typename Value, typename Segments>
__global__ void __launch_bounds__(ShortSorter<Key, Value>::kThreads, SegmentTuning::kBlocksEach)
    ShortSegmentsKernel(Pairs<Key, Value> pairs, int64_t n, KeyOrder<Key> order, Segments segments,
                        bool aligned, ListedChunks listed, FaultSink faults) {
  using Sorter = ShortSorter<Key, Value>;
  using Tiny = TinySorter<Key, Value>;
  __shared__ union {
    typename Sorter::Storage network;
    typename Tiny::Storage tiny[Sorter::kThreads / kWarpSize];
  } storage;
  // Short segments that lie far apart wait here, until they fill a block's rounds.
  __shared__ Span waiting[Sorter::kThreads];
  uint32_t waiting_count = 0;
  const SegmentShares<Sorter, Segments> shares(segments, n);
  const auto first = static_cast<uint32_t>(shares.First(blockIdx.x));
  const auto end = static_cast<uint32_t>(shares.First(blockIdx.x + 1));
  for (uint32_t base = first; base < end; base += Min<uint32_t>(Sorter::kThreads, end - base)) {
    Span span{};
    if (const int64_t s = int64_t{base} + threadIdx.x; s < end) {
      segments.Prefetch(s + Sorter::kThreads < end ? s + Sorter::kThreads : s);
      if (CheckSegment(segments, s, n, faults)) {
        span = {static_cast<uint32_t>(segments.offset(s)),
                static_cast<uint32_t>(segments.offset(s + 1) - segments.offset(s))};
      } else {
        listed.header->bad_offsets = 1;
      }
    }
    if (span.length > Sorter::kSlots) listed.Add(span);
    const bool is_short = span.length > Tiny::kLongest && span.length <= Sorter::kSlots;
    const bool is_last = end - base <= Sorter::kThreads;
    const uint32_t shorts = __syncthreads_count(is_short);
    const bool is_tiny = span.length > 1 && span.length <= Tiny::kLongest;
    Tiny::Sort(storage.tiny[Warp()], pairs, order, is_tiny ? span : Span{});
    if (shorts == 0 && !is_last) continue;
    const bool fits = waiting_count + shorts < Sorter::kThreads && (waiting_count > 0 || !is_last);
    if (fits && shorts > 0) {
      const uint32_t place = waiting_count + BlockPrefixSum(is_short).before;
      if (is_short) waiting[place] = span;
      waiting_count += shorts;
    }
    const bool empties = waiting_count > 0 && (is_last || !fits);
    // First these if they could not wait, and then those that did.
    MSHADOW_ROLLED
    for (int turn = fits || shorts == 0; turn < (empties ? 2 : 1); ++turn) {
      if (turn == 1) __syncthreads(), span = waiting[threadIdx.x];
      const bool brings = turn == 0 ? is_short : threadIdx.x < waiting_count;
      SortShortSpans(storage.network, pairs, order, brings ? span : Span{}, aligned);
    }
    if (empties) waiting_count = 0;
  }
}

/// There is at least one segment.
template <typename Key, typename Value, typename Segments>
void SortSegments(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n,
                  const Segments& segments, bool ascending) {
  using Sorter = ShortSorter<Key, Value>;
  using Radix = StreamingRadix<Key, Value, ListedChunks>;
  const ScratchScope::Frame frame(call);
  const auto job = InPlace(pairs, n, ascending);
  const int radix_blocks = RadixBlocks<Radix, Key, Value, Pairs<Key, Value>>(call);
  const int64_t long_items = Min(n, segments.longest()) > Sorter::kSlots ? n : 0;
  const auto listed = ListedChunks::InScratch<typename Radix::Block>(
      call, long_items, Min(segments.most, n / Sorter::kSlots), radix_blocks);
  // All scratch is taken before the first key moves.
  const auto spare = Pairs<Key, Value>::InScratch(call, long_items);
  const auto radix = Radix::InScratch(call, listed, listed.capacity, listed.tile_capacity);

  constexpr auto kKernel = ShortSegmentsKernel<Key, Value, Segments>;
  const int64_t blocks =
      Min<int64_t>(CeilDiv(n + segments.most, Sorter::kSlots / 2),
                   SegmentTuning::kWaves * ResidentBlocks(call, kKernel, Sorter::kThreads));
  const bool aligned = CanPack<gpu>(pairs.keys, Sorter::kPacket, sizeof(Key)) &&
                       CanPack<gpu>(pairs.values, Sorter::kPacket, sizeof(Value));
  Launch(call, kKernel, {blocks, Sorter::kThreads}, pairs, n, job.order, segments, aligned, listed,
         call.faults());
  if (long_items > 0) LaunchRadix(call, job, spare, radix, radix_blocks);
}

}  // namespace mshadow::detail
