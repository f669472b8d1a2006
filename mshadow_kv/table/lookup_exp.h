/// \file
/// A table's rows as a lazy expression.
#pragma once

#include "hash_table.h"

namespace mshadow {
namespace detail {

template <typename Device, typename Key, typename DType, typename Keys>
class LookupNode : public Node<LookupNode<Device, Key, DType, Keys>, DType, 2, Device::kDevMask> {
  using Table = TableAccess<kv::HashTable<Device, Key, DType>>;

 public:
  LookupNode(const kv::HashTable<Device, Key, DType>& table, const Keys& keys, index_t n)
      : lock_(&Table::Lock(table).get()),
        values_(Table::Engine(table).values()),
        view_(Table::View(table)),
        keys_(keys) {
    this->shape_ = Shape2(n, view_.dim());
  }

  /// The threads of a row all probe the same bucket, which is one access to memory.
  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    const DType* row = view_.Find(keys_.Eval(0, y));
    return row == nullptr ? Packet<DType, n>{} : LoadPacket<n>(row + x);
  }

  Access Bind(Binder<Device>& binder) {
    lock_->template Acquire<Intent::kRead>(binder.call());
    return keys_.Bind(binder).Gathered() & values_.Bind(binder).Moved();
  }

 private:
  ReaderWriterLock<Device>* lock_;
  Matrix<DType> values_;
  kv::TableView<Key, DType> view_;
  Keys keys_;
};

}  // namespace detail

namespace kv {

/// Row `i` is the row of `keys[i]`, or zeros if that is absent. The keys are looked up within the
/// loop that uses the expression, on its stream, which is ordered against the table's other calls
/// as a Find() is. It changes no score or statistic. The table must outlive the expression.
template <typename Device, typename Key, typename DType, typename Keys, int kind>
auto lookup(const HashTable<Device, Key, DType>& table, const expr::Exp<Keys, Key, kind>& keys) {
  detail::CheckOperand<Device, 1, Keys>();
  return detail::LookupNode<Device, Key, DType, detail::PlanType<Keys>>(
      table, detail::PlanOf(keys.self()), detail::ShapeOf(keys.self())[0]);
}

}  // namespace kv
}  // namespace mshadow
