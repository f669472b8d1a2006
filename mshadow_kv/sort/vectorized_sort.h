/// \file
/// The sort by segment id and then by value.
#pragma once

#include "segmented_sort.h"

namespace mshadow {
namespace detail {

/// What the sorts of VectorizedSort() have to do, which only the device knows.
struct SegmentSurvey {
  uint32_t value_bytes, id_bytes;  ///< For SortJob::needed.
  uint32_t groups;
};

template <typename Id>
struct SurveyIds {
  const Id* ids;
  int64_t n;
  KeyOrder<Id> order;
  SegmentSurvey* survey;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    constexpr uint32_t kDescends = kEveryByte + 1, kAmbiguous = 2 * kDescends;
    const uint32_t seen = team.template Union<kScansInFlight>(n, [&](int64_t i) {
      const auto rank = order(ids[i]), next = order(ids[Min(i + 1, n - 1)]);
      return NonzeroBytes(rank ^ next) | (next < rank ? kDescends : 0) |
             (order.Recoverable(ids[i]) ? 0 : kAmbiguous);
    });
    team.Once([&] {
      // Ids that are equal in other bits, as -0 and +0 are, have to move with their values.
      survey->value_bytes = (seen & kAmbiguous) != 0 ? kEveryByte : 0;
      survey->id_bytes = seen >= kDescends ? seen & kEveryByte : 0;
    });
  }
};

/// Finds the offsets of the segments, once their ids ascend.
template <typename Id>
struct FindGroups : SurveyIds<Id> {
  uint32_t* offsets;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t changes = team.template Enumerate<kScansInFlight>(
        this->n - 1,
        [&](int64_t i) { return this->order(this->ids[i]) != this->order(this->ids[i + 1]); },
        [&](int64_t i, bool changed, int64_t before) {
          if (changed) offsets[before + 1] = static_cast<uint32_t>(i + 1);
        });
    team.Once([&] {
      offsets[0] = 0;
      offsets[changes + 1] = static_cast<uint32_t>(this->n);
      this->survey->groups = static_cast<uint32_t>(changes + 1);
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
  detail::Call<Device> call("VectorizedSort", values.stream_);
  const int64_t n = values.size(0);
  detail::RequirePairs(call, values, segments);
  detail::RequireBatch(call, n);
  if (n < 2) return;
  auto* offsets = call.template Scratch<uint32_t>(n + 1);
  auto* survey = call.template Scratch<detail::SegmentSurvey>(1);
  const detail::SurveyIds<Id> ids{segments.dptr_, n, detail::KeyOrder<Id>(), survey};
  RunTeam(call, n, ids);
  if constexpr (detail::kIsReal<Id>) {
    Sort(call, detail::InPlace(detail::PairsOf<Device>(values.dptr_, segments.dptr_), n, true,
                               &survey->value_bytes));
  }
  Sort(call, detail::InPlace(detail::PairsOf<Device>(segments.dptr_, values.dptr_), n, true,
                             &survey->id_bytes));
  RunTeam(call, n, detail::FindGroups<Id>{ids, offsets});
  SortSegments(call, detail::Pairs<Value, detail::NoValue>{values.dptr_, nullptr}, n,
               detail::OffsetSegments<uint32_t>{offsets, n, &survey->groups}, true);
}

}  // namespace mshadow
