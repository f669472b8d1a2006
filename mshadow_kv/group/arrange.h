/// \file
/// From a kv::JaggedBatch to a lookup: its bags checked, and its keys copied table by table and
/// found. Nothing here changes a table, so a bad batch changes none.
#pragma once

#include "../exec/teams.h"
#include "batch_view.h"

namespace mshadow::detail {

/// Checks where the features begin and end, and gives each its place in the lookup.
template <typename Key, typename DType>
struct PlaceFeatures {
  LookupView<Key, DType> lookup;
  BatchView<Key> batch;
  bool finds;
  TeamMemory teams;  ///< Null unless keys are to be added.
  FaultRecord* faults;

  MSHADOW_XINLINE FeatureProblem ProblemOf(const FeatureSource& source) const {
    return batch.ProblemOf(source, lookup.group.feature_count);
  }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const GroupView<Key, DType>& group = lookup.group;
    const LookupRecord<Key>& record = lookup.record;
    const bool valid = team.Union(group.feature_count, [&](int64_t f) {
      return uint32_t{ProblemOf(batch.sources[f]).found};
    }) == 0;
    team.Once([&] { *record.flags = {!valid, 0, 0, FeatureSource::kUnknown}; });
    const uint32_t total = team.Scan(
        group.feature_count,
        [&](int64_t f) {
          const FeatureSource source = batch.sources[f];
          return valid ? static_cast<uint32_t>(batch.Offset(source, batch.bags) -
                                               batch.Offset(source, 0))
                       : 0;
        },
        [&](int64_t f, uint32_t before) {
          record.starts[f] = before;
          record.source_starts[f] = static_cast<uint32_t>(batch.Offset(batch.sources[f], 0));
        });
    team.Once([&] {
      record.starts[group.feature_count] = total;
      record.table_starts[group.table_count] = total;
      record.offsets[group.feature_count * batch.bags] = total;
    });
    team.ForEach(group.table_count, [&](int64_t t) {
      record.table_starts[t] = record.starts[group.members[t].first_feature];
      record.versions[t] = finds ? group.VersionOf(t) : 0;
      if (teams.barriers == nullptr) return;
      teams.Reset(t);
      if (group.members[t].header->queue.low) AtomicStore(&record.flags->renews_queues, 1);
    });
    if (!valid) ReportFirst(team);
  }

  /// A fault in one feature moves all that follow it, so only the first is worth naming. A bag that
  /// falls is a likelier cause than its total.
  template <typename Team>
  MSHADOW_XINLINE void ReportFirst(Team& team) const {
    const uint32_t count = lookup.group.feature_count;
    uint32_t* first_bad = &lookup.record.flags->first_bad;
    team.ForEach(count, [&](int64_t f) {
      if (ProblemOf(batch.sources[f]).found) AtomicMin(first_bad, batch.sources[f].place);
    });
    const uint32_t last = AtomicLoad(first_bad);
    team.ForEach(count * batch.bags, [&](int64_t i) {
      const auto [f, b] = batch.by_bags(i);
      const FeatureSource source = batch.sources[f];
      if (source.place <= last && batch.Offset(source, b + 1) < batch.Offset(source, b))
        faults->Report(lookup.group.features[f].label, Fault::kBadBag, b, batch.size);
    });
    team.ForEach(count, [&](int64_t f) {
      if (batch.sources[f].place != last) return;
      const FeatureProblem problem = ProblemOf(batch.sources[f]);
      faults->Report(lookup.group.features[f].label, problem.fault, problem.value, problem.limit);
    });
  }
};

/// What becomes of a batch's keys.
enum class KeyUse { kCopy, kFind, kFindOrInsert };

