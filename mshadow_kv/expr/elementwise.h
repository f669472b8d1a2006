/// \file
/// Element-wise expressions: arithmetic, `F<Op>` and `tcast`.
///
/// Operands have one element type, shape and device; nothing is broadcast except scalars. Shapes
/// that differ throw Error when the expression is made.
///
/// In arithmetic a plain number keeps its value: beside half and bfloat16 it is a float, and where
/// the element type cannot hold it the operation runs in double. The result has the element type,
/// so `ints * 0.5` truncates each product. Integers over 0 throw Error.
#pragma once

#include "with_number.h"

namespace mshadow {
namespace detail {

/// Admits a plain number beside an expression. Complex expressions have operators of their own.
template <typename Number, int kind>
using IfNumber = std::enable_if_t<kIsNumber<Number> && kind != expr::type::kComplex, int>;

template <typename DType, typename... Others>
constexpr bool CheckSameType() {
  constexpr bool kSame = (std::is_same_v<DType, Others> && ...);
  static_assert(kSame, "the element types differ: convert with tcast");
  return kSame;
}

/// Takes the place of an operator that was refused, so that it adds no errors of its own.
struct Refused {
  template <typename DType, typename... Others>
  MSHADOW_XINLINE static DType Map(DType first, Others... /*others*/) {
    return first;
  }
};

template <typename Op, typename... DTypes>
using OnSameTypes = std::conditional_t<CheckSameType<DTypes...>(), Op, Refused>;

}  // namespace detail

namespace expr {

/// `Op::Map(a)` for each element.
template <typename Op, typename A, typename DType, int ka>
auto F(const Exp<A, DType, ka>& a) {
  return detail::MakeMap<Op, DType, ka>(a.self());
}

/// `Op::Map(a, b)` for each element.
template <typename Op, typename A, typename B, typename DType, typename BType, int ka, int kb>
auto F(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {
  return detail::MakeMap<detail::OnSameTypes<Op, DType, BType>, DType, ka | kb>(a.self(), b.self());
}

/// `Op::Map(a, number)` for each element.
/// \throws Error if `Op` is a client's, and the element type cannot hold the number.
template <typename Op, typename A, typename DType, int ka, typename Number,
          detail::IfNumber<Number, ka> = 0>
auto F(const Exp<A, DType, ka>& a, Number number) {
  return detail::MapWithNumber<Op, false>(a, number);
}

/// `Op::Map(number, b)` for each element.
/// \throws Error if `Op` is a client's, and the element type cannot hold the number.
template <typename Op, typename B, typename DType, int kb, typename Number,
          detail::IfNumber<Number, kb> = 0>
auto F(Number number, const Exp<B, DType, kb>& b) {
  return detail::MapWithNumber<Op, true>(b, number);
}

/// `Op::Map(a, b, c)` for each element.
template <typename Op, typename A, typename B, typename C, typename DType, typename BType,
          typename CType, int ka, int kb, int kc>
auto F(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b, const Exp<C, CType, kc>& c) {
  return detail::MakeMap<detail::OnSameTypes<Op, DType, BType, CType>, DType, ka | kb | kc>(
      a.self(), b.self(), c.self());
}

/// Each element converted to `DType`, as `static_cast` does.
template <typename DType, typename A, typename From, int ka>
auto tcast(const Exp<A, From, ka>& a) {
  return detail::MakeMap<detail::Cast<DType>, DType, ka>(a.self());
}

/// \cond
#define MSHADOW_ELEMENTWISE_OPERATOR(symbol, Op)                                                   \
  template <typename A, typename B, typename DType, typename BType, int ka, int kb>                \
  auto operator symbol(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {                   \
    return F<Op>(a, b);                                                                            \
  }                                                                                                \
  template <typename A, typename DType, int ka, typename Number, detail::IfNumber<Number, ka> = 0> \
  auto operator symbol(const Exp<A, DType, ka>& a, Number number) {                                \
    return F<Op>(a, number);                                                                       \
  }                                                                                                \
  template <typename B, typename DType, int kb, typename Number, detail::IfNumber<Number, kb> = 0> \
  auto operator symbol(Number number, const Exp<B, DType, kb>& b) {                                \
    return F<Op>(number, b);                                                                       \
  }
MSHADOW_ELEMENTWISE_OPERATOR(+, op::plus)
MSHADOW_ELEMENTWISE_OPERATOR(-, op::minus)
MSHADOW_ELEMENTWISE_OPERATOR(*, op::mul)
MSHADOW_ELEMENTWISE_OPERATOR(/, op::div)
#undef MSHADOW_ELEMENTWISE_OPERATOR
/// \endcond

}  // namespace expr
}  // namespace mshadow
