/// \file
/// Complex numbers, whose real and imaginary parts alternate along the last axis. In a name, `c`
/// stands for such an operand, and `r` for a real one of half the width. A complex operand of odd
/// width, or operands that hold different counts of numbers, throw Error.
#pragma once

#include "../expr/formula.h"

namespace mshadow {
namespace detail {

/// The elements that one number takes.
inline constexpr int kRealWidth = 1, kComplexWidth = 2;

template <typename T>
struct Complex {
  T re, im;
};

template <int width, typename Plan>
MSHADOW_XINLINE auto NumberAt(const Plan& plan, int64_t y, int64_t i) {
  if constexpr (width == kRealWidth) {
    return Widened(plan, y, i);
  } else {
    return Complex<Accumulator<ElementOf<Plan>>>{Widened(plan, y, 2 * i),
                                                 Widened(plan, y, 2 * i + 1)};
  }
}

/// Applies `Op` to numbers of `widths`, and gives one of `width`.
template <typename Op, int width, int... widths>
struct OnNumbers {
  template <typename... Plans>
  MSHADOW_XINLINE auto operator()(int64_t y, int64_t x, const Plans&... plans) const {
    const auto result = Op::Map(NumberAt<widths>(plans, y, x / width)...);
    if constexpr (width == kRealWidth) {
      return result;
    } else {
      return x % 2 == 0 ? result.re : result.im;
    }
  }
};

template <typename Op, int width, int... widths, typename... Es, typename... DTypes, int... kinds>
auto MakeComplex(const char* call, const expr::Exp<Es, DTypes, kinds>&... operands) {
  constexpr int kDim = (kDimOf<Es> | ...);
  static_assert(((kDimOf<Es> == kDim) && ...), "the operands have different numbers of axes");
  CheckSameType<DTypes...>();
  const auto resized = [&](Shape<kDim> shape, int given) {
    Require(shape[kDim - 1] % given == 0, call, "complex numbers cannot fill shape ", shape);
    shape[kDim - 1] = Extent(call, __int128_t{shape[kDim - 1]} / given * width);
    return shape;
  };
  const Shape<kDim> given[] = {ShapeOf(operands.self())...},
                    shapes[] = {resized(ShapeOf(operands.self()), widths)...};
  constexpr int kLast = sizeof...(Es) - 1;
  Require(shapes[0] == shapes[kLast], call, "shapes ", given[0], " and ", given[kLast],
          " do not fit");
  return MakeFormula<std::common_type_t<DTypes...>>(OnNumbers<Op, width, widths...>(), shapes[0],
                                                    operands.self()...);
}

struct Conjugate {
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(Complex<T> a) {
    return {a.re, T(-a.im)};
  }
};

struct Exchange {
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(Complex<T> a) {
    return {a.im, a.re};
  }
};

struct FromReal {
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(T a) {
    return {a, T(0)};
  }
};

struct RealPart {
  template <typename T>
  MSHADOW_XINLINE static T Map(Complex<T> a) {
    return a.re;
  }
};

struct SumOfParts {
  template <typename T>
  MSHADOW_XINLINE static T Map(Complex<T> a) {
    return a.re + a.im;
  }
};

struct Norm {
  template <typename T>
  MSHADOW_XINLINE static T Map(Complex<T> a) {
    return a.re * a.re + a.im * a.im;
  }
};

struct ComplexProduct {
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(Complex<T> a, Complex<T> b) {
    return {T(a.re * b.re - a.im * b.im), T(a.re * b.im + a.im * b.re)};
  }
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(Complex<T> a, T b) {
    return {T(a.re * b), T(a.im * b)};
  }
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(T a, Complex<T> b) {
    return Map(b, a);
  }
};

struct ComplexQuotient {
  template <typename T>
  MSHADOW_XINLINE static Complex<T> Map(Complex<T> a, T b) {
    return {T(a.re / b), T(a.im / b)};
  }
  template <typename A, typename T>
  MSHADOW_XINLINE static Complex<T> Map(A a, Complex<T> b) {
    return Map(ComplexProduct::Map(a, Conjugate::Map(b)), Norm::Map(b));
  }
};

}  // namespace detail

namespace expr {

/// `a * b`, for two complex operands.
template <typename A, typename B>
auto complex_mul_cc(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexProduct, detail::kComplexWidth, detail::kComplexWidth,
                             detail::kComplexWidth>("complex_mul_cc", a, b);
}

/// `a * b`, for a complex `a` and a real `b`.
template <typename A, typename B>
auto complex_mul_cr(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexProduct, detail::kComplexWidth, detail::kComplexWidth,
                             detail::kRealWidth>("complex_mul_cr", a, b);
}

/// `a * b`, for a real `a` and a complex `b`.
template <typename A, typename B>
auto complex_mul_rc(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexProduct, detail::kComplexWidth, detail::kRealWidth,
                             detail::kComplexWidth>("complex_mul_rc", a, b);
}

/// `a / b`, for two complex operands.
template <typename A, typename B>
auto complex_div_cc(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexQuotient, detail::kComplexWidth, detail::kComplexWidth,
                             detail::kComplexWidth>("complex_div_cc", a, b);
}

/// `a / b`, for a complex `a` and a real `b`.
template <typename A, typename B>
auto complex_div_cr(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexQuotient, detail::kComplexWidth, detail::kComplexWidth,
                             detail::kRealWidth>("complex_div_cr", a, b);
}

/// `a / b`, for a real `a` and a complex `b`.
template <typename A, typename B>
auto complex_div_rc(const A& a, const B& b) {
  return detail::MakeComplex<detail::ComplexQuotient, detail::kComplexWidth, detail::kRealWidth,
                             detail::kComplexWidth>("complex_div_rc", a, b);
}

/// The conjugates.
template <typename E, typename DType, int kind>
auto conj(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::Conjugate, detail::kComplexWidth, detail::kComplexWidth>(
      "conj", a);
}

/// Each number with its two parts exchanged.
template <typename E, typename DType, int kind>
auto complex_exchange(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::Exchange, detail::kComplexWidth, detail::kComplexWidth>(
      "complex_exchange", a);
}

/// Real numbers as complex ones, which doubles the width.
template <typename E, typename DType, int kind>
auto complex_pad_imag(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::FromReal, detail::kComplexWidth, detail::kRealWidth>(
      "complex_pad_imag", a);
}

/// The real parts, which halves the width.
template <typename E, typename DType, int kind>
auto complex_toreal(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::RealPart, detail::kRealWidth, detail::kComplexWidth>(
      "complex_toreal", a);
}

/// The squares of the magnitudes, which halves the width.
template <typename E, typename DType, int kind>
auto complex_abs_square(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::Norm, detail::kRealWidth, detail::kComplexWidth>(
      "complex_abs_square", a);
}

/// The sum of each number's two parts, which halves the width.
template <typename E, typename DType, int kind>
auto complex_sum_real_imag(const Exp<E, DType, kind>& a) {
  return detail::MakeComplex<detail::SumOfParts, detail::kRealWidth, detail::kComplexWidth>(
      "complex_sum_real_imag", a);
}

}  // namespace expr
}  // namespace mshadow
