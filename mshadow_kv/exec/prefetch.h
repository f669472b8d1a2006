/// \file
/// How the CPU's loops overlap their cache misses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mshadow::detail {

/// Starts to load the cache line that is `ahead` bytes past `address`, which need not be valid.
inline void PrefetchLine(const void* address, size_t ahead = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead));
  // GCC drops the calls of a function whose only effect is to prefetch.
  asm volatile("");
}

}  // namespace mshadow::detail
