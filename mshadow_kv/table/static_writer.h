/// \file
/// Pages of distinct keys and their rows put into a kv::StaticTable as one write.
#pragma once

#include <optional>

#include "static_table.h"

namespace mshadow::detail {

/// Indexes keys that are distinct and absent, as the rows from `first` on.
template <typename Key>
struct IndexRows {
  Index<Key> index;
  const Key* keys;
  int64_t first, n;
  int64_t* size;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    index.Add(keys[i], static_cast<int32_t>(first + i));
    if (i == 0) *size = first + n;
  }
};

/// As a TableWriter: it takes the table's lock only when told to.
template <typename Device, typename Key, typename DType>
class StaticTableWriter {
 public:
  StaticTableWriter(const char* name, kv::StaticTable<Device, Key, DType>& table)
      : table_(table), stream_(table.lock_.NewPrivateStream(name)), call_(name, stream_.get()) {}

  Call<Device>& call() { return call_; }
  bool Shared() const { return table_.lock_.get().threads().Shared(call_.name()); }
  bool Empty() const { return (locked_ ? Await(call_, size()) : table_.size()) == 0; }
  void Lock() { locked_.emplace(call_.name(), call_.stream(), table_.lock_.get()); }

  void Clear() {
    table_.Empty(call_);
    appended_ = 0;
    call_.stream()->Wait();
  }

  /// Follows Clear().
  void Append(const Key* keys, const DType* values, int64_t n) {
    const int64_t first = std::exchange(appended_, appended_ + n), dim = table_.dim();
    call_.Require(appended_ <= table_.capacity(), "the file changed while it was being read");
    ForEach(call_, n, IndexRows<Key>{table_.index(), keys, first, n, size()});
    CopyItems(call_, table_.rows_.template As<DType>() + first * dim, values, n * dim);
  }

 private:
  int64_t* size() const { return table_.size_.template As<int64_t>(); }

  kv::StaticTable<Device, Key, DType>& table_;
  std::unique_ptr<Stream<Device>> stream_;
  Call<Device> call_;
  std::optional<LockedCall<Device, Intent::kWrite>> locked_;
  int64_t appended_ = 0;
};

}  // namespace mshadow::detail
