/// \file
/// The ways in which many elements fold into one.
#pragma once

#include "../core/limits.h"

/// Reducers. Their functions accept volatile references too.
namespace mshadow::red {

/// The functions of `Reducer`, which follow from its `Identity<T>()` and `Combine(a, b)`. The forms
/// with a residual keep it for a compensated sum, and ignore it otherwise.
template <typename Reducer>
struct ReducerBase {
  /// Sets `dst` to the result for no elements.
  template <typename Dst>
  MSHADOW_XINLINE static void SetInitValue(Dst& dst) {
    dst = Reducer::template Identity<std::remove_cv_t<Dst>>();
  }
  /// Also zeroes the residual.
  template <typename Dst, typename Residual>
  MSHADOW_XINLINE static void SetInitValue(Dst& dst, Residual& residual) {
    SetInitValue(dst);
    residual = std::remove_cv_t<Residual>(0);
  }

  /// Folds `src` into `dst`.
  template <typename Dst>
  MSHADOW_XINLINE static void Reduce(Dst& dst, std::remove_cv_t<Dst> src) {
    dst = Reducer::template Combine<std::remove_cv_t<Dst>>(dst, src);
  }
  /// Folds `src` into `dst` and its residual.
  template <typename Dst, typename Residual>
  MSHADOW_XINLINE static void Reduce(Dst& dst, std::remove_cv_t<Dst> src, Residual& residual) {
    using DType = std::remove_cv_t<Dst>;
    if constexpr (Reducer::kSums) {
      const DType before = dst, term = src - static_cast<DType>(residual), after = before + term;
      residual = detail::IsInf(after) ? DType(0) : DType((after - before) - term);
      dst = after;
    } else {
      Reduce(dst, src);
    }
  }

  /// Folds the partial result `src` into `dst`.
  template <typename Dst>
  MSHADOW_XINLINE static void Merge(Dst& dst, std::remove_cv_t<Dst> src) {
    Reduce(dst, src);
  }
  /// Folds one partial result and its residual into another.
  template <typename Dst, typename Residual>
  MSHADOW_XINLINE static void Merge(Dst& dst, Residual& dst_residual, std::remove_cv_t<Dst> src,
                                    std::remove_cv_t<Dst> src_residual) {
    using DType = std::remove_cv_t<Dst>;
    if constexpr (Reducer::kSums) {
      // Knuth's exact sum of two, as either may be the larger.
      const DType a = dst, rounded = a + src, share = rounded - a;
      const DType lost = (a - (rounded - share)) + (src - share);
      dst = rounded;
      dst_residual = detail::IsInf(rounded)
                         ? DType(0)
                         : DType(static_cast<DType>(dst_residual) + src_residual - lost);
      Reduce(dst, DType(0), dst_residual);
    } else {
      Reduce(dst, src);
    }
  }

  /// Does nothing: `dst` is the result already.
  template <typename... States>
  MSHADOW_XINLINE static void Finalize(States&... /*dst_and_residual*/) {}

  /// The derivative of the result with respect to an element: 1 in a sum, and for an extreme 1
  /// where the two are equal, else 0.
  template <typename DType>
  MSHADOW_XINLINE static DType PartialGrad(DType result, DType element) {
    return DType(Reducer::kSums || result == element ? 1 : 0);
  }
};

/// The sum; 0 for no elements. With a residual it is Kahan's.
struct sum : ReducerBase<sum> {
  /// \cond
  static constexpr bool kSums = true;

  template <typename DType>
  MSHADOW_XINLINE static DType Identity() {
    return DType(0);
  }
  template <typename DType>
  MSHADOW_XINLINE static DType Combine(DType a, DType b) {
    return a + b;
  }
  /// \endcond
};

/// The greatest element, or NaN if there is one; minus infinity for no elements.
struct maximum : ReducerBase<maximum> {
  /// \cond
  static constexpr bool kSums = false;

  template <typename DType>
  MSHADOW_XINLINE static DType Identity() {
    return limits::NegInfValue<DType>();
  }
  template <typename DType>
  MSHADOW_XINLINE static DType Combine(DType a, DType b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<DType, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return ((b > a) | detail::IsNan(b)) ? b : a;
  }
  /// \endcond
};

/// The least element, or NaN if there is one; infinity for no elements.
struct minimum : ReducerBase<minimum> {
  /// \cond
  static constexpr bool kSums = false;

  template <typename DType>
  MSHADOW_XINLINE static DType Identity() {
    return limits::PosInfValue<DType>();
  }
  template <typename DType>
  MSHADOW_XINLINE static DType Combine(DType a, DType b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<DType, float>) {
      asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return ((b < a) | detail::IsNan(b)) ? b : a;
  }
  /// \endcond
};

}  // namespace mshadow::red
