/// \file
/// Rows chosen by id.
#pragma once

#include "../exec/copy_rows.h"
#include "../expr/assign.h"
#include "checked_ids.h"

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
  CopyRows<DType>(call, out.rows, out.cols, PacksRowsOf<Device>(out.cols, out, table),
                  GatherRoute<DType, Id>{out, table, ids, resolve});
}

template <typename Ids, typename Src, int dev_mask>
class TakeNode : public Node<TakeNode<Ids, Src, dev_mask>, ElementOf<Src>, 2, dev_mask>,
                 public AssignsWhole {
 public:
  TakeNode(const Ids& rows, const Src& src, index_t cols) : rows_(rows), src_(src) {
    this->shape_ = Shape2(rows.shape_[0], cols);
  }

  template <int n>
  MSHADOW_XINLINE Packet<ElementOf<Src>, n> Load(int64_t y, int64_t x) const {
    const int64_t row = rows_.Eval(0, y);
    return row == kNoRow ? Packet<ElementOf<Src>, n>{} : src_.template Load<n>(row, x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return rows_.Bind(binder) & src_.Bind(binder).Moved();
  }

  /// Between plain tensors it is a row copy, which reads each id once.
  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, Dst dst, int64_t rows, int64_t cols) const {
    if constexpr (std::is_same_v<Saver, sv::saveto> && kIsMatrix<Dst> && kIsMatrix<Src> &&
                  kIsMatrix<decltype(rows_.ids)>) {
      TakeNode bound = *this;
      Binder binder(call, 1);
      binder.Target(dst);
      const bool overlaps = bound.Bind(binder).reads_target;
      const auto out = overlaps ? ScratchMatrix<ElementOf<Src>>(call, rows, cols) : dst;
      GatherRows(call, out, src_, rows_.ids.data, bound.rows_.resolve);
      if (overlaps) AssignInPlace<Saver>(call, dst, out, rows, cols);
    } else {
      AssignPlan<Saver>(call, dst, *this, rows, cols);
    }
  }

 private:
  Ids rows_;
  Src src_;
};

}  // namespace detail

namespace expr {

/// Row `i` is `weight[index[i]]`. Ids may be of any number type, and reals truncate toward zero. An
/// id out of range reads as zeros, and is an error that the assignment's stream throws later.
/// \throws Error if a floating-point id type cannot name every row.
template <typename Index, typename Id, int ki, typename Weight, typename DType, int kw>
auto take(const Exp<Index, Id, ki>& index, const Exp<Weight, DType, kw>& weight) {
  constexpr int kDevMask = detail::kDevMaskOf<Index> & detail::kDevMaskOf<Weight>;
  const auto table = detail::ShapeOf(weight.self());
  auto rows = detail::CheckIds("take", index.self(), table[0], weight.self());
  return detail::TakeNode<decltype(rows), detail::PlanType<Weight>, kDevMask>(
      rows, detail::PlanOf(weight.self()), table[1]);
}

}  // namespace expr
}  // namespace mshadow
