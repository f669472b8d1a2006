/// \file
/// The distinct keys of a batch.
#pragma once

#include "../expr/arguments.h"
#include "../expr/await.h"
#include "sort_pairs.h"

namespace mshadow {
namespace detail {

/// Numbers the runs of equal keys in a sorted batch, and tells `note(i, run, first)` of each item.
template <typename Key, typename Note>
struct NumberRuns {
  const Key* sorted;
  int64_t n;
  KeyOrder<Key> order;
  Key* unique;
  int64_t* count;
  Note note;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t runs = team.template Enumerate<kScansInFlight>(
        n,
        [&](int64_t i) {
          return (i == 0) | (order(sorted[i]) != order(sorted[Max<int64_t>(i - 1, 0)]));
        },
        [&](int64_t i, bool first, int64_t before) {
          if (first) unique[before] = sorted[i];
          note(i, first ? before : before - 1, first);
        });
    team.Once([&] { *count = runs; });
    note.Finish(team, runs, n);
  }
};

/// Sorts a copy of `keys` with their `positions`, then writes the distinct keys and their count.
template <typename Device, typename Key, typename Note>
void FindDistinct(Call<Device>& call, const Tensor<Device, 1, Key>& keys,
                  const Tensor<Device, 1, Key>& unique, int64_t* count, uint32_t* positions,
                  const Note& note) {
  const int64_t n = keys.size(0);
  RequireTensors(call, keys);
  RequireShape(call, "unique", unique, keys.shape_);
  auto* sorted = call.template Scratch<Key>(n);
  Sort(call, SortJob<Key, uint32_t, Numbered<Key, uint32_t>>{{keys.dptr_}, {sorted, positions}, n});
  RunTeam(call, n, NumberRuns<Key, Note>{sorted, n, KeyOrder<Key>(), unique.dptr_, count, note});
}

template <typename Index>
struct InverseAndCounts {
  const uint32_t* positions;
  uint32_t* starts;
  Index* inverse;
  Index* counts;

  MSHADOW_XINLINE void operator()(int64_t i, int64_t run, bool first) const {
    if (inverse != nullptr) inverse[positions[i]] = static_cast<Index>(run);
    if (counts != nullptr && first) starts[run] = static_cast<uint32_t>(i);
  }

  template <typename Team>
  MSHADOW_XINLINE void Finish(Team& team, int64_t runs, int64_t n) const {
    if (counts == nullptr) return;
    team.ForEach(runs, [&](int64_t run) {
      counts[run] = static_cast<Index>((run + 1 < runs ? starts[run + 1] : n) - starts[run]);
    });
  }
};

}  // namespace detail

namespace kv {

/// Finds the distinct keys, in ascending order. Keys that SortByKey() holds equal are one key, with
/// the bits of the first. It runs on the stream of `keys`, and does not wait.
/// \param keys up to 2^32 - 2 keys
/// \param unique as long as `keys`, which it may be; only the first `count` items are written
/// \param inverse for each key, its place in `unique`; may be empty
/// \param counts as `unique`: how often each key occurs; may be empty
/// \param count one element: the number of distinct keys
/// \throws Error if a length is wrong, or `Index` cannot count the keys.
template <typename Device, typename Key, typename Index>
void Unique(const Tensor<Device, 1, Key>& keys, Tensor<Device, 1, Key> unique,
            Tensor<Device, 1, Index> inverse, Tensor<Device, 1, Index> counts,
            Tensor<Device, 1, int64_t> count) {
  static_assert(std::is_integral_v<Index>, "inverse and counts must be integers");
  detail::Call<Device> call("kv::Unique", keys.stream_);
  const int64_t n = keys.size(0);
  detail::RequireBatch(call, n);
  detail::RequireShape(call, "count", count, Shape1(1));
  call.Require(static_cast<uint64_t>(n) <= uint64_t{detail::kHighest<Index>},
               "inverse and counts of this type cannot count ", n, " keys");
  auto* positions = call.template Scratch<uint32_t>(n);
  detail::FindDistinct(
      call, keys, unique, count.dptr_, positions,
      detail::InverseAndCounts<Index>{positions, call.template Scratch<uint32_t>(counts.size(0)),
                                      detail::Optional(call, "inverse", inverse, keys.shape_),
                                      detail::Optional(call, "counts", counts, keys.shape_)});
}

/// Unique() with no inverse or counts.
template <typename Device, typename Key>
void Unique(const Tensor<Device, 1, Key>& keys, Tensor<Device, 1, Key> unique,
            Tensor<Device, 1, int64_t> count) {
  Unique(keys, unique, Tensor<Device, 1, int64_t>(), Tensor<Device, 1, int64_t>(), count);
}

/// Unique() that waits, and returns the number of distinct keys.
template <typename Device, typename Key, typename Index = int64_t>
int64_t Unique(const Tensor<Device, 1, Key>& keys, Tensor<Device, 1, Key> unique,
               Tensor<Device, 1, Index> inverse, Tensor<Device, 1, Index> counts) {
  return detail::AwaitCount("kv::Unique", keys.stream_, [&](const auto& count) {
    Unique(keys, unique, inverse, counts, count);
  });
}

/// Unique() with no inverse or counts that waits, and returns the number of distinct keys.
template <typename Device, typename Key>
int64_t Unique(const Tensor<Device, 1, Key>& keys, Tensor<Device, 1, Key> unique) {
  return Unique(keys, unique, Tensor<Device, 1, int64_t>(), Tensor<Device, 1, int64_t>());
}

}  // namespace kv
}  // namespace mshadow
