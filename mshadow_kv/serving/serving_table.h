/// \file
/// The table of quantized rows that answers queries while it is refreshed.
#pragma once

#include "../embedding/quantize.h"
#include "../embedding/read_quantized.h"
#include "../table/hash_table.h"

namespace mshadow {
namespace detail {

/// Which publication a table holds. Whoever changes the table takes `turn` first.
struct Subscription {
  FairLock turn;
  uint64_t chain = 0;  ///< 0 for none.
  int64_t number = 0;
  Block buffer;                  ///< Host memory through which a refresh writes.
  std::shared_ptr<void> stream;  ///< The Stream on which it does.
};

}  // namespace detail

namespace kv {

/// A table for inference, whose rows are stored as a RowType and read as any real type. It grows as
/// it must, evicts nothing, and keeps no optimizer state.
///
/// Every value of `Key` is a legal key. Streams, threads and errors are as for a HashTable: a
/// reader sees each row as it was before a write or after it. Reads do not wait, and can be
/// captured in a graph, whose replays are ordered against Refresh() only on the table's own stream.
template <typename Device, typename Key>
class ServingTable {
  using Bytes = HashTable<Device, Key, uint8_t>;
  using Call = detail::Call<Device>;

 public:
  using Keys = Tensor<Device, 1, Key>;    ///< A batch of keys.
  using Found = Tensor<Device, 1, bool>;  ///< Whether each key is present.

  /// An empty table for rows of `dim` elements, on the GPU of `stream`, which must outlive it. It
  /// waits.
  /// \throws Error if `dim` is not within 1 to 2^26.
  ServingTable(int64_t dim, RowType type, Stream<Device>* stream = nullptr)
      : dim_(dim), type_(type), bytes_(OptionsFor(dim, type, stream), stream) {}

  /// Sets the row of each key, as Quantize() makes it. The last duplicate wins. It waits.
  /// \throws Error with the key, if its row cannot be quantized. The table is then as it was.
  template <typename DType>
  void Insert(const Keys& keys, const Tensor<Device, 2, DType>& values) {
    const detail::FairLock::WriteGuard turn(subscription_->turn, kInsert);
    InsertValues(keys, values);
  }

  /// Insert() of rows that are quantized already, such as those of Export(). It waits only to grow.
  /// \throws Error if their type or width is not the table's.
  void Insert(const Keys& keys, const QuantizedRows<Device>& rows) {
    RequireOwnKind(kInsert, rows);
    const detail::FairLock::WriteGuard turn(subscription_->turn, kInsert);
    subscription_->chain = 0;
    bytes_.Insert(keys, rows.bytes);
  }

  /// Insert() of all that `source` holds, a page at a time, on the stream of `source`. That must
  /// not change meanwhile. After an error, this table has some of its rows.
  template <typename DType>
  void Insert(const HashTable<Device, Key, DType>& source) {
    constexpr int64_t kPageBytes = 1 << 24;  // Long beside the two waits that a page takes.
    const detail::FairLock::WriteGuard turn(subscription_->turn, kInsert);
    Call call(kInsert, source.stream());
    call.Require(source.options().dim == dim_, "the source's dim is ", source.options().dim,
                 ", and the table's ", dim_);
    Reserve(source.size());
    const auto page = static_cast<index_t>(detail::Max<int64_t>(
        1, detail::Min<int64_t>(source.capacity(), kPageBytes / (dim_ * sizeof(DType) + 64))));
    const Keys keys(call.template Scratch<Key>(page), Shape1(page), call.stream());
    const Tensor<Device, 2, DType> values(call.template Scratch<DType>(page * dim_),
                                          Shape2(page, dim()), call.stream());
    for (int64_t first = 0; first < source.capacity(); first += page) {
      const auto count = static_cast<index_t>(source.Export(first, keys, values));
      InsertValues(keys.Slice(0, count), values.Slice(0, count));
    }
  }

  /// Removes those of `keys` that are present.
  void Erase(const Keys& keys) {
    const detail::FairLock::WriteGuard turn(subscription_->turn, "ServingTable::Erase");
    subscription_->chain = 0;
    bytes_.Erase(keys);
  }

  /// Writes each key's row to `out`, or zeros if it is absent, and optionally whether it is
  /// `found`.
  template <typename DType>
  void Find(const Keys& keys, const Tensor<Device, 2, DType>& out, const Found& found = {}) const {
    auto call = Access::Lock(*this).Read("ServingTable::Find", keys.stream_);
    const index_t n = keys.size(0);
    detail::RequireRowEach(call, "out", keys, out, dim_);
    detail::RequireApart(call, "out and keys", out, keys);
    bool* present = detail::Optional(call, "found", found, keys.shape_);
    if (n == 0) return;
    const Tensor<Device, 1, int32_t> rows(call.template Scratch<int32_t>(n), keys.shape_);
    detail::ForEach(call, n,
                    detail::CountingFinder<Key>{Access::Engine(*this).directory().header(),
                                                keys.dptr_, n, present, rows.dptr_});
    const auto taken = detail::TakeRows(Access::template Rows<DType>(*this), rows,
                                        {detail::kMaxRows, detail::IdPolicy::kSkipNoRow, {}});
    detail::AssignInPlace<sv::saveto>(call, detail::PlanOf(out), taken, n, dim_);
  }

