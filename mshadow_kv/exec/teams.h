/// \file
/// Many programs of team.h in one launch, each on a team of its own.
///
/// A list of *jobs* has a `count`, and a `Program` type that can be copied as bytes. `Start(j)` is
/// how many items the jobs before j have, up to `Start(count)`. `Set(j, &program)` makes a job's
/// program, and `Run(team, j, program)` runs it; the team's threads share it, and must not change
/// it.
#pragma once

#include "team.h"

namespace mshadow::detail {

/// What the teams of a launch meet in. Reset() must have run once for each job, in an earlier
/// launch.
struct TeamMemory {
  /// A cache line for each barrier, as its blocks poll it.
  static constexpr int kBarrierWords = 32;
  /// One thread of a block reads the count of each block in its team.
  static constexpr int kMostBlocks = 512;

  uint32_t *barriers, *counts;

  template <typename Device>
  static TeamMemory InScratch(Call<Device>& call, int64_t jobs) {
    return {call.template Scratch<uint32_t>(jobs * kBarrierWords),
            call.template Scratch<uint32_t>(2 * (jobs + kMostBlocks))};
  }

  MSHADOW_XINLINE void Reset(int64_t job) const { barriers[job * kBarrierWords] = 0; }
};

/// Runs the jobs on as many threads as suit `width` items in all.
template <typename Jobs>
void RunTeams(const Call<cpu>& /*call*/, int64_t /*width*/, const Jobs& jobs,
              const TeamMemory& /*memory*/) {
  alignas(typename Jobs::Program) char room[sizeof(typename Jobs::Program)];
  auto* program = reinterpret_cast<typename Jobs::Program*>(room);
  CpuTeam team;
  for (uint32_t j = 0; j < jobs.count; ++j) {
    jobs.Set(j, program);
    jobs.Run(team, j, *program);
  }
}

#if MSHADOW_CUDA_KERNELS
/// Neighbouring blocks of a grid that is all resident.
struct SomeBlocks {
  uint32_t first, blocks;
  uint32_t* barrier;

  __device__ uint32_t count() const { return blocks; }
  __device__ uint32_t index() const { return blockIdx.x - first; }

  /// The blocks' arrivals add up to the top bit, so its flip releases them and leaves the rest 0.
  __device__ void Sync() const {
    constexpr uint32_t kTop = 1U << 31;
    __syncthreads();
    if (blocks == 1) return;
    if (threadIdx.x == 0) {
      uint32_t before = 0;
      asm volatile("atom.release.gpu.add.u32 %0, [%1], %2;"
                   : "=r"(before)
                   : "l"(barrier), "r"(index() == 0 ? kTop - (blocks - 1) : 1)
                   : "memory");
      // Each acquire empties the L1 cache, which a block of another team is using.
      while (((before ^ AtomicLoad(barrier)) & kTop) == 0) {
      }
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(before) : "l"(barrier) : "memory");
    }
    __syncthreads();
  }
};

/// Jobs get blocks in proportion to their items. Those that get less than one run one after
/// another, on the first block of the next job that has any.
template <typename Jobs>
__global__ void __launch_bounds__(GpuTeam::kThreads, 2) TeamsKernel(Jobs jobs, TeamMemory memory) {
  using Program = typename Jobs::Program;
  constexpr uint32_t kItemsPerJob = 512;  // What an empty job costs: a round of its block.
  __shared__ alignas(16) char room[sizeof(Program)];
  __shared__ SomeBlocks blocks;

  const uint64_t total = jobs.Start(jobs.count) + uint64_t{jobs.count} * kItemsPerJob;
  const auto blocks_of = [&](uint32_t j) {
    const auto first_of = [&](uint32_t job) {
      return static_cast<uint32_t>((jobs.Start(job) + uint64_t{job} * kItemsPerJob) * gridDim.x /
                                   total);
    };
    const uint32_t first = first_of(j);
    return SomeBlocks{first, Max(first_of(j + 1) - first, 1U),
                      memory.barriers + j * TeamMemory::kBarrierWords};
  };
  uint32_t begin = 0, end = 0;
  for (uint32_t j = threadIdx.x; j - threadIdx.x < jobs.count; j += blockDim.x) {
    const SomeBlocks own = j < jobs.count ? blocks_of(j) : SomeBlocks{gridDim.x, 1, nullptr};
    begin += __syncthreads_count(own.first + own.blocks <= blockIdx.x);
    end += __syncthreads_count(own.first <= blockIdx.x);
  }
  for (uint32_t j = begin; j < end; ++j) {
    if (threadIdx.x == 0) jobs.Set(j, reinterpret_cast<Program*>(room));
    if (threadIdx.x == kWarpSize) blocks = blocks_of(j);
    __syncthreads();
    TeamOf<const SomeBlocks&> team(memory.counts + 2 * (blocks.first + j), blocks);
    jobs.Run(team, j, *reinterpret_cast<Program*>(room));
    __syncthreads();
  }
}

template <typename Jobs>
void RunTeams(const Call<gpu>& call, int64_t width, const Jobs& jobs, const TeamMemory& memory) {
  static_assert(TeamMemory::kMostBlocks <= GpuTeam::kThreads);
  const int resident =
      Min(TeamMemory::kMostBlocks, ResidentBlocks(call, TeamsKernel<Jobs>, GpuTeam::kThreads));
  const int64_t blocks = Min<int64_t>(resident, jobs.count + width / GpuTeam::kThreads);
  LaunchTogether(call, TeamsKernel<Jobs>, {blocks, GpuTeam::kThreads}, jobs, memory);
}
#endif

}  // namespace mshadow::detail