/// Item `i` checks and copies bag `i`, and copies and finds key `i`.
template <typename Key, typename DType>
struct ArrangeBatch {
  LookupView<Key, DType> lookup;
  BatchView<Key> batch;
  int64_t bags_to_check;
  KeyUse use;
  uint32_t* arrivals;  ///< To be zeroed for the sums of long bags; may be null.
  FaultRecord* faults;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    // Bags may turn out bad meanwhile, but the features' bounds are sound.
    const uint32_t used = lookup.record.table_starts[lookup.group.table_count];
    if (i < used) CopyKey(i);
    if (i < bags_to_check && lookup.record.valid()) CopyBag(i);
  }

  MSHADOW_XINLINE void CopyBag(int64_t i) const {
    const LookupRecord<Key>& record = lookup.record;
    const auto [f, b] = batch.by_bags(i);
    const FeatureSource source = batch.sources[f];
    const int64_t begin = batch.Offset(source, b), end = batch.Offset(source, b + 1);
    if (end < begin) {
      AtomicStore(&record.flags->invalid, 1);
      return faults->Report(lookup.group.features[f].label, Fault::kBadBag, b, batch.size);
    }
    if (!record.pooled) return;
    record.offsets[i] = static_cast<uint32_t>(begin) - record.source_starts[f] + record.starts[f];
    if (static_cast<uint64_t>(end) - begin > kPieceTerms && Peek(&record.flags->has_long_bags) == 0)
      AtomicStore(&record.flags->has_long_bags, 1);
  }

  MSHADOW_XINLINE void CopyKey(int64_t i) const {
    const LookupRecord<Key>& record = lookup.record;
    const int64_t f = FirstReached(0, lookup.group.feature_count - 1,
                                   [&](int64_t each) { return record.starts[each + 1] > i; });
    const FeatureView<Key, DType>& feature = lookup.group.features[f];
    const uint32_t source = record.SourceOf(i, f);
    const Key key = batch.keys[source];
    const int64_t bag = record.pooled ? f * batch.bags + BagOf(f, source) : f;
    const bool is_padding = feature.has_padding && key == feature.padding;
    const int32_t row = is_padding             ? kPaddingRow
                        : use == KeyUse::kCopy ? kNoRow
                                               : feature.header->occupancy.index.Find(key);
    record.keys[i] = key;
    record.rows[i] = row;
    record.bag_of[i] = static_cast<uint32_t>(bag);
    if (record.weights != nullptr) record.weights[i] = batch.weights[source];
    if (is_padding && feature.mean && record.padded != nullptr) AtomicAdd(record.padded + bag, 1);
    if (arrivals != nullptr && i % kPieceTerms == 0) arrivals[i / kPieceTerms] = 0;
    if (use == KeyUse::kFind) Count(feature.header->counters, f, i, row);
  }

  /// For the table's statistics, which an insert keeps by itself.
  MSHADOW_XINLINE void Count(Counters& counters, int64_t f, int64_t i, int32_t row) const {
    const uint32_t* starts = lookup.record.starts;
    CountAbsent(counters, i, row);
    if (i == starts[f]) AtomicAdd(&counters.lookups, starts[f + 1] - i);
  }

  MSHADOW_XINLINE int64_t BagOf(int64_t f, uint32_t at) const {
    const LookupRecord<Key>& record = lookup.record;
    return batch.BagOf(batch.sources[f], record.source_starts[f],
                       record.starts[f + 1] - record.starts[f], at);
  }
};

/// Fills `lookup` from a batch. `upload` holds the batch's sources first.
template <typename Device, typename Key, typename DType, typename Offset, typename Second>
void Arrange(Call<Device>& call, const Tensor<Device, 1, Offset>& lengths, BatchView<Key> batch,
             const Upload<FeatureSource, Second>& upload, const LookupView<Key, DType>& lookup,
             KeyUse use, const TeamMemory& teams = {}, uint32_t* arrivals = nullptr) {
  const ScratchScope::Frame frame(call);
  const int64_t bags = lookup.group.feature_count * batch.bags;
  AddUpLengths(call, lengths, &batch);
  batch.sources = upload.first();
  FaultRecord* faults = call.faults().record;
  if (lookup.record.padded != nullptr) call.Zero(lookup.record.padded, bags * sizeof(uint32_t));
  upload.ThenRun(call,
                 PlaceFeatures<Key, DType>{lookup, batch, use != KeyUse::kCopy, teams, faults});
  const int64_t to_check = lookup.record.pooled || batch.offsets != nullptr ? bags : 0;
  ForEach(call, Max(batch.size, to_check),
          ArrangeBatch<Key, DType>{lookup, batch, to_check, use, arrivals, faults});
}

}  // namespace mshadow::detail
