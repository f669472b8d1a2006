/// \file
/// Rows chosen by id.
#pragma once

#include "../core/ids.h"
#include "../expr/node.h"

namespace mshadow {
namespace detail {

template <typename Ids, typename Src, int dev_mask>
class TakeNode : public Node<TakeNode<Ids, Src, dev_mask>, ElementOf<Src>, 2, dev_mask> {
 public:
  TakeNode(const Ids& ids, const Src& src, const Shape<2>& shape, const RowResolver& resolve)
      : ids_(ids), src_(src), resolve_(resolve) {
    this->shape_ = shape;
  }

  template <int n>
  MSHADOW_XINLINE Packet<ElementOf<Src>, n> Load(int64_t y, int64_t x) const {
    const int64_t row = resolve_(ids_.Eval(0, y));
    return row == kNoRow ? Packet<ElementOf<Src>, n>{} : src_.template Load<n>(row, x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    resolve_.faults.record = binder.faults().record;
    return ids_.Bind(binder).Gathered() & src_.Bind(binder).Moved();
  }

 private:
  Ids ids_;
  Src src_;
  RowResolver resolve_;
};

}  // namespace detail

namespace expr {

/// Row `i` is `weight[index[i]]`. Ids may be of any number type, and reals truncate toward zero. An
/// id out of range reads as zeros, and is an error that the assignment's stream throws later.
/// \throws Error if a floating-point id type cannot name every row.
template <typename Index, typename Id, int ki, typename Weight, typename DType, int kw>
auto take(const Exp<Index, Id, ki>& index, const Exp<Weight, DType, kw>& weight) {
  static_assert(detail::kDimOf<Index> == 1 && detail::kDimOf<Weight> == 2,
                "take needs an index of one axis and a weight of two");
  constexpr int kDevMask = detail::kDevMaskOf<Index> & detail::kDevMaskOf<Weight>;
  const Shape<2> table = detail::ShapeOf(weight.self());
  detail::RequireIdsCanName<Id>("take", table[0]);
  // Inside a client's node, which no Binder enters, faults go to the stream of `weight`.
  detail::FaultSink faults{nullptr, "take"};
  if constexpr (detail::kDevMaskOf<Weight> != detail::kAnyDevice) {
    faults =
        detail::Call<detail::DeviceOf<kDevMask>>::FaultsOf("take", detail::StreamOf(weight.self()));
  }
  return detail::TakeNode<detail::PlanType<Index>, detail::PlanType<Weight>, kDevMask>(
      detail::PlanOf(index.self()), detail::PlanOf(weight.self()),
      Shape2(detail::ShapeOf(index.self())[0], table[1]),
      {table[0], detail::IdPolicy::kStrict, faults});
}

}  // namespace expr
}  // namespace mshadow
