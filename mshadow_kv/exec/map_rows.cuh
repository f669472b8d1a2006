/// \file
/// The GPU's side of map_rows.h. A row's team is one thread, some lanes of a block, or several
/// blocks.
#pragma once

#include "map_long_rows.cuh"

namespace mshadow::detail {

struct MapRowsTuning : RowLanesTuning {
  /// A lane's packets of a row. With fewer, merging dominates a body of many passes; with more, the
  /// rows in flight outgrow the L1 cache.
  static constexpr int kPacketsPerLane = 4, kSinglesPerLane = 8;
  /// With fewer, a load would use only part of a cache line.
  static constexpr int kFewestLanes = 4;
  /// The rows that one thread takes in turn, where a row alone would not pay for its start.
  static constexpr int kTinyRowsEach = 4;
  /// A longer row is shared by blocks, as the rows of all resident ones would outgrow the L2 cache.
  static constexpr int kLongestRow = 1 << 14;
};

/// Starts to bring `rows` rows of each input, from row `y` on, into the L2 cache. A later pass then
/// does not wait for an input that the first did not read.
__device__ __forceinline__ void FetchRows([[maybe_unused]] const RowJob& job,
                                          [[maybe_unused]] int64_t y,
                                          [[maybe_unused]] int64_t rows) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x != 0) return;
  MSHADOW_UNROLL
  for (int i = 0; i < RowJob::kMostInputs; ++i) {
    if (i >= job.input_count) break;
    const RowJob::Input& input = job.inputs[i];
    if (rows > 1 && input.pitch > 2 * input.width) continue;  // It would mostly fetch padding.
    const auto first = reinterpret_cast<uintptr_t>(input.data + y * input.pitch);
    const uintptr_t begin = (first + 15) & ~uintptr_t{15};
    const uintptr_t end = (first + (rows - 1) * input.pitch + input.width) & ~uintptr_t{15};
    if (begin < end) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(begin),
                   "r"(static_cast<uint32_t>(end - begin)));
    }
  }
#endif
}

/// One thread, for rows of a few elements. Its first load brings the warp's rows into the L1 cache,
/// so it needs no more in flight, and the others are at fixed offsets.
struct RowThread {
  static constexpr int kLongest = 4;

  template <typename Use>
  __device__ __forceinline__ static void ForEachColumn(int64_t cols, const Use& use) {
    MSHADOW_UNROLL
    for (int x = 0; x < kLongest; ++x) {
      if (x < static_cast<int>(cols)) use(x);
    }
  }

  template <typename Folder, typename Src>
  __device__ __forceinline__ auto Fold(const Src& src, int64_t y, int64_t cols) const {
    auto state = Folder::Empty();
    ForEachColumn(cols, [&](int x) { Folder::Merge(state, Folder::Of(src.Eval(y, x), x)); });
    return state;
  }
};

template <typename Body>
__global__ void __launch_bounds__(MapRowsTuning::kThreads)
    MapTinyRowsKernel(Body body, RowJob job) {
  constexpr int kRows = MapRowsTuning::kThreads * MapRowsTuning::kTinyRowsEach;
  const int64_t first = int64_t{blockIdx.x} * kRows, end = Min(job.rows, first + kRows);
  const RowThread team;
  FetchRows(job, first, end - first);
  MSHADOW_ROLLED
  for (int64_t y = first + threadIdx.x; y < end; y += MapRowsTuning::kThreads) {
    body.FoldRow(team, y);
    body.StoreRow(y);
    decltype(body.template Load<1>(0, 0)) items[RowThread::kLongest];
    RowThread::ForEachColumn(job.cols, [&](int x) { items[x] = body.template Load<1>(y, x); });
    RowThread::ForEachColumn(job.cols, [&](int x) { body.Store(y, x, items[x]); });
  }
}

template <int n, typename Body>
__global__ void __launch_bounds__(MapRowsTuning::kMostThreads, MapRowsTuning::kResident)
    MapRowsKernel(Body body, RowJob job, int log_lanes) {
  const RowLanes<n> team{log_lanes};
  const int teams = static_cast<int>(blockDim.x) >> log_lanes;
  const int64_t first = int64_t{blockIdx.x} * teams, y = first + (threadIdx.x >> log_lanes);
  if (job.passes() > 1) FetchRows(job, first, Min<int64_t>(teams, job.rows - first));
  body.FoldRow(team, Min(y, job.rows - 1));
  if (y >= job.rows) return;
  if (team.lane() == 0) body.StoreRow(y);
  team.Write(body, y, {0, static_cast<int>(job.cols)});
}

template <int n, typename Body>
void MapRowsBy(Call<gpu>& call, const RowJob& job, const Body& body) {
  using Tuning = MapRowsTuning;
  if (job.widest > Tuning::kLongestRow) return MapLongRows<n>(call, job, body);
  const int share = n == 1             ? Tuning::kSinglesPerLane
                    : job.passes() > 2 ? Tuning::kPacketsPerLane
                                       : RowLanes<n>::kInFlight;
  const int64_t packets = job.widest / n;
  // Where nothing is written, twice the inputs fit the cache.
  const int64_t lanes =
      Max(CeilDiv(packets, job.cols > 0 ? share : 2 * share),
          Min<int64_t>(n == 1 ? CeilDiv(packets, RowLanes<n>::kInFlight) : packets / 2,
                       Tuning::kFewestLanes));
  const int log_lanes = Min(Tuning::kLogMostThreads, CeilLog2(lanes));
  const int threads = 1 << Max(Tuning::kLogThreads, log_lanes);
  Launch(call, MapRowsKernel<n, Body>, {CeilDiv(job.rows, threads >> log_lanes), threads}, body,
         job, log_lanes);
}

template <int n, typename Body>
void MapRows(Call<gpu>& call, const RowJob& job, bool packed, const Body& body) {
  using Tuning = MapRowsTuning;
  if (job.widest <= RowThread::kLongest) {
    return Launch(call, MapTinyRowsKernel<Body>,
                  {CeilDiv(job.rows, Tuning::kThreads * Tuning::kTinyRowsEach), Tuning::kThreads},
                  body, job);
  }
  if (packed && job.cols % n == 0) return MapRowsBy<n>(call, job, body);
  MapRowsBy<1>(call, job, body);
}

}  // namespace mshadow::detail
