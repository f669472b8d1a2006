/// \file
/// Integer and bit helpers that device code can call, which the standard ones are not.
#pragma once

#include <cstring>
#include <type_traits>

#include "config.h"

namespace mshadow::detail {

template <typename T>
MSHADOW_XINLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
MSHADOW_XINLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
MSHADOW_XINLINE void SwapItems(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

MSHADOW_XINLINE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

MSHADOW_XINLINE constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

/// The number of bits that can name every value up to and including `value`.
MSHADOW_XINLINE constexpr int BitWidth(uint64_t value) {
  int bits = 0;
  for (; value != 0; value >>= 1) ++bits;
  return bits;
}

/// The least k for which 2^k is at least `value`.
constexpr int CeilLog2(int64_t value) { return BitWidth(Max<int64_t>(value, 1) - 1); }

inline constexpr int kByteValues = 256;

/// A bit for each byte of `value` that is not 0.
template <typename Unsigned>
MSHADOW_XINLINE uint32_t NonzeroBytes(Unsigned value) {
  uint32_t bytes = 0;
  MSHADOW_UNROLL
  for (size_t byte = 0; byte < sizeof(value); ++byte)
    bytes |= static_cast<uint8_t>(value >> 8 * byte) != 0 ? 1U << byte : 0;
  return bytes;
}

/// The unsigned integer as wide as `T`.
template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) == 1, uint8_t,
                       std::conditional_t<sizeof(T) == 2, uint16_t,
                                          std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <typename To, typename From>
MSHADOW_XINLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// A bijection in which every input bit moves every output bit, so patterned keys spread evenly.
/// The shifts and multipliers are those of SplitMix64.
MSHADOW_XINLINE constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// Random bits that depend on `state` and `word` alone; chain it to draw on several words.
MSHADOW_XINLINE constexpr uint64_t Mix(uint64_t state, uint64_t word) {
  return Mix(Mix(state + 0x9e3779b97f4a7c15ULL) ^ word);
}

template <typename Word>
MSHADOW_XINLINE Word ReverseBytes(Word word) {
  if constexpr (sizeof(Word) == 8) {
    return Word{ReverseBytes(static_cast<uint32_t>(word))} << 32 |
           ReverseBytes(static_cast<uint32_t>(word >> 32));
  } else {
#ifdef __CUDA_ARCH__
    return __byte_perm(word, 0, 0x0123);
#else
    return __builtin_bswap32(word);
#endif
  }
}

/// The upper half of the product, which maps a hash `a` onto [0, b) with no division.
MSHADOW_XINLINE uint64_t MulHigh(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#endif
}

}  // namespace mshadow::detail
