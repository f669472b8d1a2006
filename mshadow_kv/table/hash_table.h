/// \file
/// The table of embeddings that grows.
#pragma once

#include <memory>

#include "../embedding/gather.h"
#include "store.h"

namespace mshadow::kv {

/// An index from keys to row numbers, whose rows are an ordinary Tensor.
///
/// Every value of `Key` is a legal key, and a batch may repeat keys. A call runs on `keys.stream_`,
/// or if that is null on the table's stream. Calls from several streams or threads are safe: reads
/// overlap, and writes are ordered. Callers order their own use of values() and state(), and their
/// graph replays.
///
/// Calls do not wait, with one exception: a call that inserts waits if the keys in flight might not
/// fit capacity(), and then grows the table if they must. Once an insertion has been captured in a
/// graph, those outside the graph always wait, unless the capacity is `max_size`.
///
/// At `max_size`, or at capacity() in a captured call, new keys are taken in the order in which
/// they first appear and the rest are refused. A refused key has row -1 and reads as zeros, and the
/// stream throws later. Shapes that do not agree, and memory running out, throw Error at once and
/// change nothing.
template <typename Device, typename Key, typename DType = default_real_t>
class HashTable {
  static_assert(std::is_integral_v<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8),
                "keys must be integers of 32 or 64 bits");
  using Store = detail::TableStore<Device, Key, DType>;
  using Intent = detail::Intent;

 public:
  using Keys = Tensor<Device, 1, Key>;      ///< A batch of keys.
  using Values = Tensor<Device, 2, DType>;  ///< A row for each key.
  using Found = Tensor<Device, 1, bool>;    ///< Whether each key is present.
  using Rows = Tensor<Device, 1, int32_t>;  ///< A row number for each key; -1 for none.

  /// An empty table on the GPU of `stream`, which must outlive it. It waits.
  /// \throws Error if an option is out of range.
  explicit HashTable(const TableOptions& options, Stream<Device>* stream = nullptr) {
    const detail::Call<Device> call("HashTable", stream);
    stream_ = Device::kDevCPU ? stream : call.stream();
    store_ = std::make_unique<Store>(call, options);
  }

  /// Sets the row of each key, adding those that are absent. The last duplicate wins.
  void Insert(const Keys& keys, const Values& values) {
    auto call = Begin("HashTable::Insert", keys, Intent::kWrite);
    RequireRowEach(call, "values", keys, values);
    const auto src = detail::ApartFrom(call, detail::PlanOf(values), store_->values());
    auto* rows = call.template Scratch<int32_t>(keys.size(0));
    // Taken first, so that running out of memory cannot leave keys without their rows.
    const auto writers = detail::LastWriters::InScratch(call, keys.size(0));
    store_->Admit(call, keys.dptr_, keys.size(0), rows, false);
    detail::ScatterRows(call, store_->values(), src, rows, AnyRow(), writers);
    call.Finish();
  }

  /// Copies each key's row to `out`. A missing key reads as its row of `defaults`, or as zeros.
  /// \param keys the keys to look up
  /// \param out a row for each key
  /// \param found optional: set to whether each key is present
  /// \param defaults optional: one row for all keys, or one for each
  void Find(const Keys& keys, const Values& out, const Found& found = {},
            const Values& defaults = {}) const {
    auto call = Begin("HashTable::Find", keys, Intent::kRead);
    RequireOutput(call, keys, out);
    if (found.size(0) != 0) detail::RequireShape(call, "found", found, keys.shape_);
    auto fallback = detail::PlanOf(defaults);
    if (defaults.shape_ == Shape2(1, out.size(1))) {
      detail::RequireTensors(call, defaults);
      fallback.stride = 0;
    } else if (defaults.shape_ != Shape2(0, 0)) {
      RequireRowEach(call, "defaults", keys, defaults);
    } else {
      fallback = {};
    }
    detail::RequireApart(call, "out and defaults", out, defaults);
    const auto to = detail::PlanOf(out);
    detail::CopyRows<DType>(
        call, to.rows, to.cols, detail::PacksRows<Device>(to, store_->values(), fallback),
        detail::FindRoute<Key, DType>{store_->header(), keys.dptr_, store_->values(), to, fallback,
                                      found.size(0) != 0 ? found.dptr_ : nullptr});
  }

