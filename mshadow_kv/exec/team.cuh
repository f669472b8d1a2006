/// \file
/// The team of team.h on the GPU: blocks that are all resident.
#pragma once

#include "block.cuh"
#include "team.h"

namespace mshadow::detail {

struct WholeGrid {
  __device__ static uint32_t count() { return gridDim.x; }
  __device__ static uint32_t index() { return blockIdx.x; }
  __device__ static void Sync() { SyncGrid(); }
};

template <typename Blocks>
class TeamOf {
 public:
  /// Large blocks are few, which keeps the barrier cheap.
  static constexpr int kThreads = 512;

  /// `counts` has room for two words a block.
  __device__ explicit TeamOf(uint32_t* counts, Blocks blocks = {})
      : counts_(counts), blocks_(blocks) {}

  template <typename Body>
  __device__ void Once(const Body& body) const {
    if (blocks_.index() == 0 && threadIdx.x == 0) body();
  }

  template <typename Body>
  __device__ void ForEach(int64_t n, const Body& body) const {
    ForEachUnsynced(n, body);
    blocks_.Sync();
  }

  template <typename Body>
  __device__ void ForEachUnsynced(int64_t n, const Body& body) const {
    ForEachInSpan(Interleaved(n), body);
  }

  /// A block remembers its latest names. Looking at the word would add a read of memory to a store.
  struct RepeatedStores {
    static constexpr uint32_t kNames = 1024;

    __device__ RepeatedStores() {
      for (uint32_t i = threadIdx.x; i < kNames; i += kThreads) names()[i] = ~0U;
      __syncthreads();
    }

    template <typename T>
    __device__ void Store(T* word, uint32_t name, T value) const {
      if (atomicExch(names() + name % kNames, name) != name) *word = value;
    }

    __device__ static uint32_t* names() {
      __shared__ uint32_t latest[kNames];
      return latest;
    }
  };

  template <int in_flight = 1, typename Test>
  __device__ int64_t Count(int64_t n, const Test& test) {
    uint32_t count = 0;
    TestSpan<in_flight>(Interleaved(n), test, [&](int /*round*/, bool passed) { count += passed; });
    return BlockPrefixSum(Exchange(BlockPrefixSum(count).total)).total;
  }

  template <int in_flight = 1, typename Flags>
  __device__ uint32_t Union(int64_t n, const Flags& flags) {
    uint32_t seen = 0;
    TestSpan<in_flight>(Interleaved(n), flags, [&](int /*round*/, uint32_t own) { seen |= own; });
    return BlockUnion(Exchange(BlockUnion(seen)));
  }

  template <typename ByteOf>
  __device__ Quantile FindQuantile(int64_t n, int64_t m, uint32_t* counters,
                                   const ByteOf& byte_of) const {
    __shared__ uint32_t own[kByteValues];
    __shared__ Quantile found;
    const bool has_value = threadIdx.x < kByteValues;
    if (has_value) own[threadIdx.x] = 0;
    __syncthreads();
    TestSpan<kScansInFlight / 2>(
        Interleaved(n), [&](int64_t i) { return byte_of(i) + 1; },
        [&](int /*round*/, uint32_t successor) {
          if (successor - 1 < kByteValues) atomicAdd(&own[successor - 1], 1U);
        });
    __syncthreads();
    if (has_value && own[threadIdx.x] > 0) atomicAdd(counters + threadIdx.x, own[threadIdx.x]);
    blocks_.Sync();
    const uint32_t count = has_value ? counters[threadIdx.x] : 0;
    const uint32_t below = BlockPrefixSum(count).before;
    if (below < m && m <= below + count) found = {threadIdx.x, below, count};
    __syncthreads();
    return found;
  }

