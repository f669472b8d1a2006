/// \file
/// How a block hands a value to other blocks of its kernel.
#pragma once

#include "launch.cuh"
#include "packet.h"

namespace mshadow::detail {

/// Each 32 bits of the value travel in one store with a stamp, so that a reader needs no flag and
/// no fence, and has the value after one trip to the L2 cache.
template <typename T>
class Mailbox {
 public:
  static Mailbox* Empty(Call<gpu>& call, int64_t count) {
    auto* boxes = call.Scratch<Mailbox>(count);
    call.Zero(boxes, count * sizeof(Mailbox));
    return boxes;
  }

  /// Empties the box, before a barrier across the grid.
  __device__ void Clear() { *this = {}; }

  /// `stamp` is neither 0 nor any that the box has had.
  __device__ void Put(const T& value, uint32_t stamp) {
    Packet<uint32_t, kWords> pieces{};
    memcpy(&pieces, &value, sizeof(T));
    MSHADOW_UNROLL
    for (int i = 0; i < kWords; ++i) {
      asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(&words_[i]),
                   "l"(uint64_t{stamp} << 32 | pieces[i]));
    }
  }

  /// Waits for the value with this stamp.
  __device__ T Await(uint32_t stamp) const {
    Packet<uint32_t, kWords> pieces;
    MSHADOW_UNROLL
    for (int i = 0; i < kWords; ++i) {
      uint64_t word = Peek(i);
      while (word >> 32 != stamp) word = Peek(i);
      pieces[i] = static_cast<uint32_t>(word);
    }
    T value;
    memcpy(static_cast<void*>(&value), &pieces, sizeof(T));
    return value;
  }

  struct Stamped {
    T value;
    uint32_t stamp;
  };

  /// Waits for a value with this stamp or a higher one.
  __device__ Stamped AwaitAtLeast(uint32_t stamp) const {
    static_assert(sizeof(T) == 4, "the words of a longer value might have different stamps");
    auto found = BitCast<Stamped>(Peek(0));
    while (found.stamp < stamp) found = BitCast<Stamped>(Peek(0));
    return found;
  }

 private:
  static constexpr int kWords = CeilDiv(sizeof(T), 4);

  __device__ uint64_t Peek(int i) const {
    uint64_t word = 0;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(&words_[i]));
    return word;
  }

  uint64_t words_[kWords];
};

}  // namespace mshadow::detail
