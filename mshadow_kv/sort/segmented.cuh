/// \file
/// The GPU's segmented sort. One kernel sorts the short segments and lists the long ones, and the
/// radix sort then takes all of those at once.
#pragma once

#include "radix.cuh"
#include "segments.h"
#include "short_segments.cuh"

namespace mshadow::detail {

/// The chunks of the long segments, as the device lists them.
struct ListedChunks {
  struct Header {
    uint32_t count;
    uint32_t bad_offsets;  ///< Segments may then overlap, and a radix pass would lose its counts.
  };

  Header* header;
  Chunk* chunks;
  uint32_t capacity;
  uint32_t length;

  __device__ uint32_t size() const { return header->bad_offsets != 0 ? 0 : header->count; }
  __device__ Chunk operator[](uint32_t i) const { return chunks[i]; }

  __device__ void Add(Span segment) const {
    const uint32_t count = (segment.length - 1) / length + 1;
    const uint32_t first = atomicAdd(&header->count, count);
    MSHADOW_ROLLED
    for (uint32_t i = 0; i < count && first + i < capacity; ++i) {
      const uint32_t begin = segment.begin + i * length;
      const uint32_t end = begin + Min(length, segment.length - i * length);
      chunks[first + i] = {begin, end, segment.begin, first, count};
    }
  }
};

/// Cuts the segments into tasks of even work, where a segment weighs its length and a bit more.
template <typename Sorter, typename Segments>
struct SegmentTasks {
  static constexpr int64_t kExtra = 32;

  Segments segments;
  int64_t count, weight, tasks;

  /// Segments of the mean length then fill a block's slots exactly, one a thread at most.
  MSHADOW_XINLINE SegmentTasks(const Segments& given, int64_t given_count, int64_t n)
      : segments(given), count(given_count) {
    const auto fitting =
        static_cast<int64_t>(static_cast<float>(count) / static_cast<float>(n) * Sorter::kSlots);
    weight = Min(Sorter::kSlots + fitting * kExtra, Sorter::kThreads * kExtra);
    tasks = CeilDiv(n + count * kExtra, weight);
  }

  /// Whether segment `s` belongs to `task` or a later one.
  __device__ bool Reached(int64_t s, int64_t task) const {
    return s >= count || Min(segments.offset(s), kMaxBatch) + s * kExtra >= task * weight;
  }

