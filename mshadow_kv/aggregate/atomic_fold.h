/// \file
/// A reducer, applied atomically.
#pragma once

#include "../exec/atomic.h"
#include "../expr/reducer.h"

namespace mshadow::detail {

template <typename Reducer, typename Value>
MSHADOW_XINLINE Value IdentityOf() {
  Value identity{};
  Reducer::SetInitValue(identity);
  return identity;
}

/// An atomic addition whose result is read only after a barrier.
template <typename Unsigned>
MSHADOW_XINLINE void AddWhole(Unsigned* total, Unsigned value) {
#ifdef __CUDA_ARCH__
  // Shared memory adds 32 bits by one instruction, but 64 by a loop of compare-and-swap.
  if (sizeof(Unsigned) == 8 && __isShared(total)) {
    auto* halves = reinterpret_cast<uint32_t*>(total);
    const uint64_t sum = uint64_t{AtomicAdd(halves, static_cast<uint32_t>(value))} + value;
    if (sum >> 32 != 0) AtomicAdd(halves + 1, static_cast<uint32_t>(sum >> 32));
    return;
  }
#endif
  AtomicAdd(total, value);
}

/// Folds `value` into `*total` atomically, by one instruction where there is one.
template <typename Reducer, typename Value>
MSHADOW_XINLINE void AtomicFold(Value* total, Value value) {
  constexpr bool kSums = std::is_same_v<Reducer, red::sum>, kWhole = std::is_integral_v<Value>;
#ifdef __CUDA_ARCH__
  constexpr bool kAddsReals = std::is_floating_point_v<Value>;
#else
  constexpr bool kAddsReals = false;
#endif
  if constexpr (kSums && kWhole) {
    using Unsigned = std::make_unsigned_t<Value>;
    AddWhole(reinterpret_cast<Unsigned*>(total), static_cast<Unsigned>(value));
  } else if constexpr (kSums && kAddsReals) {
    AtomicAdd(total, value);
  } else if constexpr (std::is_same_v<Reducer, red::maximum> && kWhole) {
    AtomicMax(total, value);
  } else if constexpr (std::is_same_v<Reducer, red::minimum> && kWhole) {
    AtomicMin(total, value);
  } else {
    AtomicUpdate(total, [&](Value held) {
      Reducer::Reduce(held, value);
      return held;
    });
  }
}

}  // namespace mshadow::detail
