/// \file
/// A vector of ids as the rows or columns that they name.
#pragma once

#include "../core/ids.h"
#include "../expr/node.h"

namespace mshadow::detail {

/// An id that names nothing is a fault, and reads as kNoRow.
template <typename Ids, int dev_mask>
struct CheckedIds : Node<CheckedIds<Ids, dev_mask>, int64_t, 1, dev_mask> {
  Ids ids;
  RowResolver resolve;

  CheckedIds(const Ids& plan, const Shape<1>& shape, const RowResolver& resolver)
      : ids(plan), resolve(resolver) {
    this->shape_ = shape;
  }

  MSHADOW_XINLINE int64_t Eval(int64_t /*y*/, int64_t x) const { return resolve(ids.Eval(0, x)); }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    resolve.faults.record = binder.faults().record;
    return ids.Bind(binder).Gathered();
  }
};

/// `index` as ids below `count`. Inside a client's node, which no Binder enters, faults go to the
/// stream of `table`.
template <typename Index, typename Table>
auto CheckIds(const char* call, const Index& index, int64_t count,
              [[maybe_unused]] const Table& table) {
  static_assert(kDimOf<Index> == 1 && kDimOf<Table> == 2,
                "ids need one axis, and what they choose from two");
  RequireIdsCanName<ElementOf<PlanType<Index>>>(call, count);
  FaultSink faults{nullptr, call};
  if constexpr (kDevMaskOf<Table> != kAnyDevice)
    faults = Call<DeviceOf<kDevMaskOf<Table>>>::FaultsOf(call, StreamOf(table));
  return CheckedIds<PlanType<Index>, kDevMaskOf<Index>>(PlanOf(index), ShapeOf(index),
                                                        {count, IdPolicy::kStrict, faults});
}

/// Checks that `vector` has an item for each row of `matrix`.
template <typename Vector, typename Matrix>
void RequireOnePerRow(const char* call, const Vector& vector, const Matrix& matrix) {
  static_assert(kDimOf<Vector> == 1 && kDimOf<Matrix> == 2, "this needs a vector and a matrix");
  Require(ShapeOf(vector)[0] == ShapeOf(matrix)[0], call, "shape ", ShapeOf(vector),
          " does not fit the rows of ", ShapeOf(matrix));
}

}  // namespace mshadow::detail
