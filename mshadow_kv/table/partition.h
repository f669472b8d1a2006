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

/// Gives the first position of each key its shard, and every other position one more than any.
template <typename Key>
struct MarkOwners {
  const Key* keys;
  int64_t n;
  int shards;
  BatchSet<Key> set;
  uint32_t* owners;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    team.ForEach(n, [&](int64_t i) { set.Clear(i, n), set.Enlist(i); });
    team.ForEach(n, [&](int64_t i) { set.Add(i); });
    team.ForEach(
        n, [&](int64_t i) { owners[i] = set.IsFirst(i) ? kv::ShardOf(keys[i], shards) : shards; });
  }
};

/// Writes the results, once the positions are sorted by those marks.
template <typename Key>
struct ListByOwner : MarkOwners<Key> {
  Pairs<uint32_t, uint32_t> sorted;
  Key* distinct;
  int32_t *places, *occurrences;
  int64_t* sizes;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const auto start = [&](int64_t shard) {
      return FirstReached(0, this->n, [&](int64_t j) { return sorted.keys[j] >= shard; });
    };
    team.ForEach(Max<int64_t>(this->n, this->shards), [&](int64_t j) {
      if (j < this->shards) sizes[j] = start(j + 1) - start(j);
      if (j >= this->n || sorted.keys[j] == static_cast<uint32_t>(this->shards)) return;
      const uint32_t first = sorted.values[j];
      distinct[j] = this->keys[first];
      places[first] = static_cast<int32_t>(j);
      if (occurrences != nullptr) occurrences[j] = this->set.Group(first).count;
    });
    team.ForEach(this->n, [&](int64_t i) {
      if (!this->set.IsFirst(i)) places[i] = places[this->set.Group(i).first];
    });
  }
};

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
  using Owners = detail::Numbered<uint32_t, uint32_t>;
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

  const auto shards = static_cast<int>(sizes.size(0));
  const detail::MarkOwners<Key> marks{keys.dptr_, n, shards,
                                      detail::BatchSet<Key>(call, keys.dptr_, n, counting),
                                      call.template Scratch<uint32_t>(n)};
  const auto sorted = detail::Pairs<uint32_t, uint32_t>::InScratch(call, n);
  RunTeam(call, n, marks);
  Sort(call,
       detail::SortJob<uint32_t, uint32_t, Owners>{
           {marks.owners}, sorted, n, detail::KeyOrder<uint32_t>(), detail::BitWidth(shards)});
  RunTeam(call, detail::Max<int64_t>(n, shards),
          detail::ListByOwner<Key>{marks, sorted, distinct.dptr_, places.dptr_,
                                   counting ? occurrences.dptr_ : nullptr, sizes.dptr_});
}

}  // namespace kv
}  // namespace mshadow
