/// \file
/// Comparisons and choices, element by element.
///
/// A comparison gives 1 or 0 in its operands' element type, so it can be summed or multiplied. An
/// operand may be a plain number, which keeps its value. Shapes that differ throw Error.
#pragma once

#include "../expr/elementwise.h"
#include "../expr/reducer.h"

namespace mshadow {
namespace detail {

/// `first ? a : b`, by masks, as a choice between reals would keep a CPU loop from using SIMD.
template <typename T>
MSHADOW_XINLINE T Select(bool first, T a, T b) {
#ifndef __CUDA_ARCH__
  if constexpr (kIsReal<T> && sizeof(T) <= 8) {
    using Bits = BitsOf<T>;
    const Bits other = BitCast<Bits>(b), change = BitCast<Bits>(a) ^ other;
    return BitCast<T>(static_cast<Bits>(other ^ (change & -static_cast<Bits>(first))));
  }
#endif
  return first ? a : b;
}

template <typename Reducer>
struct Extreme : Widens {
  template <typename T>
  MSHADOW_XINLINE static T Map(T a, T b) {
    return Select((std::is_same_v<Reducer, red::maximum> ? b > a : b < a) | IsNan(b), b, a);
  }
};

struct Where {
  template <typename Condition, typename T>
  MSHADOW_XINLINE static T Map(Condition condition, T a, T b) {
    return Select(static_cast<Accumulator<Condition>>(condition) != 0, a, b);
  }
};

struct Negate {
  template <typename T>
  MSHADOW_XINLINE static T Map(T a) {
    return -a;
  }
};

template <typename E, typename DType, int kind>
DType ElementIn(const expr::Exp<E, DType, kind>& e);

template <typename T, typename = void>
inline constexpr bool kIsExpression = false;
template <typename T>
inline constexpr bool kIsExpression<T, std::void_t<decltype(ElementIn(std::declval<T>()))>> = true;

/// Admits two expressions, or one and a number.
template <typename A, typename B>
using IfOperands = std::enable_if_t<
    kIsExpression<A> ? kIsExpression<B> || kIsNumber<B> : kIsNumber<A> && kIsExpression<B>, int>;

/// The first expression's element type.
template <typename First, typename... Others>
auto FirstElement() {
  if constexpr (kIsNumber<First>) {
    return FirstElement<Others...>();
  } else {
    return decltype(ElementIn(std::declval<const First&>()))();
  }
}

/// A branch of where(): an expression of `DType`, or a number, which reals round.
template <typename DType, typename T>
decltype(auto) AsBranch(const T& branch) {
  if constexpr (!kIsNumber<T>) {
    if constexpr (CheckSameType<DType, decltype(ElementIn(branch))>()) {
      return branch.self();
    } else {
      return expr::scalar(DType());  // So that no other error follows.
    }
  } else if constexpr (kIsReal<DType>) {
    return expr::scalar(Round<DType>::Map(branch));
  } else {
    return AsElement<DType>(branch);
  }
}

/// \cond
#define MSHADOW_PREDICATE(Name, symbol, holds)                                             \
  struct Name : Widens {                                                                   \
    template <typename T>                                                                  \
    MSHADOW_XINLINE static T Map(T first, T second) {                                      \
      const Accumulator<T> a = first, b = second;                                          \
      return Select(holds, T(1), T(0));                                                    \
    }                                                                                      \
  };                                                                                       \
  namespace operators {                                                                    \
  template <typename A, typename B, typename DType, typename BType, int ka, int kb>        \
  auto operator symbol(const AnyExp<A, DType, ka>& a, const AnyExp<B, BType, kb>& b) {     \
    return expr::F<Name>(AsExp(a), AsExp(b));                                              \
  }                                                                                        \
  template <typename A, typename DType, int ka, typename Number, IfNumber<Number, ka> = 0> \
  auto operator symbol(const AnyExp<A, DType, ka>& a, Number number) {                     \
    return expr::F<Name>(AsExp(a), number);                                                \
  }                                                                                        \
  template <typename B, typename DType, int kb, typename Number, IfNumber<Number, kb> = 0> \
  auto operator symbol(Number number, const AnyExp<B, DType, kb>& b) {                     \
    return expr::F<Name>(number, AsExp(b));                                                \
  }                                                                                        \
  }

template <typename E, typename DType, int kind>
const auto& AsExp(const operators::AnyExp<E, DType, kind>& e) {
  return static_cast<const expr::Exp<E, DType, kind>&>(e);
}

MSHADOW_PREDICATE(Less, <, a < b)
MSHADOW_PREDICATE(LessOrEqual, <=, a <= b)
MSHADOW_PREDICATE(Greater, >, a > b)
MSHADOW_PREDICATE(GreaterOrEqual, >=, a >= b)
MSHADOW_PREDICATE(Equal, ==, a == b)
MSHADOW_PREDICATE(Unequal, !=, a != b)
MSHADOW_PREDICATE(Both, &&, (a != 0) & (b != 0))
MSHADOW_PREDICATE(Either, ||, (a != 0) | (b != 0))
#undef MSHADOW_PREDICATE

namespace operators {

template <typename A, typename DType, int kind>
auto operator!(const AnyExp<A, DType, kind>& a) {
  return expr::F<Equal>(AsExp(a), DType(0));
}

template <typename A, typename DType, int kind>
auto operator-(const AnyExp<A, DType, kind>& a) {
  return expr::F<Negate>(AsExp(a));
}

}  // namespace operators
/// \endcond
}  // namespace detail

namespace kv {

/// The greater of two expressions, or of one and a number; NaN if either is.
template <typename A, typename B, detail::IfOperands<A, B> = 0>
auto maximum(const A& a, const B& b) {
  return expr::F<detail::Extreme<red::maximum>>(a, b);
}

/// The lesser of two expressions, or of one and a number; NaN if either is.
template <typename A, typename B, detail::IfOperands<A, B> = 0>
auto minimum(const A& a, const B& b) {
  return expr::F<detail::Extreme<red::minimum>>(a, b);
}

/// `minimum(maximum(x, low), high)`. The bounds are expressions or numbers.
template <typename E, typename DType, int kind, typename Low, typename High>
auto clamp(const expr::Exp<E, DType, kind>& x, const Low& low, const High& high) {
  return kv::minimum(kv::maximum(x, low), high);
}

/// `a` where `condition` is not 0, and else `b`. The condition may have any element type. A branch
/// may be a number, and if both are, the result has the condition's type. Both are computed, but
/// nothing of the other reaches the result, not even a NaN.
/// \throws Error if an integer type cannot hold such a number.
template <typename C, typename CType, int kind, typename A, typename B>
auto where(const expr::Exp<C, CType, kind>& condition, const A& a, const B& b) {
  using DType = decltype(detail::FirstElement<A, B, expr::Exp<C, CType, kind>>());
  return detail::MakeMap<detail::Where, DType, expr::type::kChainer>(
      condition.self(), detail::AsBranch<DType>(a), detail::AsBranch<DType>(b));
}

}  // namespace kv
}  // namespace mshadow
