/// \file
/// Real functions of packets that use SIMD on the CPU. A plain call to the C library would not,
/// unless the client built with `-ffast-math`. They are for x86-64.
#pragma once

#include <cmath>

#include "../core/number.h"
#include "packet.h"

/// \cond
namespace mshadow::detail {

#if !defined(__CUDA_ARCH__) && defined(__x86_64__)
#ifdef __AVX2__
#define MSHADOW_LIBMVEC_FLOATS "_ZGVdN8"
#define MSHADOW_LIBMVEC_DOUBLES "_ZGVdN4"
inline constexpr int kVectorBytes = 32;
#else
#define MSHADOW_LIBMVEC_FLOATS "_ZGVbN4"
#define MSHADOW_LIBMVEC_DOUBLES "_ZGVbN2"
inline constexpr int kVectorBytes = 16;
#endif

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

/// `Function::OfVectors` over packets. A short packet fills a vector too, so that an element's
/// result does not depend on its place in a row.
template <typename Function, typename T, int n, typename... Others>
MSHADOW_FORCE_INLINE Packet<T, n> MapVectors(const Packet<T, n>& first, const Others&... others) {
  using Vector = std::conditional_t<std::is_same_v<T, float>, Floats, Doubles>;
  constexpr int kItems = kVectorBytes / sizeof(T);
  const auto vector = [](const Packet<T, n>& packet, int begin) {
    Packet<T, kItems> items;
    for (int i = 0; i < kItems; ++i) items[i] = packet[(begin + i) % n];
    return BitCast<Vector>(items);
  };
  Packet<T, n> result;
  for (int begin = 0; begin < n; begin += kItems) {
    const Vector mapped = Function::OfVectors(vector(first, begin), vector(others, begin)...);
    memcpy(&result[begin], &mapped, Min(n, kItems) * sizeof(T));
  }
  return result;
}

// As assembly, since compilers disagree on the built-in, and <immintrin.h> is slow to parse.
#ifdef __AVX__
#define MSHADOW_SQRT "vsqrt"
#else
#define MSHADOW_SQRT "sqrt"
#endif
MSHADOW_FORCE_INLINE Floats SquareRoots(Floats x) {
  asm(MSHADOW_SQRT "ps %0, %0" : "+x"(x));
  return x;
}

MSHADOW_FORCE_INLINE Doubles SquareRoots(Doubles x) {
  asm(MSHADOW_SQRT "pd %0, %0" : "+x"(x));
  return x;
}
#undef MSHADOW_SQRT

/// The members by which a function is `result`, an expression in the vector `x`.
#define MSHADOW_OF_VECTORS(result)                         \
  static constexpr bool kHasVectors = true;                \
  template <typename Vector>                               \
  MSHADOW_FORCE_INLINE static Vector OfVectors(Vector x) { \
    return result;                                         \
  }
#else
template <typename Function, typename T, int n, typename... Others>
Packet<T, n> MapVectors(const Packet<T, n>& first, const Others&... others);

#define MSHADOW_OF_VECTORS(result)
#endif

// glibc's vector functions, which `-lm` links, are within 4 units in the last place.
#if defined(MSHADOW_LIBMVEC_FLOATS) && defined(__GLIBC__) && __GLIBC_MINOR__ >= 35
#define MSHADOW_LIBMVEC(symbol, Vector, ...) \
  __attribute__((const)) static Vector OfVectors(__VA_ARGS__) noexcept __asm__(symbol);
/// The members by which a function of one or two arguments is glibc's `name`.
#define MSHADOW_LIBMVEC_1(name)                                          \
  static constexpr bool kHasVectors = true;                              \
  MSHADOW_LIBMVEC(MSHADOW_LIBMVEC_FLOATS "v_" #name "f", Floats, Floats) \
  MSHADOW_LIBMVEC(MSHADOW_LIBMVEC_DOUBLES "v_" #name, Doubles, Doubles)
#define MSHADOW_LIBMVEC_2(name)                                                   \
  static constexpr bool kHasVectors = true;                                       \
  MSHADOW_LIBMVEC(MSHADOW_LIBMVEC_FLOATS "vv_" #name "f", Floats, Floats, Floats) \
  MSHADOW_LIBMVEC(MSHADOW_LIBMVEC_DOUBLES "vv_" #name, Doubles, Doubles, Doubles)
#else
#define MSHADOW_LIBMVEC_1(name)
#define MSHADOW_LIBMVEC_2(name)
#endif

}  // namespace mshadow::detail
/// \endcond
