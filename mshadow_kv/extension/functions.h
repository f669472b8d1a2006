/// \file
/// The functions of `<cmath>` and a few more, element by element, in namespace `kv`.
///
/// - Of reals: `exp`, `exp2`, `expm1`, `log`, `log2`, `log10`, `log1p`, `sqrt`, `rsqrt`, `cbrt`,
///   `sigmoid`, `sin`, `cos`, `tan`, `asin`, `acos`, `atan`, `sinh`, `cosh`, `tanh`, `asinh`,
///   `acosh`, `atanh`, `erf`, `erfc`, `lgamma`, `tgamma`, `floor`, `ceil`, `trunc`, `round`,
///   `rint`.
/// - Of two reals, either of which may be a number: `pow`, `atan2`, `hypot`, `fmod` and `copysign`.
///   So are `fmin` and `fmax`, which pass over a NaN.
/// - Of any type: `abs` or `fabs`, and `square`. So are `isnan`, `isinf` and `isfinite`, which give
///   1 or 0.
///
/// half and bfloat16 compute in float, and round to nearest.
#pragma once

#include "../core/exponential.h"
#include "../exec/vector_math.h"
#include "comparisons.h"

/// \cond
namespace mshadow {
namespace detail {
namespace functions {

/// A function has `Map` for float and double, and may also have `OfVectors`.
struct Function {
  static constexpr bool kHasVectors = false;
};

/// The function for results of type half, which need fewer digits and less range.
template <typename Function>
struct Coarse : Function {};

template <typename Function>
struct OfReals : MapsPackets, Widens {
  template <typename T, int n, typename... Others>
  MSHADOW_XINLINE static Packet<T, n> MapPackets(const Packet<T, n>& a, const Others&... others) {
    using Real = Accumulator<T>;
    if constexpr (Function::kHasVectors) {
      return CastPacket<T>(MapVectors<Function>(CastPacket<Real>(a), CastPacket<Real>(others)...));
    } else {
      using Op = std::conditional_t<std::is_same_v<T, half::half_t>, Coarse<Function>, Function>;
      return CastPacket<T>(Apply<Op, Real>()(CastPacket<Real>(a), CastPacket<Real>(others)...));
    }
  }
};

template <typename Function, typename... Arguments>
auto MapReals(const Arguments&... arguments) {
  constexpr bool kReal = kIsReal<decltype(FirstElement<Arguments...>())>;
  static_assert(kReal, "this function needs reals: convert with tcast");
  return expr::F<std::conditional_t<kReal, OfReals<Function>, Refused>>(arguments...);
}

/// `std::rint`, which without SSE4.1 is a call that no loop vectorises.
template <typename T>
MSHADOW_XINLINE T Nearest(T x) {
#ifndef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    constexpr float kWhole = 0x1p23F;  // Adding it leaves the nearest integer in the low bits.
    const int32_t size = BitCast<int32_t>(std::abs(x) + kWhole) - BitCast<int32_t>(kWhole);
    return Select(std::abs(x) < kWhole, std::copysign(static_cast<float>(size), x), x);
  }
#endif
  return std::rint(x);
}

template <typename T>
MSHADOW_XINLINE T Floor(T x) {
  const T nearest = Nearest(x);
  return Select(nearest > x, nearest - 1, nearest);
}

template <typename T>
MSHADOW_XINLINE T HalfAwayFromZero(T x) {
  const T whole = Floor(std::abs(x));
  return std::copysign(Select(std::abs(x) - whole >= T(0.5), whole + 1, whole), x);
}

template <typename T>
MSHADOW_XINLINE T InverseRoot(T x) {
#ifdef __CUDA_ARCH__
  return ::rsqrt(x);
#else
  return 1 / std::sqrt(x);
#endif
}

template <typename T>
MSHADOW_XINLINE T Magnitude(T x) {
  if constexpr (kIsReal<T>) {
    return BitCast<T>(static_cast<BitsOf<T>>(BitCast<BitsOf<T>>(x) & ~kSignBit<T>));
  } else {
    return Max<T>(x, std::is_signed_v<T> ? -x : 0);
  }
}

}  // namespace functions
}  // namespace detail

// The operators are in a namespace of their own, and have the functions' names.
#define MSHADOW_FUNCTION(name, parameters, result, ...) \
  namespace detail::functions::ops {                    \
  struct name : Function {                              \
    template <typename T>                               \
    MSHADOW_XINLINE static T Map parameters {           \
      return result;                                    \
    }                                                   \
    __VA_ARGS__                                         \
  };                                                    \
  }
#define MSHADOW_OF_ANY(name, result)                 \
  MSHADOW_FUNCTION(name, (T x), result, )            \
  namespace kv {                                     \
  template <typename E, typename DType, int kind>    \
  auto name(const expr::Exp<E, DType, kind>& x) {    \
    return expr::F<detail::functions::ops::name>(x); \
  }                                                  \
  }
