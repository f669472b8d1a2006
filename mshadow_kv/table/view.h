/// \file
/// A kv::HashTable as a user's own kernel sees it.
#pragma once

#include "directory.h"

namespace mshadow::kv {

/// Finds keys from the table's device. It is passed by value, and stays valid through growth for as
/// long as the table lives. It changes no score or statistic. Callers order its use against the
/// table's writes, which the table's own stream does by itself.
template <typename Key, typename DType>
class TableView {
 public:
  /// \cond
  TableView(const detail::Occupancy<Key>* occupancy, DType* values, int64_t dim)
      : occupancy_(occupancy), values_(values), dim_(dim) {}
  /// \endcond

  /// The row number of `key`, or -1 if it is absent.
  MSHADOW_XINLINE int32_t FindRow(Key key) const { return occupancy_->index.Find(key); }

  /// The dim() elements of the row of `key`, or null if it is absent.
  MSHADOW_XINLINE DType* Find(Key key) const {
    const int32_t row = FindRow(key);
    return row == detail::kNoRow ? nullptr : values_ + row * dim_;
  }

  /// The width of a row.
  MSHADOW_XINLINE int64_t dim() const { return dim_; }

 private:
  const detail::Occupancy<Key>* occupancy_;
  DType* values_;
  int64_t dim_;
};

}  // namespace mshadow::kv
