/// \file
/// Relaxed atomic operations on plain words, for loops that run on either device. A word has 4 or 8
/// bytes, unless it is only loaded and stored.
#pragma once

#include "../core/number.h"

namespace mshadow::detail {

template <typename T>
MSHADOW_XINLINE T AtomicLoad(const T* word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile T*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

/// AtomicLoad() where an out-of-date value does no harm, so the GPU may answer from its L1 cache.
template <typename T>
MSHADOW_XINLINE T Peek(const T* word) {
#ifdef __CUDA_ARCH__
  return *word;
#else
  return AtomicLoad(word);
#endif
}

template <typename T>
MSHADOW_XINLINE void AtomicStore(T* word, Given<T> value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile T*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#endif
}

/// A word as the type for which CUDA defines its atomics.
template <typename T>
MSHADOW_XINLINE auto* Native(T* word) {
  using Wide = std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>;
  return reinterpret_cast<std::conditional_t<std::is_integral_v<T> && sizeof(T) == 8, Wide, T>*>(
      word);
}

// Each of the following returns what the word held before.

template <typename T>
MSHADOW_XINLINE T AtomicAdd(T* word, Given<T> value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(Native(word), value);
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

MSHADOW_XINLINE uint32_t AtomicAnd(uint32_t* word, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return atomicAnd(word, bits);
#else
  return __atomic_fetch_and(word, bits, __ATOMIC_RELAXED);
#endif
}

MSHADOW_XINLINE uint32_t AtomicExchange(uint32_t* word, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicExch(word, value);
#else
  return __atomic_exchange_n(word, value, __ATOMIC_RELAXED);
#endif
}

template <typename T>
MSHADOW_XINLINE T AtomicCas(T* word, Given<T> expected, Given<T> value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(Native(word), expected, value);
#else
  __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

/// Replaces a word of any type by `change(word)`, and writes nothing if that is the same.
template <typename T, typename Change>
MSHADOW_XINLINE void AtomicUpdate(T* word, const Change& change) {
  auto* bits = reinterpret_cast<BitsOf<T>*>(word);
  // In nanoseconds, from an access to shared memory up to a few round trips to the L2 cache.
  [[maybe_unused]] constexpr unsigned kShortestPause = 16, kLongestPause = 2048;
  auto seen = AtomicLoad(bits);
  for (unsigned pause = kShortestPause;; pause = Min(2 * pause, kLongestPause)) {
    const auto wanted = BitCast<BitsOf<T>>(change(BitCast<T>(seen)));
    if (wanted == seen || AtomicCas(bits, seen, wanted) == seen) return;
#ifdef __CUDA_ARCH__
    __nanosleep(pause);
#endif
    seen = AtomicLoad(bits);
  }
}

template <typename T>
MSHADOW_XINLINE void AtomicMax(T* word, Given<T> value) {
#ifdef __CUDA_ARCH__
  atomicMax(Native(word), value);
#else
  AtomicUpdate(word, [&](T held) { return Max(held, value); });
#endif
}

template <typename T>
MSHADOW_XINLINE void AtomicMin(T* word, Given<T> value) {
#ifdef __CUDA_ARCH__
  atomicMin(Native(word), value);
#else
  AtomicUpdate(word, [&](T held) { return Min(held, value); });
#endif
}

/// The lanes of a warp that came here together, or a CPU thread. Lanes that part in a loop of
/// atomics do not meet again by themselves, and their accesses then go out one by one.
class Callers {
 public:
#ifdef __CUDA_ARCH__
  MSHADOW_XINLINE Callers() : mask_(__activemask()) {}
  MSHADOW_XINLINE void Meet() const { __syncwarp(mask_); }
  MSHADOW_XINLINE bool All(bool holds) const { return __all_sync(mask_, holds) != 0; }

 private:
  unsigned mask_;
#else
  MSHADOW_XINLINE void Meet() const {}
  MSHADOW_XINLINE bool All(bool holds) const { return holds; }
#endif
};

/// Adds 1 for each thread that calls. A warp's callers make one addition, to the counter of any.
MSHADOW_XINLINE void Tally(uint64_t* counter) {
#ifdef __CUDA_ARCH__
  const unsigned callers = __activemask();
  if (callers >> threadIdx.x % 32 == 1) AtomicAdd(counter, __popc(callers));
#else
  AtomicAdd(counter, 1);
#endif
}

/// Tally() where a warp's callers may have counters that must not be confused.
MSHADOW_XINLINE void TallyApart(uint64_t* counter) {
#ifdef __CUDA_ARCH__
  const unsigned callers = __match_any_sync(__activemask(), reinterpret_cast<uintptr_t>(counter));
  if (callers >> threadIdx.x % 32 == 1) AtomicAdd(counter, __popc(callers));
#else
  AtomicAdd(counter, 1);
#endif
}

}  // namespace mshadow::detail
