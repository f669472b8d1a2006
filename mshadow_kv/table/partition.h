/// \file
/// A batch's distinct keys, grouped by the shard that owns them.
#pragma once

#include "../expr/arguments.h"
#include "../sort/batch_set.h"
#include "../sort/segments.h"
#include "../sort/sort_pairs.h"
#include "index.h"
#include "shard.h"

namespace mshadow {
namespace detail {

/// The stretch of a batch that is for one table, and the set in which its duplicates meet.
template <typename Key>
struct TableSlice {
  BatchSet<Key> set;
  int64_t first, count;
  uint32_t table;
  bool left_out;  ///< Of the position that was asked for.
};

struct OneTable {
  int64_t n;

  template <typename Key>
  MSHADOW_XINLINE TableSlice<Key> operator()(const BatchSet<Key>& set, int64_t /*i*/) const {
    return {set, 0, n, 0, /*left_out=*/false};
  }
};

/// Gives the first position of each key its *segment*, which is its table and shard, and every
/// other position one more than any.
template <typename Key, typename Tables>
struct MarkOwners {
  const Key* keys;
  int64_t n;
  int shards;
  uint32_t segments;
  Tables tables;
  BatchSet<Key> set;
  uint32_t* owners;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    team.ForEach(n, [&](int64_t i) {
      const TableSlice<Key> own = tables(set, i);
      own.set.Clear(i - own.first, own.count);
      if (!own.left_out) own.set.Enlist(i - own.first);
    });
    team.ForEach(n, [&](int64_t i) {
      if (const TableSlice<Key> own = tables(set, i); !own.left_out) own.set.Add(i - own.first);
    });
    team.ForEach(n, [&](int64_t i) {
      const TableSlice<Key> own = tables(set, i);
      const bool first = !own.left_out && own.set.IsFirst(i - own.first);
      owners[i] = first ? own.table * shards + kv::ShardOf(keys[i], shards) : segments;
    });
  }
};

/// The results of kv::Partition(). `occurrences` may be null.
template <typename Key>
struct DistinctKeys {
  Key* keys;
  int32_t *places, *occurrences;
  int64_t* sizes;
};

/// Writes them, once the positions are sorted by their marks.
template <typename Key, typename Tables>
struct ListByOwner : MarkOwners<Key, Tables> {
  Pairs<uint32_t, uint32_t> sorted;
  DistinctKeys<Key> out;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const auto start = [&](int64_t segment) {
      return FirstReached(0, this->n, [&](int64_t j) { return sorted.keys[j] >= segment; });
    };
    team.ForEach(Max<int64_t>(this->n, this->segments), [&](int64_t j) {
      if (j < this->segments) out.sizes[j] = start(j + 1) - start(j);
      if (j >= this->n || sorted.keys[j] == this->segments) return;
      const uint32_t first = sorted.values[j];
      const TableSlice<Key> own = this->tables(this->set, first);
      out.keys[j] = this->keys[first];
      out.places[first] = static_cast<int32_t>(j);
      if (out.occurrences != nullptr) out.occurrences[j] = own.set.Group(first - own.first).count;
    });
    team.ForEach(this->n, [&](int64_t i) {
      const TableSlice<Key> own = this->tables(this->set, i);
      if (own.left_out || own.set.IsFirst(i - own.first)) return;
      out.places[i] = out.places[own.first + own.set.Group(i - own.first).first];
    });
  }
};

/// kv::Partition() of the keys of `table_count` tables. `tables(set, i)` is the slice of position
/// i.
template <typename Device, typename Key, typename Tables>
void ListDistinct(Call<Device>& call, const Key* keys, int64_t n, int shards, int64_t table_count,
                  const Tables& tables, const DistinctKeys<Key>& out) {
  const auto segments = static_cast<uint32_t>(table_count * shards);
  const MarkOwners<Key, Tables> marks{keys,
                                      n,
                                      shards,
                                      segments,
                                      tables,
                                      BatchSet<Key>(call, keys, n, out.occurrences != nullptr),
                                      call.template Scratch<uint32_t>(n)};
  const auto sorted = Pairs<uint32_t, uint32_t>::InScratch(call, n);
  RunTeam(call, n, marks);
  Sort(call, SortJob<uint32_t, uint32_t, Numbered<uint32_t, uint32_t>>{
                 {marks.owners}, sorted, n, KeyOrder<uint32_t>(), BitWidth(segments)});
  RunTeam(call, Max<int64_t>(n, segments), ListByOwner<Key, Tables>{marks, sorted, out});
}

}  // namespace detail

namespace kv {

/// Lists each distinct key once, for an all-to-all among workers: by ShardOf(), and within a shard
/// in the order of first appearance. It runs on the stream of `keys`, and does not wait.
/// \param keys up to 2^31 - 1 keys
/// \param distinct as long as `keys`; only as many items are written as `sizes` add up to
/// \param places for each key, its place in `distinct`: the `rows` of Gather() and AddTakeGrad()
/// \param sizes an item for each shard, which is set to its number of distinct keys
/// \param occurrences optional, and as `distinct`: how often each key occurs
/// \throws Error if a length is wrong, there is no shard, or an output overlaps `keys`.
template <typename Device, typename Key>
void Partition(const Tensor<Device, 1, Key>& keys, Tensor<Device, 1, Key> distinct,
               Tensor<Device, 1, int32_t> places, Tensor<Device, 1, int64_t> sizes,
               Tensor<Device, 1, int32_t> occurrences = {}) {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  detail::Call<Device> call("kv::Partition", keys.stream_);
  const int64_t n = keys.size(0);
  detail::RequireWithin(call, "the number of keys", n, 0, detail::kMaxRows);
  detail::RequireWithin(call, "the number of shards", sizes.size(0), 1, detail::kMaxRows);
  detail::RequireTensors(call, sizes);
  detail::RequireApart(call, "the output and keys", sizes, keys);
  detail::RequireItemEach(call, "distinct", keys, distinct);
  detail::RequireItemEach(call, "places", keys, places);
  const bool counting = occurrences.size(0) > 0;
  if (counting) detail::RequireItemEach(call, "occurrences", keys, occurrences);
  detail::ListDistinct(
      call, keys.dptr_, n, static_cast<int>(sizes.size(0)), 1, detail::OneTable{n},
      {distinct.dptr_, places.dptr_, counting ? occurrences.dptr_ : nullptr, sizes.dptr_});
}

}  // namespace kv
}  // namespace mshadow
