/// \file
/// The GPU's radix sort: every pass in one launch, with a barrier across the grid between steps.
#pragma once

#include "radix_block.cuh"

namespace mshadow::detail {

#ifndef TUNE_RS_T
#define TUNE_RS_T 512
#define TUNE_RS_I 4
#endif
#ifndef TUNE_RL_T
#define TUNE_RL_T 512
#define TUNE_RL_I 12
#define TUNE_RL_B 2
#endif
#ifndef TUNE_PREFETCH
#define TUNE_PREFETCH 1
#endif
/// A tile a block, ranked once and held in shared memory while the blocks swap counts.
struct ResidentRadix {
  static constexpr bool kOneTile = true;
  static constexpr int kThreads = TUNE_RS_T;
  static constexpr int kBlocksEach = 1;
  static constexpr int Items(size_t /*pair_bytes*/) { return TUNE_RS_I; }
};

/// Any number of tiles a block, whose keys are read twice: to count, then to move.
struct StreamingRadix {
  static constexpr bool kOneTile = false;
  static constexpr int kThreads = TUNE_RL_T;
  static constexpr int kBlocksEach = TUNE_RL_B;
  static constexpr int Items(size_t pair_bytes) {
    return static_cast<int>(TUNE_RL_I * 8 / Max<size_t>(pair_bytes, 8));
  }
};

template <typename Tuning, typename Key, typename Value>
using RadixBlockFor =
    RadixBlock<Tuning::kThreads,
               Tuning::Items(sizeof(Key) + (kHasValue<Value> ? sizeof(Value) : 0)), Key, Value>;

/// One block's share of a segment that is being sorted. A segment's chunks are numbered in a row.
struct Chunk {
  uint32_t begin, end;
  uint32_t segment_begin;
  uint32_t first;  ///< The segment's first chunk.
  uint32_t count;  ///< The segment's number of chunks.
};

/// One segment, cut evenly.
struct EvenChunks {
  int64_t n;
  int64_t length;

  __device__ uint32_t size() const { return gridDim.x; }
  __device__ Chunk operator[](uint32_t i) const {
    return {static_cast<uint32_t>(i * length), static_cast<uint32_t>(Min(n, (i + 1) * length)), 0,
            0, gridDim.x};
  }
};

/// Asks for a tile to be brought into the L2 cache, so memory stays busy while the last is ranked.
template <typename T>
__device__ void Prefetch(const T* data, int64_t begin, int64_t end) {
  constexpr int kLine = 128 / sizeof(T);
  for (int64_t i = begin + threadIdx.x * kLine; i < end; i += blockDim.x * kLine) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(data + i));
  }
}

template <typename Tuning, typename Key, typename Value, typename Input, typename Chunks>
__device__ void RadixPass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit,
                          const Chunks& chunks, uint32_t* counts) {
  using Block = RadixBlockFor<Tuning, Key, Value>;
  extern __shared__ uint4 shared[];
  const Block block(*reinterpret_cast<typename Block::Storage*>(shared), digit);
  const auto publish = [&](uint32_t chunk, uint32_t count) {
    if (Block::HasDigit()) counts[chunk * kRadix + threadIdx.x] = count;
  };
  const auto start_of = [&](uint32_t c, const Chunk& chunk) {
    return chunk.segment_begin +
           block.Start(counts + chunk.first * kRadix, chunk.count, c - chunk.first);
  };

  if constexpr (Tuning::kOneTile) {
    const Chunk chunk = chunks[blockIdx.x];
    const int size = static_cast<int>(chunk.end - chunk.begin);
    const auto bin = block.Stage(from, chunk.begin, size);
    publish(blockIdx.x, bin.count);
    SyncGrid();
    block.Write(to, size, bin, start_of(blockIdx.x, chunk));
  } else {
    for (uint32_t c = blockIdx.x; c < chunks.size(); c += gridDim.x) {
      publish(c, block.Count(from, chunks[c].begin, chunks[c].end));
    }
    SyncGrid();
    for (uint32_t c = blockIdx.x; c < chunks.size(); c += gridDim.x) {
      const Chunk chunk = chunks[c];
      uint32_t start = start_of(c, chunk);
      for (int64_t begin = chunk.begin; begin < chunk.end; begin += Block::kTile) {
        const int64_t end = Min<int64_t>(chunk.end, begin + Block::kTile);
        if constexpr (TUNE_PREFETCH && std::is_same_v<Input, Pairs<Key, Value>>) {
          Prefetch(from.keys, end, Min<int64_t>(chunk.end, end + Block::kTile));
          if constexpr (kHasValue<Value>) Prefetch(from.values, begin, end);
        }
        const int size = static_cast<int>(end - begin);
        const auto bin = block.Stage(from, begin, size);
        block.Write(to, size, bin, start);
        start += bin.count;
      }
      __syncthreads();
    }
  }
}

