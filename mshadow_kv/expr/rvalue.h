/// \file
/// The bases of expressions that can be assigned to.
#pragma once

#include "assign.h"
#include "transpose.h"

namespace mshadow {
namespace expr {

/// Gives `Container` its assignment operators, each of which is a MapExp(). The right side is an
/// expression or a number.
template <typename Container, typename DType>
class RValueExp : public Exp<Container, DType, type::kRValue> {
 public:
  /// The transpose of a matrix, or a vector as a column, as an expression.
  auto T() const {
    constexpr int kDim = detail::kDimOf<Container>;
    static_assert(kDim <= 2, "T() needs one or two axes");
    return detail::TransposeNode<detail::PlanType<Container>, kDim, detail::kDevMaskOf<Container>>(
        detail::PlanOf(this->self()), detail::ShapeOf(this->self()).FlatTo2D());
  }

  /// Writes every element; a `Container`'s `operator=` calls it.
  template <typename Source>
  Container& __assign(const Source& source) {  // NOLINT(bugprone-reserved-identifier)
    return Save<sv::saveto>(source);
  }
  /// Adds to every element.
  template <typename Source>
  Container& operator+=(const Source& source) {
    return Save<sv::plusto>(source);
  }
  /// Subtracts from every element.
  template <typename Source>
  Container& operator-=(const Source& source) {
    return Save<sv::minusto>(source);
  }
  /// Multiplies every element.
  template <typename Source>
  Container& operator*=(const Source& source) {
    return Save<sv::multo>(source);
  }
  /// Divides every element.
  template <typename Source>
  Container& operator/=(const Source& source) {
    return Save<sv::divto>(source);
  }

 private:
  template <typename Saver, typename E, typename EType, int kind>
  Container& Save(const Exp<E, EType, kind>& exp) {
    if constexpr (kind == type::kComplex) {
      ExpComplexEngine<Saver, Container, E, DType>::Eval(this->ptrself(), exp.self());
    } else {
      MapExp<Saver>(this->ptrself(), exp);
    }
    return *this->ptrself();
  }

  template <typename Saver, typename Number,
            std::enable_if_t<std::is_convertible_v<const Number&, DType>, int> = 0>
  Container& Save(const Number& number) {
    using Op = typename Saver::OPType;
    if constexpr (detail::kIsArithmetic<Op>) {
      detail::RequireResult<Op, DType, false>(number);
      if constexpr (!detail::AlwaysRepresents<Op, DType, Number>()) {
        if (!detail::StandsFor<DType>(number)) return Save<sv::saveto>(F<Op>(*this, number));
      }
    }
    return Save<Saver>(scalar(detail::Cast<DType>::Map(number)));
  }
};

}  // namespace expr

/// The base of an assignable expression `Container` of `dim` axes on `Device`.
template <typename Container, typename Device, int dim, typename DType>
struct TRValue : expr::RValueExp<Container, DType> {};

namespace detail {

template <typename Self, typename DType, int dim, int dev_mask>
struct AssignableNode : TRValue<Self, DeviceOf<dev_mask>, dim, DType>,
                        NodeBody<Self, DType, dim, dev_mask> {};

}  // namespace detail
}  // namespace mshadow
