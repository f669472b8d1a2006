/// \file
/// Algorithms of several parallel phases, written once for both devices.
///
/// A program is a functor whose `operator()(team)` is a series of the team's loops. Each loop ends
/// with a barrier, and all threads see the same results, so they all take the same branches. On the
/// GPU a whole program is one launch, and a phase that is skipped costs nothing.
#pragma once

#include <utility>

#include "atomic.h"
#include "for_each.h"

#if MSHADOW_CUDA_KERNELS
#include "block.cuh"
#endif

namespace mshadow::detail {

/// Counts and positions within a batch are 32 bits wide, and one value is kept to mean "none".
inline constexpr int64_t kMaxBatch = 0xfffffffe;

template <typename Device>
void RequireBatch(const Call<Device>& call, int64_t n) {
  call.Require(n <= kMaxBatch, n, " items are more than the ", kMaxBatch, " that one call takes");
}

/// The tests in flight that keep memory busy when each is a load or two of a plain scan.
inline constexpr int kScansInFlight = 8;

// The bodies are hidden from nvcc's device pass, which compiles every program for every team.
class CpuTeam {
 public:
  /// Runs `body()` on one thread. No barrier follows.
  template <typename Body>
  MSHADOW_XINLINE void Once(const Body& body) const {
    body();
  }

  /// Runs `body(i)` for each i in [0, n).
  template <typename Body>
  MSHADOW_XINLINE void ForEach([[maybe_unused]] int64_t n,
                               [[maybe_unused]] const Body& body) const {
#ifndef __CUDA_ARCH__
    ForEachOnHost(n, body);
#endif
  }

  /// How many i pass `test(i)`. With `in_flight` above 1 the GPU overlaps that many tests a thread,
  /// and may repeat some; otherwise each runs once.
  template <int in_flight = 1, typename Test>
  MSHADOW_XINLINE int64_t Count([[maybe_unused]] int64_t n,
                                [[maybe_unused]] const Test& test) const {
    uint32_t total = 0;
#ifndef __CUDA_ARCH__
    ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
      uint32_t count = 0;
      for (int64_t i = begin; i < end; ++i) count += test(i);
      AtomicAdd(&total, count);
    });
#endif
    return total;
  }

  /// The OR of the 32-bit `flags(i)`, which run as the tests of Count() do.
  template <int in_flight = 1, typename Flags>
  MSHADOW_XINLINE uint32_t Union([[maybe_unused]] int64_t n,
                                 [[maybe_unused]] const Flags& flags) const {
    uint32_t all = 0;
#ifndef __CUDA_ARCH__
    ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
      uint32_t seen = 0;
      for (int64_t i = begin; i < end; ++i) seen |= flags(i);
      AtomicOr(&all, seen);
    });
#endif
    return all;
  }

  /// Runs `test(i)` as Count() does, and then `body(i, passed, before)` for each i, where `before`
  /// is how many lower i passed, and returns how many did. A body may run before the tests of
  /// higher i.
  template <int in_flight = 1, typename Test, typename Body>
  MSHADOW_XINLINE int64_t Enumerate([[maybe_unused]] int64_t n, [[maybe_unused]] const Test& test,
                                    [[maybe_unused]] const Body& body) const {
    int64_t total = 0;
#ifndef __CUDA_ARCH__
    for (int64_t first = 0; first < n; first += kSweep) {
      total = Sweep(first, Min(kSweep, n - first), total, test, body);
    }
#endif
    return total;
  }

 private:
  /// A sweep's results fit the stack, so that a program never fails halfway for want of memory.
  static constexpr int64_t kSweep = 1 << 16;
  static constexpr int kMostParts = kSweep * kItemCost / kWorkPerThread;

  template <typename Test, typename Body>
  static int64_t Sweep(int64_t first, int64_t n, int64_t total, const Test& test,
                       const Body& body) {
    bool passed[kSweep];
    int64_t starts[kMostParts];
    const int parts = ThreadsFor(n * kItemCost);
    ForEachPart(parts, n, [&](int part, int64_t begin, int64_t end) {
      int64_t count = 0;
      for (int64_t i = begin; i < end; ++i) count += passed[i] = test(first + i);
      starts[part] = count;
    });
    for (int part = 0; part < parts; ++part) total += std::exchange(starts[part], total);
    ForEachPart(parts, n, [&](int part, int64_t begin, int64_t end) {
      for (int64_t i = begin, before = starts[part]; i < end; before += passed[i++])
        body(first + i, passed[i], before);
    });
    return total;
  }
};