  /// Find() with defaults and no `found`.
  void Find(const Keys& keys, const Values& out, const Values& defaults) const {
    Find(keys, out, Found(), defaults);
  }

  /// Copies each key's row to `out`, first adding absent keys with rows from the initializer.
  void FindOrInsert(const Keys& keys, const Values& out) {
    auto call = Begin("HashTable::FindOrInsert", keys, Intent::kWrite);
    RequireOutput(call, keys, out);
    auto* rows = call.template Scratch<int32_t>(keys.size(0));
    store_->Admit(call, keys.dptr_, keys.size(0), rows, true);
    detail::GatherRows(call, detail::PlanOf(out), store_->values(), rows, AnyRow());
    call.Finish();
  }

  /// Writes each key's row number in values(), or -1 if it is absent. A number holds until Clear();
  /// which key gets which is unspecified.
  void FindRows(const Keys& keys, const Rows& rows) const {
    auto call = Begin("HashTable::FindRows", keys, Intent::kRead);
    RequireRowNumbers(call, keys, rows);
    detail::ForEach(call, keys.size(0),
                    detail::LookUpRows<Key>{store_->header(), keys.dptr_, rows.dptr_});
  }

  /// FindRows(), first adding absent keys with rows from the initializer.
  void FindOrInsertRows(const Keys& keys, const Rows& rows) {
    auto call = Begin("HashTable::FindOrInsertRows", keys, Intent::kWrite);
    RequireRowNumbers(call, keys, rows);
    store_->Admit(call, keys.dptr_, keys.size(0), rows.dptr_, true);
    call.Finish();
  }

  /// Makes capacity() at least `keys`. If that is growth it waits, and cannot be captured.
  /// \throws Error if `keys` is above `max_size`.
  void Reserve(int64_t keys) {
    store_->Reserve(Begin("HashTable::Reserve", {}, Intent::kWrite), keys);
  }

  /// Removes every key, and keeps the memory.
  void Clear() {
    auto call = Begin("HashTable::Clear", {}, Intent::kWrite);
    store_->Clear(call);
  }

  /// The number of keys. It waits for the table's stream, and for the table's earlier calls.
  int64_t size() const { return store_->Size(Begin("HashTable::size", {}, Intent::kRead)); }

  /// The number of keys that fit without growth.
  int64_t capacity() const { return store_->capacity(); }

  /// All capacity() rows, those that no key has included, on the table's stream. Growth never moves
  /// them, but a view taken before it does not span the new ones.
  Values values() const { return View(store_->values()); }

  /// A row of optimizer state beside each row of values(). A new key's starts as zeros.
  Tensor<Device, 2, float> state() const { return View(store_->state()); }

  /// The settings that the table was made with.
  const TableOptions& options() const { return store_->options(); }

 private:
  detail::Turn<Device> Begin(const char* name, const Keys& keys, Intent intent) const {
    return {name, keys.stream_ ? keys.stream_ : stream_, store_->turnstile(), intent};
  }

  template <typename T>
  Tensor<Device, 2, T> View(const detail::Matrix<T>& rows) const {
    return {rows.data, Shape2(rows.rows, rows.cols), stream_};
  }

  /// For row numbers that the table gave, which a replay may find beyond today's capacity.
  static detail::RowResolver AnyRow() {
    return {detail::kHighest<int32_t>, detail::IdPolicy::kSkipNoRow, {}};
  }

  void RequireRowEach(const detail::Call<Device>& call, const char* name, const Keys& keys,
                      const Values& rows) const {
    detail::RequireTensors(call, keys);
    detail::RequireShape(call, name, rows, Shape2(keys.size(0), options().dim));
  }

  void RequireOutput(const detail::Call<Device>& call, const Keys& keys, const Values& out) const {
    RequireRowEach(call, "out", keys, out);
    detail::RequireApart(call, "out and keys", out, keys);
    detail::RequireApart(call, "out and the table's rows", out, values());
  }

  static void RequireRowNumbers(const detail::Call<Device>& call, const Keys& keys,
                                const Rows& rows) {
    detail::RequireTensors(call, keys);
    detail::RequireShape(call, "rows", rows, keys.shape_);
    detail::RequireApart(call, "rows and keys", rows, keys);
  }

  Stream<Device>* stream_;
  std::unique_ptr<Store> store_;
};

}  // namespace mshadow::kv
