/// \file
/// Algorithms of several parallel phases, written once for both devices.
///
/// A program is a functor whose `operator()(team)` is a series of the team's loops. Each loop ends
/// with a barrier, and all threads see the same results, so they all take the same branches. On the
/// GPU a whole program is one launch, and a phase that is skipped costs nothing.
#pragma once

#include <vector>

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
#ifdef __CUDA_ARCH__
    return 0;
#else
    return CountParts(n, test).back();
#endif
  }

  /// Counts as Count() does, then runs `body(i, passed, before)` for each i, where `before` is how
  /// many lower i passed. `test` runs twice for each i.
  template <int in_flight = 1, typename Test, typename Body>
  MSHADOW_XINLINE int64_t Enumerate([[maybe_unused]] int64_t n, [[maybe_unused]] const Test& test,
                                    [[maybe_unused]] const Body& body) const {
#ifdef __CUDA_ARCH__
    return 0;
#else
    const std::vector<int64_t> starts = CountParts(n, test);
    ForEachPart(static_cast<int>(starts.size()) - 1, n, [&](int part, int64_t begin, int64_t end) {
      for (int64_t i = begin, before = starts[part]; i < end; ++i) {
        const bool passed = test(i);
        body(i, passed, before);
        before += passed;
      }
    });
    return starts.back();
#endif
  }

 private:
  /// How many items pass before each thread's part, and last the total.
  template <typename Test>
  static std::vector<int64_t> CountParts(int64_t n, const Test& test) {
    const int parts = ThreadsFor(n * kItemCost);
    std::vector<int64_t> starts(parts + 1);
    ForEachPart(parts, n, [&](int part, int64_t begin, int64_t end) {
      int64_t count = 0;
      for (int64_t i = begin; i < end; ++i) count += test(i);
      starts[part + 1] = count;
    });
    for (int part = 0; part < parts; ++part) starts[part + 1] += starts[part];
    return starts;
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
    return CountWarps<in_flight>(n, test).total;
  }

  template <int in_flight = 1, typename Test, typename Body>
  __device__ int64_t Enumerate(int64_t n, const Test& test, const Body& body) {
    PrefixSum sum = CountWarps<in_flight>(n, test);
    TestSpan<in_flight>(n, test, [&](int64_t i, bool inside, bool passed) {
      const unsigned votes = __ballot_sync(kWholeWarp, passed);
      if (inside) body(i, passed, int64_t{sum.before + __popc(votes & LanesBelow())});
      sum.before += __popc(votes);
    });
    SyncGrid();
    return sum.total;
  }

 private:
  /// Tests this warp's span of [0, n), and has all its lanes `visit(i, inside, passed)` in step.
  template <int in_flight, typename Test, typename Visit>
  __device__ static void TestSpan(int64_t n, const Test& test, const Visit& visit) {
    const uint32_t rounds =
        (static_cast<uint32_t>(CeilDiv(n, kThreads)) + gridDim.x - 1) / gridDim.x;
    const int64_t begin = GlobalThread() / kWarpSize * rounds * kWarpSize;
    const int64_t end = Min(n, begin + int64_t{rounds} * kWarpSize);
    for (int64_t i = begin + Lane(); i - Lane() < end; i += in_flight * kWarpSize) {
      bool passed[in_flight];
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        // Past the end, a repeated test spares a branch that would hold up the next loads.
        passed[k] = (in_flight > 1 || i < end) && test(Min(i + k * kWarpSize, end - 1));
      }
      MSHADOW_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        const bool inside = i + k * kWarpSize < end;
        visit(i + k * kWarpSize, inside, inside && passed[k]);
      }
    }
  }

  /// How many items pass before this warp's span, and in all.
  template <int in_flight, typename Test>
  __device__ PrefixSum CountWarps(int64_t n, const Test& test) {
    uint32_t count = 0;
    TestSpan<in_flight>(n, test,
                        [&](int64_t /*i*/, bool /*inside*/, bool passed) { count += passed; });
    const PrefixSum in_block = BlockPrefixSum(count);
    // The halves alternate, because a slow block may still be reading the last counts.
    odd_ = !odd_;
    uint32_t* counts = counts_ + (odd_ ? gridDim.x : 0);
    if (threadIdx.x == 0) counts[blockIdx.x] = in_block.total;
    SyncGrid();
    const uint32_t other = threadIdx.x < gridDim.x ? counts[threadIdx.x] : 0;
    const uint32_t before = BlockPrefixSum(threadIdx.x < blockIdx.x ? other : 0).total;
    return {before + __shfl_sync(kWholeWarp, in_block.before, 0), BlockPrefixSum(other).total};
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