/// Tells the compiler what it cannot see through a choice of arrays: that they are in global
/// memory.
template <typename Key, typename Value>
__device__ Pairs<Key, Value> Global(Pairs<Key, Value> pairs) {
  __builtin_assume(__isGlobal(pairs.keys));
  if constexpr (kHasValue<Value>) __builtin_assume(__isGlobal(pairs.values));
  return pairs;
}

/// Even passes write the first of `targets`, and odd ones the second.
template <typename Tuning, typename Key, typename Value, typename Input, typename Chunks>
__global__ void __launch_bounds__(Tuning::kThreads, Tuning::kBlocksEach)
    RadixKernel(SortJob<Key, Value, Input> job,
                const __grid_constant__ Packet<Pairs<Key, Value>, 2> targets, int passes,
                Chunks chunks, uint32_t* counts) {
  if (job.Skipped() || chunks.size() == 0) return;
  int pass = 0;
  if constexpr (!SortJob<Key, Value, Input>::kInPlace) {
    RadixPass<Tuning>(job.input, Global(targets[0]), {job.order, pass++}, chunks, counts);
  }
  for (; pass < passes; ++pass) {
    if (pass > 0) SyncGrid();
    RadixPass<Tuning>(Global(targets[(pass + 1) % 2]), Global(targets[pass % 2]), {job.order, pass},
                      chunks, counts);
  }
}

/// The kernel for one tuning, and how many of its blocks the GPU holds.
template <typename Tuning, typename Key, typename Value, typename Input, typename Chunks>
class RadixLauncher {
  using Block = RadixBlockFor<Tuning, Key, Value>;
  static constexpr size_t kSharedBytes = sizeof(typename Block::Storage);
  static constexpr auto kKernel = RadixKernel<Tuning, Key, Value, Input, Chunks>;

 public:
  explicit RadixLauncher(Call<gpu>& call)
      : call_(call), resident_(ResidentBlocks(call, kKernel, Tuning::kThreads, kSharedBytes)) {}

  int resident() const { return resident_; }

  /// The length of chunk, in whole tiles, that gives each block at most one of `n` items.
  int64_t ChunkLength(int64_t n) const { return RoundUp(CeilDiv(n, resident_), Block::kTile); }

  struct Scratch {
    Pairs<Key, Value> spare;
    uint32_t* counts;
    int64_t most_chunks;
  };

  Scratch TakeScratch(int64_t n, int64_t most_chunks) const {
    return {Pairs<Key, Value>::InScratch(call_, n),
            call_.template Scratch<uint32_t>(most_chunks * kRadix), most_chunks};
  }

  void Run(const SortJob<Key, Value, Input>& job, const Chunks& chunks,
           const Scratch& scratch) const {
    LaunchTogether(call_, kKernel,
                   {Min<int64_t>(resident_, scratch.most_chunks), Tuning::kThreads, kSharedBytes},
                   job, {{job.Target(0, scratch.spare), job.Target(1, scratch.spare)}},
                   job.Passes(), chunks, scratch.counts);
  }

 private:
  Call<gpu>& call_;
  int resident_;
};

template <typename Tuning, typename Key, typename Value, typename Input>
void RadixSort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  const ScratchScope::Frame frame(call);
  const RadixLauncher<Tuning, Key, Value, Input, EvenChunks> launcher(call);
  const int64_t length = launcher.ChunkLength(job.n);
  launcher.Run(job, {job.n, length}, launcher.TakeScratch(job.n, CeilDiv(job.n, length)));
}

}  // namespace mshadow::detail
