/// \file
/// How loops overlap their cache misses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/config.h"

namespace mshadow::detail {

/// Starts to load the cache line that is `ahead` bytes past `address`, which need not be valid.
inline void PrefetchLine(const void* address, size_t ahead = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead));
  // GCC drops the calls of a function whose only effect is to prefetch.
  asm volatile("");
}

/// On the GPU, starts to load the 32 bytes at `address` into the L2 cache.
MSHADOW_XINLINE void PrefetchSector([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

}  // namespace mshadow::detail