  /// Writes whether each key is present.
  void Contains(const Keys& keys, const Found& found) const { bytes_.Contains(keys, found); }

  /// Hands out every key with its row as it is stored, in no particular order, and returns how many
  /// there are. It waits.
  /// \throws Error if they do not all fit, or the rows' type or width is not the table's.
  int64_t Export(const Keys& keys, const QuantizedRows<Device>& rows) const {
    const char* name = "ServingTable::Export";
    RequireOwnKind(name, rows);
    return detail::AwaitCount(name, Access::Lock(*this).StreamFor(keys.stream_),
                              [&](const auto& count) { bytes_.Export({keys, count, rows.bytes}); });
  }

  /// Makes room for this many keys in all. Growth rebuilds the index while readers wait, so a
  /// server that must never pause reserves first.
  void Reserve(int64_t keys) { bytes_.Reserve(keys); }

  /// The number of keys. It waits.
  int64_t size() const { return bytes_.size(); }
  /// Counts and memory. It waits.
  TableStats stats() const { return bytes_.stats(); }
  /// The elements of a row.
  index_t dim() const { return static_cast<index_t>(dim_); }
  /// How its rows are stored.
  RowType row_type() const { return type_; }
  /// The table's own stream; on the CPU, null for each thread's default one.
  Stream<Device>* stream() const { return bytes_.stream(); }

 private:
  using Access = detail::TableAccess<ServingTable>;
  friend Access;

  static constexpr const char* kInsert = "ServingTable::Insert";

  static TableOptions OptionsFor(int64_t dim, RowType type, Stream<Device>* stream) {
    const Call call("ServingTable", stream);
    detail::RequireRowType(call, type);
    detail::RequireWithin(call, "dim", dim, 1, detail::kMaxWidth / sizeof(float));
    TableOptions options;
    options.dim = RowBytes(type, dim);
    return options;
  }

  void RequireOwnKind(const char* name, const QuantizedRows<Device>& rows) const {
    detail::Require(rows.type == type_ && rows.dim == dim_, name, "the rows are not the table's ",
                    dim_, " ", detail::NameOf(type_), " elements");
  }

  template <typename DType>
  void InsertValues(Keys keys, const Tensor<Device, 2, DType>& values) {
    Call call(kInsert, Access::Lock(*this).StreamFor(keys.stream_));
    detail::RequireRowEach(call, "values", keys, values, dim_);
    call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
    const index_t n = keys.size(0), width = static_cast<index_t>(bytes_.options().dim);
    const Tensor<Device, 2, uint8_t> bytes(call.template Scratch<uint8_t>(n * width),
                                           Shape2(n, width));
    detail::QuantizeRows(call, {bytes.dptr_, n, dim_, width, type_}, detail::PlanOf(values),
                         detail::ReportKey<Key>{keys.dptr_, call.faults()});
    call.stream()->Wait();
    call.Finish();
    subscription_->chain = 0;
    keys.stream_ = call.stream();
    bytes_.Insert(keys, bytes);
  }

  int64_t dim_;
  RowType type_;
  Bytes bytes_;
  std::unique_ptr<detail::Subscription> subscription_ = std::make_unique<detail::Subscription>();
};

}  // namespace kv

namespace detail {

template <typename Device, typename Key>
struct TableAccess<kv::ServingTable<Device, Key>> {
  using Table = kv::ServingTable<Device, Key>;
  using OfBytes = TableAccess<kv::HashTable<Device, Key, uint8_t>>;

  static auto& Engine(const Table& table) { return OfBytes::Engine(table.bytes_); }
  static auto& Lock(const Table& table) { return OfBytes::Lock(table.bytes_); }
  static int64_t Dim(const Table& table) { return table.dim_; }
  static auto& Bytes(Table& table) { return table.bytes_; }
  static Subscription& SubscriptionOf(Table& table) { return *table.subscription_; }

  template <typename DType>
  static QuantizedMatrix<DType> Rows(const Table& table) {
    const Matrix<uint8_t> bytes = Engine(table).values();
    return {bytes.data, bytes.rows, table.dim_, bytes.stride, table.type_};
  }
};

}  // namespace detail
}  // namespace mshadow