  template <int in_flight = 1, typename Test, typename Body>
  __device__ int64_t Enumerate(int64_t n, const Test& test, const Body& body) {
    const int64_t sweep = int64_t{blocks_.count()} * kThreads * kMostRounds;
    int64_t total = 0;
    for (int64_t first = 0; first < n; first += sweep) {
      const WarpSpan span = SpanOf(first, Min(sweep, n - first));
      uint32_t results = TestBits<in_flight>(span, test);
      const PrefixSum in_block = BlockPrefixSum(__popc(results));
      const PrefixSum blocks = BlockPrefixSum(Exchange(in_block.total));
      __shared__ uint32_t lower_blocks;
      if (threadIdx.x == blocks_.index()) lower_blocks = blocks.before;
      __syncthreads();
      int64_t before = total + lower_blocks + __shfl_sync(kWholeWarp, in_block.before, 0);
      for (int64_t i = span.begin + Lane(); i - Lane() < span.end; i += kWarpSize, results >>= 1) {
        const unsigned votes = __ballot_sync(kWholeWarp, results & 1);
        if (i < span.end) body(i, (results & 1) != 0, before + __popc(votes & LanesBelow()));
        before += __popc(votes);
      }
      total += blocks.total;
    }
    blocks_.Sync();
    return total;
  }

  template <typename Size, typename Body>
  __device__ uint32_t Scan(int64_t n, const Size& size, const Body& body) {
    const int64_t share = RoundUp(CeilDiv(n, blocks_.count()), kThreads);
    const int64_t begin = blocks_.index() * share, end = Min(n, begin + share);
    __shared__ uint32_t lower_blocks;
    uint32_t before = 0, total = 0;
    if (blocks_.count() > 1) {
      uint32_t own = 0;
      for (int64_t i = begin + threadIdx.x; i < end; i += kThreads) own += size(i);
      const PrefixSum blocks = BlockPrefixSum(Exchange(BlockPrefixSum(own).total));
      if (threadIdx.x == blocks_.index()) lower_blocks = blocks.before;
      __syncthreads();
      before = lower_blocks, total = blocks.total;
    }
    for (int64_t i = begin + threadIdx.x; i - threadIdx.x < end; i += kThreads) {
      const PrefixSum tile = BlockPrefixSum(i < end ? size(i) : 0);
      if (i < end) body(i, before + tile.before);
      before += tile.total;
    }
    blocks_.Sync();
    return blocks_.count() > 1 ? total : before;
  }

  template <int in_flight = 1, typename Test, typename Put, typename Confirm = Confirmed>
  __device__ int64_t Collect(int64_t n, const Test& test, const Put& put,
                             const Confirm& confirm = {}) {
    uint32_t* count = NextWords();
    Once([&] { *count = 0; });
    blocks_.Sync();
    // A short list spreads over the team, as each thread makes its puts one after another.
    const uint32_t threads = blocks_.count() * kThreads;
    const auto most = static_cast<uint32_t>(Min<int64_t>(n, threads * kMostRounds));
    const auto rounds = static_cast<int>((most + threads - 1) / threads);
    const int64_t tile = rounds * kThreads;
    for (int64_t first = blocks_.index() * tile; first < n; first += blocks_.count() * tile) {
      const int64_t begin = first + Warp() * rounds * kWarpSize;
      uint32_t results = TestBits<in_flight>({begin, Min(n, begin + rounds * kWarpSize)}, test);
      for (uint32_t left = results; !std::is_same_v<Confirm, Confirmed> && left != 0;
           left &= left - 1) {
        const int round = __ffs(static_cast<int>(left)) - 1;
        results ^= uint32_t{!confirm(begin + round * kWarpSize + Lane())} << round;
      }
      BlockAppend(count, results, rounds,
                  [&](int round, uint32_t j) { put(begin + round * kWarpSize + Lane(), j); });
    }
    blocks_.Sync();
    return AtomicLoad(count);
  }

 private:
  /// A thread remembers its results in the bits of one word.
  static constexpr int kMostRounds = 32;

  struct WarpSpan {
    int64_t begin, end;
    uint32_t step = kWarpSize;
  };

  /// This warp's share of `n` items, such that the team works through them in order.
  __device__ WarpSpan Interleaved(int64_t n) const {
    return {(Warp() * blocks_.count() + blocks_.index()) * kWarpSize, n,
            blocks_.count() * kThreads};
  }

  /// This warp's stretch of `n` items from `first`.
  __device__ WarpSpan SpanOf(int64_t first, int64_t n) const {
    const uint32_t block_rounds =
        (static_cast<uint32_t>(CeilDiv(n, kWarpSize)) + blocks_.count() - 1) / blocks_.count();
    const auto rounds = static_cast<uint32_t>(CeilDiv(block_rounds, kThreads / kWarpSize));
    const auto start_of = [&](uint32_t warp) {
      return first +
             Min<int64_t>(n, (blocks_.index() * block_rounds + Min(block_rounds, warp * rounds)) *
                                 kWarpSize);
    };
    return {start_of(Warp()), start_of(Warp() + 1)};
  }

