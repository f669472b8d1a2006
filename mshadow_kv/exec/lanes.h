/// \file
/// The threads that work on one row together: part of a warp, or a single CPU thread.
#pragma once

#include "packet.h"

namespace mshadow::detail {

/// A row's columns, of which the first `packed` move in packets.
struct Columns {
  int64_t count;
  int64_t packed;

  static Columns Of(int64_t count, int packet_size, bool aligned) {
    return {count, aligned ? count - count % packet_size : 0};
  }

  /// The logarithm of how many GPU lanes suit such a row.
  int LogLanes(int packet_size) const {
    return Min(5, CeilLog2(Max(packed / packet_size, count - packed)));
  }
};

class Lanes {
 public:
  /// This thread alone.
  Lanes() = default;

#ifdef __CUDACC__
  /// This thread's group, where warps are cut into groups of 2^`log_count` lanes.
  __device__ explicit Lanes(int log_count)
      : count_(1 << log_count),
        index_(static_cast<int>(threadIdx.x) & (count_ - 1)),
        mask_((0xffffffffU >> (32 - count_)) << (threadIdx.x % 32 - index_)) {}
#endif

  MSHADOW_XINLINE int count() const { return count_; }
  MSHADOW_XINLINE int index() const { return index_; }
  MSHADOW_XINLINE bool leader() const { return index_ == 0; }

  /// Lets the lanes see what the others have written.
  MSHADOW_XINLINE void Sync() const {
#ifdef __CUDA_ARCH__
    __syncwarp(mask_);
#endif
  }

  /// Runs `body(x, Width<m>)` for each of this lane's shares of a row: packets of `n` items, then
  /// single items.
  MSHADOW_ANY_CALLEE
  template <int n, typename Body>
  MSHADOW_XINLINE void ForEachPacket(const Columns& columns, const Body& body) const {
    MSHADOW_ROLLED
    for (int64_t x = index_ * n; x < columns.packed; x += count_ * n) body(x, Width<n>());
    MSHADOW_ROLLED
    for (int64_t x = columns.packed + index_; x < columns.count; x += count_) body(x, Width<1>());
  }

  /// The group's values, joined by a commutative `join`; the same in every lane.
  MSHADOW_ANY_CALLEE
  template <typename Real, typename Join>
  MSHADOW_XINLINE Real Reduce(Real value, [[maybe_unused]] const Join& join) const {
#ifdef __CUDA_ARCH__
    for (int distance = count_ / 2; distance > 0; distance /= 2) {
      value = join(value, __shfl_xor_sync(mask_, value, distance));
    }
#endif
    return value;
  }

  template <typename Real>
  MSHADOW_XINLINE Real Sum(Real value) const {
    return Reduce(value, [](Real a, Real b) { return a + b; });
  }

  /// Counts this group in at `counter`, which starts at 0, and says whether it is the last of
  /// `expected`. The last one sees all that the others wrote before they arrived.
  MSHADOW_XINLINE bool ArriveLast(uint32_t* counter, uint32_t expected) const {
#ifdef __CUDA_ARCH__
    __syncwarp(mask_);
    uint32_t arrived = 0;
    if (leader()) {
      asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;"
                   : "=r"(arrived)
                   : "l"(counter)
                   : "memory");
    }
    __syncwarp(mask_);
    return __shfl_sync(mask_, arrived, 0, count_) + 1 == expected;
#else
    return __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL) == expected;
#endif
  }

 private:
  int count_ = 1;
  int index_ = 0;
  [[maybe_unused]] unsigned mask_ = 1;
};

}  // namespace mshadow::detail
