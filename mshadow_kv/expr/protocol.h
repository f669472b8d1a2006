/// \file
/// The extension protocol: what a client specialises to add an expression of its own.
#pragma once

#include "../core/shape.h"
#include "../core/stream.h"

namespace mshadow {
namespace detail {

/// The base of the library's own nodes, which are values and serve as their own plans.
struct NodeTag {};

template <typename E>
inline constexpr bool kIsNode = std::is_base_of_v<NodeTag, E>;

/// The device mask of an expression that reads no tensor.
inline constexpr int kAnyDevice = 0xffff;

namespace operators {

/// A base of Exp, on which the operators that mshadow lacked are defined. A client's own operator
/// on Exp is then the better match.
template <typename SubType, typename DType, int kind>
struct AnyExp {};

}  // namespace operators

struct NoInfo {
  static constexpr int kDim = -1;
  static constexpr int kDevMask = 0;
};

}  // namespace detail

namespace expr {

/// The kinds of expression. That of a compound one is the OR of its parts'.
namespace type {
inline constexpr int kRValue = 0;   ///< Data that can be assigned to.
inline constexpr int kMapper = 1;   ///< Reads its operands at the position being computed.
inline constexpr int kChainer = 3;  ///< Reads its operands anywhere.
inline constexpr int kComplex = 7;  ///< Can only be a whole right side; see ExpComplexEngine.
}  // namespace type

/// The base of every expression `SubType`, whose elements are `DType`.
template <typename SubType, typename DType, int kind>
struct Exp : detail::operators::AnyExp<SubType, DType, kind> {
  /// This expression as its own type.
  MSHADOW_XINLINE const SubType& self() const { return *static_cast<const SubType*>(this); }
  /// This expression as its own type.
  MSHADOW_XINLINE SubType* ptrself() { return static_cast<SubType*>(this); }
};

/// What computes an expression's elements; it is copied to the device. A specialisation has
/// `DType Eval(index_t y, index_t x) const`, where `x` indexes the last axis and `y` the flattened
/// leading axes, and, if it can be assigned to, `DType& REval(y, x)`.
template <typename E, typename DType>
class Plan : public E {
  static_assert(detail::kIsNode<E>, "this expression has no Plan: specialise expr::Plan for it");

 public:
  /// The plan of one of the library's own expressions.
  explicit Plan(const E& e) : E(e) {}
};

/// The rank and devices of an expression.
template <typename E>
struct ExpInfo {
  /// \cond
  using Known = std::conditional_t<detail::kIsNode<E>, E, detail::NoInfo>;
  /// \endcond
  static constexpr int kDim = Known::kDim;          ///< 0 for a scalar, -1 if invalid.
  static constexpr int kDevMask = Known::kDevMask;  ///< The OR of the devices it can run on.
};

/// Finds the shape of an expression of rank `dim`.
template <int dim, typename E>
struct ShapeCheck {
  /// The shape; zeros for a scalar.
  static Shape<dim> Check([[maybe_unused]] const E& e) {
    if constexpr (ExpInfo<E>::kDim == 0) {
      return {};
    } else {
      return e.shape_;
    }
  }
};

/// Finds the stream of an expression that can be assigned to.
template <typename Device, typename E>
struct StreamInfo {
  /// The stream, or null for the default one.
  static Stream<Device>* Get([[maybe_unused]] const E& e) {
    if constexpr (detail::kIsNode<E>) {
      return e.stream();
    } else {
      return nullptr;
    }
  }
};

/// Assigns an expression of kind `type::kComplex`.
template <typename Saver, typename Dst, typename E, typename DType>
struct ExpComplexEngine {
  /// Computes `e` into `dst`.
  static void Eval(Dst* dst, const E& e) { e.template AssignTo<Saver>(dst); }
};

/// A compile-time check, for clients' expressions.
template <bool holds>
struct TypeCheckPass {
  /// Compiles only if `holds`.
  static void Error_Expression_Does_Not_Meet_Dimension_Req() {
    static_assert(holds, "the expression has the wrong number of axes");
  }
};

/// The short way to add an expression: derive `SubType` from this, set `shape_`, and give
/// `Plan<SubType, DType>` a constructor from `const SubType&`. It runs on the devices of `SrcExp`.
template <typename SubType, typename SrcExp, int dim, typename DType>
struct MakeTensorExp : Exp<MakeTensorExp<SubType, SrcExp, dim, DType>, DType, type::kChainer> {
  Shape<dim> shape_;  ///< The expression's shape.

  /// This expression as its own type.
  const SubType& real_self() const { return *static_cast<const SubType*>(this); }
};

/// \cond
template <typename SubType, typename SrcExp, int dim, typename DType>
class Plan<MakeTensorExp<SubType, SrcExp, dim, DType>, DType> {
 public:
  Plan(const Plan<SubType, DType>& plan) : plan_(plan) {}
  MSHADOW_XINLINE DType Eval(index_t y, index_t x) const { return plan_.Eval(y, x); }

 private:
  Plan<SubType, DType> plan_;
};

template <typename SubType, typename SrcExp, int dim, typename DType>
struct ExpInfo<MakeTensorExp<SubType, SrcExp, dim, DType>> {
  static constexpr int kDim = ExpInfo<SrcExp>::kDim >= 0 ? dim : -1;
  static constexpr int kDevMask = ExpInfo<SrcExp>::kDevMask;
};

template <typename SubType, typename SrcExp, int dim, typename DType>
Plan<SubType, DType> MakePlan(const MakeTensorExp<SubType, SrcExp, dim, DType>& e) {
  return Plan<SubType, DType>(e.real_self());
}
/// \endcond

/// Something that initialises a `Plan<E, DType>`. Clients may overload it for their own types.
template <typename E, typename DType, int kind>
Plan<E, DType> MakePlan(const Exp<E, DType, kind>& e) {
  return Plan<E, DType>(e.self());
}

}  // namespace expr
}  // namespace mshadow