/// Runs `program` on as many threads as suit loops of `width` items.
template <typename Program>
void RunTeam(Call<cpu>& /*call*/, int64_t /*width*/, const Program& program) {
  CpuTeam team;
  program(team);
}

#if MSHADOW_CUDA_KERNELS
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
    for (int64_t i = GlobalThread(); i < n; i += int64_t{gridDim.x} * kThreads) body(i);
    SyncGrid();
  }

  template <int in_flight = 1, typename Test>
  __device__ int64_t Count(int64_t n, const Test& test) {
    uint32_t count = 0;
    TestSpan<in_flight>(SpanOf(0, n), test, [&](int /*round*/, bool passed) { count += passed; });
    return BlockPrefixSum(Exchange(BlockPrefixSum(count).total)).total;
  }

  template <int in_flight = 1, typename Flags>
  __device__ uint32_t Union(int64_t n, const Flags& flags) {
    uint32_t seen = 0;
    TestSpan<in_flight>(SpanOf(0, n), flags, [&](int /*round*/, uint32_t own) { seen |= own; });
    return BlockUnion(Exchange(BlockUnion(seen)));
  }

  template <int in_flight = 1, typename Test, typename Body>
  __device__ int64_t Enumerate(int64_t n, const Test& test, const Body& body) {
    // A thread remembers its results in the bits of one word.
    const int64_t sweep = int64_t{gridDim.x} * kThreads * 32;
    int64_t total = 0;
    for (int64_t first = 0; first < n; first += sweep) {
      const WarpSpan span = SpanOf(first, Min(sweep, n - first));
      uint32_t results = 0;
      TestSpan<in_flight>(span, test,
                          [&](int round, bool passed) { results |= uint32_t{passed} << round; });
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

 private:
  struct WarpSpan {
    int64_t begin, end;
  };

  /// This warp's share of `n` items from `first`.
  __device__ static WarpSpan SpanOf(int64_t first, int64_t n) {
    const uint32_t rounds =
        (static_cast<uint32_t>(CeilDiv(n, kThreads)) + gridDim.x - 1) / gridDim.x;
    const int64_t begin = GlobalThread() / kWarpSize * rounds * kWarpSize;
    return {first + begin, first + Min(n, begin + int64_t{rounds} * kWarpSize)};
  }

  /// Tests the span an item a lane at a time, and calls `visit(round, result)`; 0 past the end.
  template <int in_flight, typename Test, typename Visit>
  __device__ static void TestSpan(WarpSpan span, const Test& test, const Visit& visit) {
    int round = 0;
    for (int64_t i = span.begin + Lane(); i < span.end; i += in_flight * kWarpSize) {
      uint32_t results[in_flight];
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        // Past the end, a repeated test spares a branch that would hold up the next loads.
        results[k] = test(k == 0 ? i : Min(i + k * kWarpSize, span.end - 1));
      }
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k)
        visit(round++, i + k * kWarpSize < span.end ? results[k] : 0);
    }
  }

  /// Takes a word from each block, and gives thread t that of block t, or 0.
  __device__ uint32_t Exchange(uint32_t word) {
    // The halves alternate, because a slow block may still be reading the last words.
    odd_ = !odd_;
    uint32_t* words = counts_ + (odd_ ? gridDim.x : 0);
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
  const int64_t blocks = Min<int64_t>(resident, Max<int64_t>(1, CeilDiv(width, GpuTeam::kThreads)));
  // Given back at once, so that a call's second program cannot run out of memory.
  const ScratchScope::Frame frame(call);
  LaunchTogether(call, TeamKernel<Program>, {blocks, GpuTeam::kThreads}, program,
                 call.Scratch<uint32_t>(2 * GpuTeam::kThreads));
}
#endif

}  // namespace mshadow::detail
