/// \file
/// The row copy behind every gather, scatter and table lookup.
#pragma once

#include <cstring>

#include "../core/call.h"
#include "divider.h"
#include "packet.h"
#include "prefetch.h"
#include "threads.h"

#if MSHADOW_CUDA_KERNELS
#include "shuffle.cuh"
#endif

namespace mshadow::detail {

/// One row's copy. A null `from` writes zeros, and a null `to` writes nothing.
template <typename T>
struct RowMove {
  const T* from;
  T* to;
};

/// A route that reads far-off memory overloads this, to start those loads early on the CPU.
template <typename Route>
void Prefetch(const Route& /*route*/, int64_t /*i*/) {}

/// Makes the copies `route(i)` for i in [0, n), of `cols` items each and in any order. `route` runs
/// once for each i. `packed` says that every row starts on a boundary of PacketFor(cols) items.
template <typename T, typename Route>
void CopyRows(const Call<cpu>& /*call*/, int64_t n, int64_t cols, bool /*packed*/,
              const Route& route) {
  // Routing a group before copying it lets the group's cache misses overlap.
  constexpr int64_t kGroup = 32;
  const size_t bytes = cols * sizeof(T);
  ParallelFor(n, cols + kGroup, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kGroup) {
      const int64_t count = Min(kGroup, end - begin);
      RowMove<T> moves[kGroup];
      for (int64_t i = 0; i < count; ++i) {
        Prefetch(route, Min(begin + i + kGroup, end - 1));
        moves[i] = route(begin + i);
        PrefetchLine(moves[i].from);
      }
      for (int64_t i = 0; i < count; ++i) {
        void* to = moves[i].to;
        if (to == nullptr) continue;
        moves[i].from ? std::memcpy(to, moves[i].from, bytes) : std::memset(to, 0, bytes);
      }
    }
  });
}

#if MSHADOW_CUDA_KERNELS
struct CopyTuning {
  /// Small blocks end evenly.
  static constexpr int kThreads = 128;
  /// With every warp resident, four loads a lane fill the memory's pipeline.
  static constexpr int kInFlight = 4;
  /// Two rounds of loads: enough to pay for the routing, and short enough to leave no tail.
  static constexpr int64_t kPacketsPerWarp = 256;
};

/// A lane's share of a row that allows packets.
template <typename T, int kItems>
struct PacketShare {
  using Items = Packet<T, kItems>;

  template <typename Item>
  __device__ static Item* Start(Item* row, int64_t share) {
    return row + share * kItems;
  }
  __device__ static Items Load(const T* start, int64_t /*share*/) {
    return LoadPacket<kItems>(start);
  }
  __device__ static void Store(T* start, int64_t /*share*/, const Items& items) {
    StorePacket(start, items);
  }
};

/// That of any other row: a few items, `step` apart. One alone would cost as many instructions to
/// route as a whole packet does.
template <typename T>
struct SpreadShare {
  static constexpr int kItems = 4;
  using Items = Packet<T, kItems>;

  int64_t cols, step;

  template <typename Item>
  __device__ static Item* Start(Item* row, int64_t share) {
    return row + share;
  }
  __device__ Items Load(const T* start, int64_t share) const {
    Items items{};
    ForEachItem(share, [&](int k) { items[k] = start[k * step]; });
    return items;
  }
  __device__ void Store(T* start, int64_t share, const Items& items) const {
    ForEachItem(share, [&](int k) { start[k * step] = items[k]; });
  }

  template <typename Body>
  __device__ void ForEachItem(int64_t share, const Body& body) const {
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      if (k == 0 || share < cols - k * step) body(k);
    }
  }
};

/// Each lane routes one row, then the warp copies those rows together.
template <typename T, typename Share, typename Route>
__global__ void __launch_bounds__(CopyTuning::kThreads)
    CopyRowsKernel(int64_t rows, Divider per_row, int rows_per_warp, Share share, Route route) {
  const int64_t first = GlobalThread() / kWarpSize * rows_per_warp;
  const int64_t count = Min<int64_t>(rows_per_warp, rows - first);
  RowMove<T> mine{};
  AwaitEarlierWork();
  if (Lane() < count) mine = route(first + Lane());
  if (!__any_sync(kWholeWarp, mine.to != nullptr)) return;

  const int64_t total = count * per_row.divisor();
  for (int64_t base = 0; base < total; base += kWarpSize * CopyTuning::kInFlight) {
    typename Share::Items items[CopyTuning::kInFlight] = {};
    T* to[CopyTuning::kInFlight];
    int64_t shares[CopyTuning::kInFlight];
    MSHADOW_UNROLL
    for (int u = 0; u < CopyTuning::kInFlight; ++u) {
      const int64_t i = base + u * kWarpSize + Lane();
      const auto [owner, own] = per_row(i);
      const T* from = ShuffleFrom(mine.from, static_cast<int>(owner));
      T* row = ShuffleFrom(mine.to, static_cast<int>(owner));
      to[u] = i < total && row != nullptr ? share.Start(row, own) : nullptr;
      shares[u] = own;
      if (to[u] != nullptr && from != nullptr) items[u] = share.Load(share.Start(from, own), own);
    }
    MSHADOW_UNROLL
    for (int u = 0; u < CopyTuning::kInFlight; ++u) {
      if (to[u] != nullptr) share.Store(to[u], shares[u], items[u]);
    }
  }
}

template <typename T, typename Route>
void CopyRows(const Call<gpu>& call, int64_t n, int64_t cols, bool packed, const Route& route) {
  const auto launch = [&](int64_t per_row, auto share) {
    // Wide rows, or few, go to more warps, so that the whole GPU has work.
    const int64_t spread = CeilDiv(n, int64_t{Multiprocessors(call)} * kWarpSize);
    const int64_t rows_per_warp = Max<int64_t>(
        1, Min(Min<int64_t>(kWarpSize, spread), CopyTuning::kPacketsPerWarp / per_row));
    const int64_t blocks = CeilDiv(CeilDiv(n, rows_per_warp) * kWarpSize, CopyTuning::kThreads);
    Launch(call, CopyRowsKernel<T, decltype(share), Route>, {blocks, CopyTuning::kThreads, 0, true},
           n, Divider(per_row), static_cast<int>(rows_per_warp), share, route);
  };
  if (cols == 0) return;
  WithPacketFor<gpu, kPacketSize<gpu, T>>(cols, [&](auto width) {
    constexpr int kPacket = decltype(width)::kItems;
    if (packed && cols % kPacket == 0) return launch(cols / kPacket, PacketShare<T, kPacket>{});
    const int64_t step = CeilDiv(cols, SpreadShare<T>::kItems);
    launch(step, SpreadShare<T>{cols, step});
  });
}
#endif

}  // namespace mshadow::detail