  /// The first segment of `task`. The whole block searches, starting from `guess`.
  __device__ int64_t First(int64_t task, int64_t guess) const {
    if (Reached(guess, task) & (guess == 0 || !Reached(Max<int64_t>(guess - 1, 0), task)))
      return guess;
    int64_t first = 0;
    for (int64_t step = count + 1; step > 1;) {
      step = CeilDiv(step, Sorter::kThreads);
      first += step * __syncthreads_count(!Reached(first + (threadIdx.x + 1) * step - 1, task));
    }
    return first;
  }
};

#ifndef TUNE_SEG_B
#define TUNE_SEG_B 4
#endif
template <typename Key, typename Value, typename Segments>
__global__ void __launch_bounds__(ShortSorter<Key, Value>::kThreads, TUNE_SEG_B)
    ShortSegmentsKernel(Pairs<Key, Value> pairs, int64_t n, KeyOrder<Key> order,
                        SegmentTasks<ShortSorter<Key, Value>, Segments> work, ListedChunks listed,
                        FaultSink faults) {
  using Sorter = ShortSorter<Key, Value>;
  constexpr int kClasses = Sorter::kLogThreads + 1;
  __shared__ typename Sorter::Storage storage;
  __shared__ Span spans[Sorter::kThreads];
  __shared__ int class_sizes[kClasses];
  if (work.segments.count() != work.count) work = {work.segments, work.segments.count(), n};
  if (work.count == 0) return;
  const double per_task = static_cast<double>(work.count) / static_cast<double>(work.tasks);

  for (int64_t task = blockIdx.x; task < work.tasks; task += gridDim.x) {
    if (threadIdx.x < kClasses) class_sizes[threadIdx.x] = 0;
    // Bad offsets could hide from the search, so each task also checks an even share of them.
    const auto share = [&](int64_t t) {
      return Min(work.count, static_cast<int64_t>(ceil(t * per_task)));
    };
    const int64_t checked = share(task) + threadIdx.x;
    if (checked < (task + 1 == work.tasks ? work.count : share(task + 1)) &&
        !CheckSegment(work.segments, checked, n, faults)) {
      listed.header->bad_offsets = 1;
    }

    const int64_t s = work.First(task, share(task)) + threadIdx.x;
    Span span{};
    if (!work.Reached(s, task + 1)) {
      const int64_t begin = work.segments.offset(s), end = work.segments.offset(s + 1);
      if (IsSpan(begin, end, n))
        span = {static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin)};
    }
    if (span.length > Sorter::kSlots) listed.Add(span);

    // A segment's class is the logarithm of the threads that it needs.
    const bool is_short = span.length > 1 && span.length <= Sorter::kSlots;
    const int own_class = 32 - __clz((span.length - 1) >> Sorter::kLogItems);
    __syncthreads();
    int place = is_short ? atomicAdd(&class_sizes[own_class], 1) : 0;
    __syncthreads();
    if (is_short) {
      for (int c = 0; c < own_class; ++c) place += class_sizes[c];
      spans[place] = span;
    }
    __syncthreads();

    for (int c = 0, start = 0, turn = 0; c < kClasses; start += class_sizes[c++]) {
      const bool by_warp = Sorter::WithinWarp(c);
      for (int i = 0; i < class_sizes[c]; i += (by_warp ? kWarpSize : Sorter::kThreads) >> c) {
        if (by_warp && turn++ % (Sorter::kThreads / kWarpSize) != Warp()) continue;
        Sorter(storage, spans + start + i, class_sizes[c] - i, c).Sort(pairs, order);
      }
    }
    if (task + gridDim.x < work.tasks) __syncthreads();
  }
}

template <typename Key, typename Value, typename Segments>
void SortSegments(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n,
                  const Segments& segments, bool ascending) {
  using Sorter = ShortSorter<Key, Value>;
  const ScratchScope::Frame frame(call);
  const KeyOrder<Key> order(ascending);
  const RadixLauncher<StreamingRadix, Key, Value, Pairs<Key, Value>, ListedChunks> radix(call);
  const bool may_be_long = Min(n, segments.longest()) > Sorter::kSlots;
  ListedChunks listed{call.Scratch<ListedChunks::Header>(1), nullptr, 0, 0};
  if (may_be_long) {
    listed.length = radix.ChunkLength(n);
    listed.capacity = Min(segments.most, n / Sorter::kSlots) + radix.resident();
    listed.chunks = call.Scratch<Chunk>(listed.capacity);
    call.Zero(listed.header, sizeof(ListedChunks::Header));
  }
  // All scratch is taken before the first key moves.
  const auto scratch = radix.TakeScratch(may_be_long ? n : 0, listed.capacity);

  const SegmentTasks<Sorter, Segments> work(segments, segments.most, Max<int64_t>(n, 1));
  // Where the device may find far fewer segments, blocks take several tasks each instead.
  constexpr auto kKernel = ShortSegmentsKernel<Key, Value, Segments>;
  const int64_t blocks =
      segments.exact() ? work.tasks
                       : Min<int64_t>(work.tasks, ResidentBlocks(call, kKernel, Sorter::kThreads));
  Launch(call, kKernel, {blocks, Sorter::kThreads}, pairs, n, order, work, listed, call.faults());
  if (may_be_long) radix.Run({pairs, pairs, n, order}, listed, scratch);
}

}  // namespace mshadow::detail
