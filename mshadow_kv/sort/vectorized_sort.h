/// \file
/// The sort by segment id and then by value.
#pragma once

#include "segmented_sort.h"

namespace mshadow {
namespace detail {

/// Finds the segments' offsets if their ids already ascend; otherwise it asks for a full sort.
template <typename Id>
struct FindGroups {
  struct Result {
    uint32_t groups;
    uint32_t ungrouped;
  };

  const Id* ids;
  int64_t n;
  KeyOrder<Id> order;
  uint32_t* offsets;
  Result* result;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const auto changes = [&](int64_t i) {
      return BitCast<BitsOf<Id>>(ids[i]) != BitCast<BitsOf<Id>>(ids[i + 1]);
    };
    // Ids that are equal in other bits, as -0 and +0 are, would have to move with their values.
    const bool grouped = team.template Count<kScansInFlight>(n - 1, [&](int64_t i) {
      return changes(i) & (order(ids[i + 1]) <= order(ids[i]));
    }) == 0;
    const auto note = [&](int64_t i, bool changed, int64_t before) {
      if (changed) offsets[before + 1] = static_cast<uint32_t>(i + 1);
    };
    const int64_t groups =
        grouped ? team.template Enumerate<kScansInFlight>(n - 1, changes, note) + 1 : 0;
    team.Once([&] {
      offsets[0] = 0;
      offsets[groups] = static_cast<uint32_t>(n);
      *result = {static_cast<uint32_t>(groups), !grouped};
    });
  }
};

}  // namespace detail

/// Sorts both tensors in place, ascending by segment id and then by value, and stably. Both are
/// ordered as SortByKey() orders keys. Ids may come in any order, but it is several times faster if
/// they already ascend; the device finds that out. It runs on the stream of `values`, and does not
/// wait.
/// \throws Error if the lengths differ, the two overlap, or there are over 2^32 - 2 values.
template <typename Device, typename Value, typename Id>
void VectorizedSort(Tensor<Device, 1, Value> values, Tensor<Device, 1, Id> segments) {
  using Groups = detail::FindGroups<Id>;
  detail::Call<Device> call("VectorizedSort", values.stream_);
  const int64_t n = values.size(0);
  detail::RequirePairs(call, values, segments);
  detail::RequireBatch(call, n);
  if (n < 2) return;
  auto* offsets = call.template Scratch<uint32_t>(n + 1);
  auto* result = call.template Scratch<typename Groups::Result>(1);
  RunTeam(call, n, Groups{segments.dptr_, n, detail::KeyOrder<Id>(), offsets, result});

  // The device skips either the first of these, or the other two.
  SortSegments(call, detail::Pairs<Value, detail::NoValue>{values.dptr_, nullptr}, n,
               detail::OffsetSegments<uint32_t>{offsets, n, &result->groups}, true);
  detail::SortInPlace(call, detail::PairsOf<Device>(values.dptr_, segments.dptr_), n, true,
                      &result->ungrouped);
  detail::SortInPlace(call, detail::PairsOf<Device>(segments.dptr_, values.dptr_), n, true,
                      &result->ungrouped);
}

}  // namespace mshadow
