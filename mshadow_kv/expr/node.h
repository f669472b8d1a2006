/// \file
/// What the library's own expressions are made of.
///
/// Inside the library a *plan* has `Eval(y, x)`, its packet form `Load<n>(y, x)`, and
/// `Bind(binder)`; one that can be assigned to also has `Store<Saver>(y, x, packet)`. A *node* is
/// an expression that is its own plan. It checks its operands' shapes when it is made and keeps
/// their plans by value, so it outlives the statement that made it.
#pragma once

#include "matrix.h"
#include "protocol.h"

namespace mshadow {

template <typename Device, int dim, typename DType = default_real_t>
struct Tensor;

namespace detail {

template <typename E>
inline constexpr int kDimOf = expr::ExpInfo<E>::kDim;

template <typename E>
inline constexpr int kDevMaskOf = expr::ExpInfo<E>::kDevMask;

/// The device of an expression with this mask; `cpu` if either will do.
template <int dev_mask>
using DeviceOf = std::conditional_t<dev_mask == gpu::kDevMask, gpu, cpu>;

template <typename Plan>
using ElementOf = decltype(std::declval<const Plan&>().Eval(0, 0));

template <typename Plan>
inline constexpr bool kIsMatrix = std::is_same_v<Plan, Matrix<ElementOf<Plan>>>;

/// The packet form of a plan that computes elements singly.
template <int n, typename Plan>
MSHADOW_XINLINE auto LoadEach(const Plan& plan, int64_t y, int64_t x) {
  Packet<ElementOf<Plan>, n> packet;
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) packet[i] = plan.Eval(y, x + i);
  return packet;
}

/// A node's rank, devices and shape. It defines `Eval` or `Load`, and gets the other from here.
template <typename Self, typename DType, int dim, int dev_mask>
struct NodeBody : NodeTag {
  static_assert(dim >= 0, "an operand is not a valid expression");
  static_assert(dev_mask != 0, "the operands of an expression are on different devices");
  static constexpr int kDim = dim;
  static constexpr int kDevMask = dev_mask;

  Shape<Max(dim, 1)> shape_{};

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    return static_cast<const Self&>(*this).template Load<1>(y, x)[0];
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return LoadEach<n>(static_cast<const Self&>(*this), y, x);
  }

  static Stream<DeviceOf<dev_mask>>* stream() { return nullptr; }
};

template <typename Self, typename DType, int dim, int dev_mask, int kind = expr::type::kChainer>
struct Node : expr::Exp<Self, DType, kind>, NodeBody<Self, DType, dim, dev_mask> {};

/// A client's plan, which is taken not to read what the loop writes.
template <typename E, typename DType>
struct ClientPlan {
  mutable expr::Plan<E, DType> plan;  // Clients' REval is not const.

  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const {
    return plan.Eval(static_cast<index_t>(y), static_cast<index_t>(x));
  }

  MSHADOW_XINLINE DType& REval(int64_t y, int64_t x) const {
    return plan.REval(static_cast<index_t>(y), static_cast<index_t>(x));
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return LoadEach<n>(*this, y, x);
  }

  template <typename Saver, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) Saver::Save(REval(y, x + i), packet[i]);
  }

  template <typename Device>
  Access Bind(Binder<Device>& /*binder*/) const {
    return Access().Gathered();
  }
};

template <typename Device, int dim, typename DType>
Matrix<DType> PlanOf(const Tensor<Device, dim, DType>& tensor) {
  const Shape<2> flat = tensor.shape_.FlatTo2D();
  return {tensor.dptr_, flat[0], flat[1], dim == 1 ? flat[1] : tensor.stride_};
}

template <typename E, typename DType, int kind>
auto PlanOf(const expr::Exp<E, DType, kind>& e) {
  static_assert(kind != expr::type::kComplex,
                "this expression can only be the whole right side of an assignment");
  if constexpr (kind == expr::type::kComplex) {
    return Matrix<DType>{};  // So that no other error follows.
  } else if constexpr (kIsNode<E>) {
    return e.self();
  } else {
    using expr::MakePlan;
    return ClientPlan<E, DType>{expr::Plan<E, DType>(MakePlan(e.self()))};
  }
}

template <typename E>
using PlanType = decltype(PlanOf(std::declval<const E&>()));

template <typename E>
Shape<Max(kDimOf<E>, 1)> ShapeOf(const E& e) {
  return expr::ShapeCheck<Max(kDimOf<E>, 1), E>::Check(e);
}

template <typename E>
auto StreamOf(const E& e) {
  return expr::StreamInfo<DeviceOf<kDevMaskOf<E>>, E>::Get(e);
}

/// The checks on an expression that a call on `Device` reads as `dim` axes.
template <typename Device, int dim, typename E>
constexpr void CheckOperand() {
  static_assert(kDimOf<E> == dim, "the expression has the wrong number of axes");
  constexpr bool kSaidAlready = kIsNode<E> && kDevMaskOf<E> == 0;
  static_assert(kSaidAlready || (kDevMaskOf<E> & Device::kDevMask) != 0,
                "the expression is on the wrong device");
}

}  // namespace detail
}  // namespace mshadow
