/// \file
/// The team of team.h on the GPU: a grid whose blocks are all resident.
#pragma once

#include "block.cuh"
#include "team.h"

namespace mshadow::detail {

class GpuTeam {
 public:
  /// Large blocks are few, which keeps the barrier cheap.
  static constexpr int kThreads = 512;

  /// `counts` has room for two words a block.
  __device__ explicit GpuTeam(uint32_t* counts) : counts_(counts) {}

  template <typename Body>
  __device__ void Once(const Body& body) const {
    if (GlobalThread() == 0) body();
  }

  template <typename Body>
  __device__ void ForEach(int64_t n, const Body& body) const {
    const WarpSpan span = Interleaved(n);
    for (int64_t i = span.begin + Lane(); i < n; i += span.step) body(i);
    SyncGrid();
  }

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
    SyncGrid();
    const uint32_t count = has_value ? counters[threadIdx.x] : 0;
    const uint32_t below = BlockPrefixSum(count).before;
    if (below < m && m <= below + count) found = {threadIdx.x, below, count};
    __syncthreads();
    return found;
  }

  template <int in_flight = 1, typename Test, typename Body>
  __device__ int64_t Enumerate(int64_t n, const Test& test, const Body& body) {
    // A thread remembers its results in the bits of one word.
    const int64_t sweep = int64_t{gridDim.x} * kThreads * 32;
    int64_t total = 0;
    for (int64_t first = 0; first < n; first += sweep) {
      const WarpSpan span = SpanOf(first, Min(sweep, n - first));
      uint32_t results = TestBits<in_flight>(span, test);
      const PrefixSum in_block = BlockPrefixSum(__popc(results));
      const PrefixSum blocks = BlockPrefixSum(Exchange(in_block.total));
      __shared__ uint32_t lower_blocks;
      if (threadIdx.x == blockIdx.x) lower_blocks = blocks.before;
      __syncthreads();
      int64_t before = total + lower_blocks + __shfl_sync(kWholeWarp, in_block.before, 0);
      for (int64_t i = span.begin + Lane(); i - Lane() < span.end; i += kWarpSize, results >>= 1) {
        const unsigned votes = __ballot_sync(kWholeWarp, results & 1);
        if (i < span.end) body(i, (results & 1) != 0, before + __popc(votes & LanesBelow()));
        before += __popc(votes);
      }
      total += blocks.total;
    }
    SyncGrid();
    return total;
  }

  template <int in_flight = 1, typename Test, typename Put>
  __device__ int64_t Collect(int64_t n, const Test& test, const Put& put) {
    uint32_t* count = NextWords();
    Once([&] { *count = 0; });
    SyncGrid();
    constexpr int64_t kTile = in_flight * kThreads;
    for (int64_t first = blockIdx.x * kTile; first < n; first += gridDim.x * kTile) {
      const int64_t begin = first + Warp() * in_flight * kWarpSize;
      const uint32_t results =
          TestBits<in_flight>({begin, Min(n, begin + in_flight * kWarpSize)}, test);
      BlockAppend(count, results, in_flight,
                  [&](int round, uint32_t j) { put(begin + round * kWarpSize + Lane(), j); });
    }
    SyncGrid();
    return AtomicLoad(count);
  }

 private:
  struct WarpSpan {
    int64_t begin, end;
    uint32_t step = kWarpSize;
  };

  /// This warp's share of `n` items, such that the grid works through them in order.
  __device__ static WarpSpan Interleaved(int64_t n) {
    return {(Warp() * gridDim.x + blockIdx.x) * kWarpSize, n, gridDim.x * kThreads};
  }

  /// This warp's stretch of `n` items from `first`.
  __device__ static WarpSpan SpanOf(int64_t first, int64_t n) {
    const uint32_t block_rounds =
        (static_cast<uint32_t>(CeilDiv(n, kWarpSize)) + gridDim.x - 1) / gridDim.x;
    const auto rounds = static_cast<uint32_t>(CeilDiv(block_rounds, kThreads / kWarpSize));
    const auto start_of = [&](uint32_t warp) {
      return first +
             Min<int64_t>(
                 n, (blockIdx.x * block_rounds + Min(block_rounds, warp * rounds)) * kWarpSize);
    };
    return {start_of(Warp()), start_of(Warp() + 1)};
  }

  /// Tests the span an item a lane at a time, and calls `visit(round, result)`; 0 past the end.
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
    TestSpan<in_flight>(span, test,
                        [&](int round, bool passed) { results |= uint32_t{passed} << round; });
    return results;
  }

  /// The halves alternate, because a slow block may still be reading the last words.
  __device__ uint32_t* NextWords() {
    odd_ = !odd_;
    return counts_ + (odd_ ? gridDim.x : 0);
  }

  /// Takes a word from each block, and gives thread t that of block t, or 0.
  __device__ uint32_t Exchange(uint32_t word) {
    uint32_t* words = NextWords();
    if (threadIdx.x == 0) words[blockIdx.x] = word;
    SyncGrid();
    return threadIdx.x < gridDim.x ? words[threadIdx.x] : 0;
  }

  uint32_t* counts_;
  bool odd_ = false;
};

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
  LaunchTogether(call, TeamKernel<Program>, {blocks, GpuTeam::kThreads}, program,
                 call.Scratch<uint32_t>(2 * GpuTeam::kThreads));
}

}  // namespace mshadow::detail
