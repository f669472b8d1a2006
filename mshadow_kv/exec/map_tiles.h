/// \file
/// The loop of map.h for a body that reads across its rows, as a transpose does. It goes tile by
/// tile, so that both the reads and the writes use whole cache lines.
#pragma once

#include "map.h"

namespace mshadow::detail {

/// An axis of `rows` rows, each `step` rows after the last, that read adjacent memory.
struct Grain {
  int64_t rows = 1, step = 1;
};

/// Cuts a matrix into tiles of up to `height` rows along a grain, and `width` columns.
class Tiling {
 public:
  /// A tile's first element, and how many rows it has.
  struct Tile {
    int64_t y, x;
    int rows, cols;
  };

  Tiling(int64_t rows, int64_t cols, Grain grain, int height, int width)
      : count_(rows / grain.rows * CeilDiv(grain.rows, height) * CeilDiv(cols, width)),
        cols_(cols),
        grain_rows_(grain.rows),
        height_(height),
        width_(width),
        across_(CeilDiv(cols, width)),
        down_(CeilDiv(grain.rows, height)),
        step_(grain.step) {}

  int64_t count() const { return count_; }
  MSHADOW_XINLINE int64_t step() const { return step_.divisor(); }

  MSHADOW_XINLINE Tile operator[](int64_t i) const {
    const auto [band, column] = across_(i);
    const auto [plane, level] = down_(band);
    const auto [outer, inner] = step_(plane);
    const int64_t first = level * height_, x = column * width_;
    return {(outer * grain_rows_ + first) * step() + inner, x,
            static_cast<int>(Min<int64_t>(height_, grain_rows_ - first)),
            static_cast<int>(Min<int64_t>(width_, cols_ - x))};
  }

 private:
  int64_t count_, cols_, grain_rows_;
  int height_, width_;
  Divider across_, down_, step_;
};

template <int n, typename Body>
void MapTiles(const Call<cpu>& /*call*/, int64_t rows, int64_t cols, Grain grain, bool packed,
              const Body& shared) {
  // A strip writes a cache line of each row. A tile of few rows fits the L1 cache with no strips.
  constexpr int kHeight = 64, kWidth = 256, kStrip = 2 * n, kFewRows = 8;
  const Tiling tiles(rows, cols, grain, kHeight, kWidth);
  ParallelFor(tiles.count(), rows * cols / tiles.count(), [&](int64_t begin, int64_t end) {
    const Body body = shared;
    for (int64_t i = begin; i < end; ++i) {
      const Tiling::Tile tile = tiles[i];
      const int64_t last_y = tile.y + tile.rows * tiles.step(), stop = tile.x + tile.cols;
      int64_t x = tile.x;
      for (; packed && tile.rows > kFewRows && x + kStrip <= stop; x += kStrip) {
        for (int64_t y = tile.y; y < last_y; y += tiles.step()) {
          body.Store(y, x, body.template Load<n>(y, x));
          body.Store(y, x + n, body.template Load<n>(y, x + n));
        }
      }
      for (int64_t y = tile.y; x < stop && y < last_y; y += tiles.step()) {
        MapSpan<n>(body, y, x, stop, packed);
      }
    }
  });
}

#if MSHADOW_CUDA_KERNELS
struct TileTuning {
  static constexpr int kLogThreads = 8;
  /// A thread's packets, or single items: 8 loads in flight. 16 are 6% slower.
  static constexpr int kLogPackets = 1, kLogSingles = 3;
  /// 64 floats make each read 256 bytes long; 16 are 12% slower.
  static constexpr int kLogHeight = 6;
  /// A warp covers 4 rows of 8 packets, or 2 of 16 items, and the L1 cache joins up its reads. That
  /// is as fast as a tile in shared memory, and suits any expression.
  static constexpr int kLogRun = 3;
};

/// A tile's accesses are numbered by runs along a row, then by rows, then by the runs of a row.
template <int n, int log_unroll, typename Body>
__global__ void __launch_bounds__(1 << TileTuning::kLogThreads)
    MapTilesKernel(Body body, Tiling tiles, int log_run, int log_height) {
  constexpr int kUnroll = 1 << log_unroll;
  const Tiling::Tile tile = tiles[blockIdx.x];
  const auto row = [&](int u) {
    return static_cast<int>((threadIdx.x | u << TileTuning::kLogThreads) >> log_run) &
           ((1 << log_height) - 1);
  };
  const auto col = [&](int u) {
    const auto i = static_cast<int>(threadIdx.x | u << TileTuning::kLogThreads);
    return ((i >> (log_run + log_height) << log_run) | (i & ((1 << log_run) - 1))) * n;
  };
  decltype(body.template Load<n>(0, 0)) packets[kUnroll];
  MSHADOW_UNROLL
  for (int u = 0; u < kUnroll; ++u) {
    packets[u] = body.template Load<n>(tile.y + Min(row(u), tile.rows - 1) * tiles.step(),
                                       tile.x + Min(col(u), tile.cols - n));
  }
  MSHADOW_UNROLL
  for (int u = 0; u < kUnroll; ++u) {
    if (row(u) < tile.rows && col(u) < tile.cols)
      body.Store(tile.y + row(u) * tiles.step(), tile.x + col(u), packets[u]);
  }
}

template <int n, int log_unroll, typename Body>
void LaunchTiles(const Call<gpu>& call, int64_t rows, int64_t cols, Grain grain, const Body& body) {
  constexpr int kLogArea = TileTuning::kLogThreads + log_unroll;
  // A tile that cannot be tall is wide, and the other way round.
  const int log_tall = Min(TileTuning::kLogHeight, CeilLog2(grain.rows));
  const int log_width = Min(kLogArea - log_tall, CeilLog2(cols / n));
  const int log_height = kLogArea - log_width;
  // Few rows share their cache lines anyway, so then a warp keeps to one row.
  const int log_run = Min(log_width, log_height < 3 ? 5 : TileTuning::kLogRun + (n == 1 ? 1 : 0));
  const Tiling tiles(rows, cols, grain, 1 << log_height, n << log_width);
  Launch(call, MapTilesKernel<n, log_unroll, Body>, {tiles.count(), 1 << TileTuning::kLogThreads},
         body, tiles, log_run, log_height);
}

/// Packets that are 2^`log_shrink` times shorter than usual need as many more in flight.
template <int n, int log_shrink = 0, typename Body>
void MapTiles(const Call<gpu>& call, int64_t rows, int64_t cols, Grain grain, bool packed,
              const Body& body) {
  if (packed && cols % n == 0) {
    LaunchTiles<n, TileTuning::kLogPackets + log_shrink>(call, rows, cols, grain, body);
  } else {
    LaunchTiles<1, TileTuning::kLogSingles>(call, rows, cols, grain, body);
  }
}
#endif

}  // namespace mshadow::detail
