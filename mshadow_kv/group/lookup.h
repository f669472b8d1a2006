/// \file
/// What a kv::TableGroup keeps of a batch, from its forward pass to its backward pass.
#pragma once

#include "layout.h"

namespace mshadow {
namespace kv {

/// What the host knows of a GroupLookup.
struct LookupShape {
  int64_t features = 0;      ///< Those of the group; 0 before any lookup.
  int64_t tables = 0;        ///< Likewise.
  int64_t keys = 0;          ///< The batch's number of keys.
  int64_t bags = 0;          ///< Each feature's number of bags.
  bool pooled = false;       ///< Whether each bag gave a row.
  bool weighted = false;     ///< Whether the keys had weights.
  bool partitioned = false;  ///< Whether TableGroup::Partition() has run on it.

  /// The number of 32-bit words that hold such a lookup.
  int64_t Words() const { return 5 * keys + 2 * features * bags + 2 * features + 4 * tables + 8; }
};

/// A copy of a batch with its keys' row numbers, so the batch's own memory may be reused at once.
/// If a table changes before the gradient comes, its keys are looked up again: a gradient never
/// reaches a row that has changed hands. Callers order its use on different streams.
template <typename Device>
class GroupLookup {
 public:
  /// One that takes memory from the allocator of its calls' stream, which must outlive it, whenever
  /// a batch is the largest so far.
  GroupLookup() = default;

  /// One in the caller's memory, which is aligned to 8 bytes. Given the `shape` of an earlier
  /// lookup whose words those are, or a copy of them on either device, it stands for that lookup.
  explicit GroupLookup(const Tensor<Device, 1, int32_t>& words, const LookupShape& shape = {})
      : words_(words), shape_(shape), owns_(false) {}

  /// The shape of the last batch.
  const LookupShape& shape() const { return shape_; }

 private:
  template <typename, typename, typename>
  friend class TableGroup;

  int32_t* Renew(const detail::Call<Device>& call, const LookupShape& shape) {
    shape_ = {};
    if (owns_) {
      memory_.Rewind({});
      void* data = memory_.Take(call.name(), call.allocator(), shape.Words() * sizeof(int32_t),
                                call.Capturing());
      words_ = {static_cast<int32_t*>(data), Shape1(static_cast<index_t>(shape.Words()))};
    }
    return Words(call, shape);
  }

  int32_t* Words(const detail::Call<Device>& call, const LookupShape& shape) const {
    call.Require(shape.keys >= 0 && shape.bags >= 0 && words_.size(0) >= shape.Words(),
                 "the lookup has ", words_.size(0), " words, and needs ", shape.Words());
    call.Require(reinterpret_cast<uintptr_t>(words_.dptr_) % sizeof(uint64_t) == 0,
                 "the lookup's words are not aligned to 8 bytes");
    if (!owns_) detail::RequireTensors(call, words_);
    return words_.dptr_;
  }

  Tensor<Device, 1, int32_t> words_{};
  LookupShape shape_{};
  bool owns_ = true;
  detail::Arena memory_;
};

}  // namespace kv

namespace detail {

/// The arrays in a lookup's words. Keys and bags are in the group's own order of features.
template <typename Key>
struct LookupRecord {
  struct Flags {
    uint32_t invalid;        ///< The offsets were bad, so it counts as having no keys.
    uint32_t has_long_bags;  ///< Those of more than a piece.
    uint32_t renews_queues;  ///< Some table's queue of victims is low.
    uint32_t first_bad;      ///< While the features are being checked.
  };

  LookupRecord(int32_t* words, const kv::LookupShape& shape, bool counts_padding)
      : size(static_cast<uint32_t>(shape.keys)),
        bags(shape.pooled ? shape.bags : 1),
        pooled(shape.pooled) {
    const auto take = [&](auto*& array, int64_t count) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(words);
      words = reinterpret_cast<int32_t*>(array + count);
    };
    take(versions, shape.tables), take(keys, shape.keys), take(flags, 1);
    take(table_starts, shape.tables + 1), take(place_starts, shape.tables + 1);
    take(starts, shape.features + 1), take(source_starts, shape.features);
    take(rows, shape.keys), take(bag_of, shape.keys);
    take(offsets, shape.features * shape.bags + 1);
    if (shape.weighted) take(weights, shape.keys);
    if (shape.pooled && counts_padding) take(padded, shape.features * shape.bags);
  }

  uint32_t size;  ///< The number of keys, spare ones included.
  Divider bags;   ///< Of each feature. Unless it is pooled, all a feature's keys are one bag.
  bool pooled;

  Flags* flags;
  uint64_t* versions;       ///< Of each table, when `rows` were found.
  uint32_t* table_starts;   ///< Where each table's keys start, and the last one's end.
  uint32_t* place_starts;   ///< The same among the distinct keys, once partitioned.
  uint32_t* starts;         ///< The same for each feature.
  uint32_t* source_starts;  ///< Where each feature started in the batch.
  Key* keys;
  int32_t* rows;  ///< Or kNoRow or kPaddingRow. Once partitioned, places among the distinct keys.
  uint32_t* bag_of;   ///< For each key, counted through all features.
  uint32_t* offsets;  ///< Of the bags, if it is pooled.
  float* weights = nullptr;
  uint32_t* padded = nullptr;  ///< How many padding keys each bag of a mean has.

  MSHADOW_XINLINE bool valid() const { return Peek(&flags->invalid) == 0; }
  MSHADOW_XINLINE uint32_t TableStart(uint32_t table) const {
    const uint32_t start = table_starts[table];
    return valid() ? start : 0;
  }

  MSHADOW_XINLINE uint32_t SourceOf(int64_t i, int64_t feature) const {
    return static_cast<uint32_t>(i) - starts[feature] + source_starts[feature];
  }
  MSHADOW_XINLINE float Weight(int64_t i) const { return weights != nullptr ? weights[i] : 1; }

  /// The keys of a bag that count in its mean.
  MSHADOW_XINLINE uint32_t CountOf(uint32_t bag) const {
    return offsets[bag + 1] - offsets[bag] - (padded != nullptr ? padded[bag] : 0);
  }
};

/// A lookup with the rows that it names: its tables', or once it is partitioned those `given`.
template <typename Key, typename DType>
struct LookupView {
  GroupView<Key, DType> group;
  LookupRecord<Key> record;
  bool partitioned = false;
  Matrix<DType> given{};

  /// The number of keys that are in a feature.
  MSHADOW_XINLINE uint32_t used() const { return record.TableStart(group.table_count); }

  MSHADOW_XINLINE Matrix<DType> RowsOf(const FeatureView<Key, DType>& feature) const {
    return {partitioned ? given.data : feature.values, 0, feature.width,
            partitioned ? given.stride : feature.width};
  }

  /// The row of key `i` by now, or a negative number.
  MSHADOW_XINLINE int32_t CurrentRow(int64_t i, const FeatureView<Key, DType>& feature,
                                     bool stale) const {
    const int32_t row = record.rows[i];
    return stale && row != kPaddingRow ? feature.header->occupancy.index.Find(record.keys[i]) : row;
  }
  MSHADOW_XINLINE bool IsStale(uint32_t table) const {
    return !partitioned && record.versions[table] != group.VersionOf(table);
  }
};

}  // namespace detail
}  // namespace mshadow
