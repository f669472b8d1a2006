/// \file
/// Rows chosen by id.
#pragma once

#include "../core/ids.h"
#include "../exec/copy_rows.h"
#include "../expr/assign.h"

namespace mshadow {
namespace detail {

template <typename DType, typename Id>
struct GatherRoute {
  Matrix<DType> out, table;
  const Id* ids;
  RowResolver resolve;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const int64_t row = resolve(ids[i]);
    return {row == kNoRow ? nullptr : table.Row(row), out.Row(i)};
  }
};

/// `out[i] = table[ids[i]]`, with zeros for no row.
template <typename Device, typename DType, typename Id>
void GatherRows(const Call<Device>& call, const Matrix<DType>& out, const Matrix<DType>& table,
                const Id* ids, const RowResolver& resolve) {
  CopyRows<DType>(call, out.rows, out.cols, PacksRows<Device>(out, table),
                  GatherRoute<DType, Id>{out, table, ids, resolve});
}

template <typename Ids, typename Src, int dev_mask>
class TakeNode : public Node<TakeNode<Ids, Src, dev_mask>, ElementOf<Src>, 2, dev_mask>,
                 public AssignsWhole {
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

  /// Between plain tensors it is a row copy, which reads each id once.
  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, Dst dst, int64_t rows, int64_t cols) const {
    if constexpr (std::is_same_v<Saver, sv::saveto> && kIsMatrix<Dst> && kIsMatrix<Src> &&
                  kIsMatrix<Ids>) {
      TakeNode bound = *this;
      Binder binder(call, 1);
      binder.Target(dst);
      const bool overlaps = bound.Bind(binder).reads_target;
      const auto out = overlaps ? ScratchMatrix<ElementOf<Src>>(call, rows, cols) : dst;
      GatherRows(call, out, src_, ids_.data, bound.resolve_);
      if (overlaps) AssignInPlace<Saver>(call, dst, out, rows, cols);
    } else {
      AssignPlan<Saver>(call, dst, *this, rows, cols);
    }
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
