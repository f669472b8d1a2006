/// \file
/// A serving table's rows as a lazy expression.
#pragma once

#include "serving_table.h"

namespace mshadow {
namespace detail {

/// The row number of each key, for a TakeNode.
template <typename Device, typename Key, typename Keys>
struct FoundRows {
  Keys ids;
  const Occupancy<Key>* occupancy;
  ReaderWriterLock<Device>* lock;
  Shape<1> shape_;

  MSHADOW_XINLINE int64_t Eval(int64_t /*y*/, int64_t x) const {
    return occupancy->index.Find(ids.Eval(0, x));
  }

  Access Bind(Binder<Device>& binder) {
    lock->template Acquire<Intent::kRead>(binder.call());
    return ids.Bind(binder).Gathered();
  }
};

}  // namespace detail

namespace kv {

/// lookup() in a ServingTable, whose rows read as `DType`.
template <typename DType = default_real_t, typename Device, typename Key, typename Keys, int kind>
auto lookup(const ServingTable<Device, Key>& table, const expr::Exp<Keys, Key, kind>& keys) {
  using Access = detail::TableAccess<ServingTable<Device, Key>>;
  using Found = detail::FoundRows<Device, Key, detail::PlanType<Keys>>;
  detail::CheckOperand<Device, 1, Keys>();
  const Found found{detail::PlanOf(keys.self()),
                    &Access::Engine(table).directory().header()->occupancy,
                    &Access::Lock(table).get(), detail::ShapeOf(keys.self())};
  return detail::TakeNode<Found, detail::QuantizedMatrix<DType>, Device::kDevMask>(
      found, Access::template Rows<DType>(table), table.dim());
}

}  // namespace kv
}  // namespace mshadow
