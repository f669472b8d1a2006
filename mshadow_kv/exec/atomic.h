/// \file
/// Relaxed atomic operations on plain words, for loops that run on either device.
#pragma once

#include "../core/config.h"

namespace mshadow::detail {

template <typename T>
MSHADOW_XINLINE T AtomicLoad(const T* word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile T*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

template <typename T>
MSHADOW_XINLINE void AtomicStore(T* word, T value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile T*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#endif
}

// Each of the following returns what the word held before.

MSHADOW_XINLINE uint32_t AtomicAdd(uint32_t* word, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(word, value);
#else
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
#endif
}

MSHADOW_XINLINE uint32_t AtomicOr(uint32_t* word, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return atomicOr(word, bits);
#else
  return __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
#endif
}

MSHADOW_XINLINE uint32_t AtomicCas(uint32_t* word, uint32_t expected, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(word, expected, value);
#else
  __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

MSHADOW_XINLINE uint32_t AtomicMax(uint32_t* word, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicMax(word, value);
#else
  uint32_t seen = AtomicLoad(word);
  while (seen < value) {
    const uint32_t before = AtomicCas(word, seen, value);
    if (before == seen) break;
    seen = before;
  }
  return seen;
#endif
}

}  // namespace mshadow::detail