#define MSHADOW_OF_REAL(name, result, ...)                               \
  MSHADOW_FUNCTION(name, (T x), result, __VA_ARGS__)                     \
  namespace kv {                                                         \
  template <typename E, typename DType, int kind>                        \
  auto name(const expr::Exp<E, DType, kind>& x) {                        \
    return detail::functions::MapReals<detail::functions::ops::name>(x); \
  }                                                                      \
  }
#define MSHADOW_OF_REALS(name, ...)                                         \
  MSHADOW_FUNCTION(name, (T x, T y), std::name(x, y), __VA_ARGS__)          \
  namespace kv {                                                            \
  template <typename A, typename B, detail::IfOperands<A, B> = 0>           \
  auto name(const A& x, const B& y) {                                       \
    return detail::functions::MapReals<detail::functions::ops::name>(x, y); \
  }                                                                         \
  }
#define MSHADOW_OF_LIBM(name) MSHADOW_OF_REAL(name, std::name(x), MSHADOW_LIBMVEC_1(name))

MSHADOW_OF_REAL(exp, kv::Exponential(x), MSHADOW_LIBMVEC_1(exp))
MSHADOW_OF_LIBM(exp2)
MSHADOW_OF_LIBM(expm1)
MSHADOW_OF_LIBM(log)
MSHADOW_OF_LIBM(log2)
MSHADOW_OF_LIBM(log10)
MSHADOW_OF_LIBM(log1p)
MSHADOW_OF_LIBM(cbrt)
MSHADOW_OF_LIBM(sin)
MSHADOW_OF_LIBM(cos)
MSHADOW_OF_LIBM(tan)
MSHADOW_OF_LIBM(asin)
MSHADOW_OF_LIBM(acos)
MSHADOW_OF_LIBM(atan)
MSHADOW_OF_LIBM(sinh)
MSHADOW_OF_LIBM(cosh)
MSHADOW_OF_LIBM(tanh)
MSHADOW_OF_LIBM(asinh)
MSHADOW_OF_LIBM(acosh)
MSHADOW_OF_LIBM(atanh)
MSHADOW_OF_LIBM(erf)
MSHADOW_OF_LIBM(erfc)
MSHADOW_OF_REAL(lgamma, std::lgamma(x), )
MSHADOW_OF_REAL(tgamma, std::tgamma(x), )
MSHADOW_OF_REAL(sqrt, std::sqrt(x), MSHADOW_OF_VECTORS(SquareRoots(x)))
MSHADOW_OF_REAL(rsqrt, InverseRoot(x), MSHADOW_OF_VECTORS(1 / SquareRoots(x)))
MSHADOW_OF_REAL(sigmoid, 1 / (1 + kv::Exponential(-x)), )
MSHADOW_OF_REAL(rint, Nearest(x), )
MSHADOW_OF_REAL(floor, Floor(x), )
MSHADOW_OF_REAL(ceil, -Floor(-x), )
MSHADOW_OF_REAL(trunc, std::copysign(Floor(std::abs(x)), x), )
MSHADOW_OF_REAL(round, HalfAwayFromZero(x), )
MSHADOW_OF_REALS(pow, MSHADOW_LIBMVEC_2(pow))
MSHADOW_OF_REALS(atan2, MSHADOW_LIBMVEC_2(atan2))
MSHADOW_OF_REALS(hypot, MSHADOW_LIBMVEC_2(hypot))
MSHADOW_OF_REALS(fmod, )
MSHADOW_OF_REALS(copysign, )
MSHADOW_OF_REALS(fmin, )
MSHADOW_OF_REALS(fmax, )
MSHADOW_OF_ANY(fabs, Magnitude(x))
MSHADOW_OF_ANY(abs, Magnitude(x))
MSHADOW_OF_ANY(square, x* x)
MSHADOW_OF_ANY(isnan, Select(IsNan(x), T(1), T(0)))
MSHADOW_OF_ANY(isinf, Select(IsInf(x), T(1), T(0)))
MSHADOW_OF_ANY(isfinite, Select(IsNan(x), T(0), Select(IsInf(x), T(0), T(1))))

#ifdef __CUDA_ARCH__
/// A quarter of the instructions, which bound a loop over halves.
template <>
struct detail::functions::Coarse<detail::functions::ops::exp> {
  __device__ static float Map(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 0x1.715476p0F));
    return x;
  }
};
#endif

#undef MSHADOW_OF_LIBM
#undef MSHADOW_OF_REALS
#undef MSHADOW_OF_REAL
#undef MSHADOW_OF_ANY
#undef MSHADOW_FUNCTION

}  // namespace mshadow
/// \endcond