  /// The lanes meet after each round, for the reason that Callers gives.
  template <typename Body>
  __device__ static void ForEachInSpan(WarpSpan span, const Body& body) {
    MSHADOW_ROLLED
    for (int64_t first = span.begin; first < span.end; first += span.step) {
      if (first + Lane() < span.end) body(first + Lane());
      __syncwarp();
    }
  }

  /// Tests the span an item a lane at a time, and calls `visit(round, result)`; 0 past the end.
  /// The lanes do not meet, which would hold all of them to the longest probe of a crowded map.
  template <int in_flight, typename Test, typename Visit>
  __device__ static void TestSpan(WarpSpan span, const Test& test, const Visit& visit) {
    int round = 0;
    for (int64_t i = span.begin + Lane(); i < span.end; i += in_flight * span.step) {
      uint32_t results[in_flight];
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        // Past the end, a repeated test spares a branch that would hold up the next loads.
        results[k] = test(k == 0 ? i : Min(i + k * span.step, span.end - 1));
      }
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k)
        visit(round++, i + k * span.step < span.end ? results[k] : 0);
    }
  }

  /// A bit for each of the span's rounds, of which there are 32 at most.
  template <int in_flight, typename Test>
  __device__ static uint32_t TestBits(WarpSpan span, const Test& test) {
    uint32_t results = 0;
    const auto note = [&](int round, bool passed) { results |= uint32_t{passed} << round; };
    if constexpr (in_flight == 1) {
      int round = 0;
      ForEachInSpan(span, [&](int64_t i) { note(round++, test(i)); });
    } else {
      TestSpan<in_flight>(span, test, note);
    }
    return results;
  }

  /// The halves alternate, because a slow block may still be reading the last words.
  __device__ uint32_t* NextWords() {
    odd_ = !odd_;
    return counts_ + (odd_ ? blocks_.count() : 0);
  }

  /// Takes a word from each block, and gives thread t that of block t, or 0. The block has just met
  /// to find its word, so alone it needs no other barrier.
  __device__ uint32_t Exchange(uint32_t word) {
    if (blocks_.count() == 1) return threadIdx.x == 0 ? word : 0;
    uint32_t* words = NextWords();
    if (threadIdx.x == 0) words[blocks_.index()] = word;
    blocks_.Sync();
    return threadIdx.x < blocks_.count() ? words[threadIdx.x] : 0;
  }

  uint32_t* counts_;
  Blocks blocks_;
  bool odd_ = false;
};

using GpuTeam = TeamOf<WholeGrid>;

template <typename Program>
__global__ void __launch_bounds__(GpuTeam::kThreads, 2)
    TeamKernel(Program program, uint32_t* counts) {
  GpuTeam team(counts);
  program(team);
}

template <typename Program>
void RunTeam(Call<gpu>& call, int64_t width, const Program& program) {
  // One thread reads each block's count.
  const int resident =
      Min(GpuTeam::kThreads, ResidentBlocks(call, TeamKernel<Program>, GpuTeam::kThreads));
  // One block needs no barrier across the grid. More spread out, as scattered accesses queue up
  // within a multiprocessor.
  const int64_t spread = Min<int64_t>(Multiprocessors(call), CeilDiv(width, GpuTeam::kThreads / 4));
  const int64_t blocks =
      width <= GpuTeam::kThreads
          ? 1
          : Min<int64_t>(resident, Max(spread, CeilDiv(width, GpuTeam::kThreads)));
  // Given back at once, so that a call's second program cannot run out of memory.
  const ScratchScope::Frame frame(call);
  auto* counts = call.Scratch<uint32_t>(2 * GpuTeam::kThreads);
  const Grid grid{blocks, GpuTeam::kThreads};
  blocks == 1 ? Launch(call, TeamKernel<Program>, grid, program, counts)
              : LaunchTogether(call, TeamKernel<Program>, grid, program, counts);
}

}  // namespace mshadow::detail
