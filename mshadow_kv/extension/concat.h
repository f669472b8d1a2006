/// \file
/// Two expressions joined on an axis.
#pragma once

#include "../expr/formula.h"
#include "../expr/rvalue.h"

namespace mshadow {
namespace detail {

template <typename A, typename B, int axis, int dim, int dev_mask>
class ConcatNode
    : public AssignableNode<ConcatNode<A, B, axis, dim, dev_mask>, ElementOf<A>, dim, dev_mask> {
  using DType = ElementOf<A>;
  static constexpr bool kJoinsRows = axis == dim - 1;

 public:
  ConcatNode(const A& a, const B& b, const Shape<dim>& shape, int64_t a_extent,
             Stream<DeviceOf<dev_mask>>* stream)
      : a_(a),
        b_(b),
        a_span_(a_extent * shape.ProdShape(axis + 1, dim - 1)),
        both_(shape.ProdShape(axis, dim - 1)),
        stream_(stream) {
    this->shape_ = shape;
  }
  ConcatNode(const ConcatNode&) = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): assignment allows overlap.
  ConcatNode& operator=(const ConcatNode& source) { return this->__assign(source); }
  template <typename Source>
  ConcatNode& operator=(const Source& source) {
    return this->__assign(source);
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    const Place at = Locate(y, x);
    return at.in_a ? a_.template Load<n>(at.y, at.x) : b_.template Load<n>(at.y, at.x);
  }

  template <typename Saver, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    const Place at = Locate(y, x);
    at.in_a ? a_.template Store<Saver>(at.y, at.x, packet)
            : b_.template Store<Saver>(at.y, at.x, packet);
  }

  MSHADOW_XINLINE DType& REval(int64_t y, int64_t x) const {
    const Place at = Locate(y, x);
    return at.in_a ? a_.REval(at.y, at.x) : b_.REval(at.y, at.x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    Access access = (a_.Bind(binder) & b_.Bind(binder)).Moved();
    access.packs_rows = access.packs_rows && (!kJoinsRows || binder.PacksAt(a_span_));
    return access;
  }

  Stream<DeviceOf<dev_mask>>* stream() const { return stream_; }

 private:
  struct Place {
    bool in_a;
    int64_t y, x;
  };

  MSHADOW_XINLINE Place Locate(int64_t y, int64_t x) const {
    if constexpr (kJoinsRows) {
      return {x < a_span_, y, x < a_span_ ? x : x - a_span_};
    } else {
      const auto [outer, row] = both_(y);
      const bool in_a = row < a_span_;
      return {in_a, in_a ? outer * a_span_ + row : y - (outer + 1) * a_span_, x};
    }
  }

  A a_;
  B b_;
  int64_t a_span_;  ///< The columns, or the rows at a stretch, that come from `a_`.
  Divider both_;
  Stream<DeviceOf<dev_mask>>* stream_;
};

}  // namespace detail

namespace expr {

/// `a` and then `b` along `axis`. It can be assigned to if both can, on the stream of `a`.
/// \throws Error if they differ on another axis.
template <int axis, typename A, typename B, typename DType, typename BType, int ka, int kb>
auto concat(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {
  constexpr int kDim = detail::kDimOf<A>, kDevMask = detail::kDevMaskOf<A> & detail::kDevMaskOf<B>;
  detail::CheckSameType<DType, BType>();
  static_assert(kDim == detail::kDimOf<B>, "the operands of concat have different numbers of axes");
  static_assert(0 <= axis && axis < kDim, "concat: the expressions have no such axis");
  const Shape<kDim> first = detail::ShapeOf(a.self()), second = detail::ShapeOf(b.self());
  Shape<kDim> shape = first;
  shape[axis] = second[axis];
  detail::Require(shape == second, "concat", "shapes ", first, " and ", second,
                  " differ outside axis ", axis);
  shape[axis] = detail::Extent("concat", __int128_t{first[axis]} + second[axis]);
  return detail::ConcatNode<detail::PlanType<A>, detail::PlanType<B>, axis, kDim, kDevMask>(
      detail::PlanOf(a.self()), detail::PlanOf(b.self()), shape, first[axis],
      StreamInfo<detail::DeviceOf<kDevMask>, A>::Get(a.self()));
}

}  // namespace expr
}  // namespace mshadow
