/// \file
/// From a kv::JaggedBatch to a lookup: its bags checked, and its keys copied table by table and
/// found. Nothing here changes a table, so a bad batch changes none.
#pragma once

#include "../exec/teams.h"
#include "jagged_batch.h"
#include "lookup.h"

namespace mshadow::detail {

/// What the host knows of one feature in a batch.
struct FeatureSource {
  static constexpr uint32_t kUnknown = 0xffffffffU;

  uint32_t place;        ///< In the batch's order.
  uint32_t begin, size;  ///< Of its keys, or both kUnknown.
};

/// A batch on the device. Its offsets' type is not compiled into every kernel.
template <typename Key>
struct BatchView {
  const Key* keys;
  const float* weights;
  const void* offsets;  ///< Null for bags of one length.
  enum { kInt64, kInt32, kSums } offset_type;
  int64_t size, bags;
  Divider by_bags;
  bool has_spare_keys;
  const FeatureSource* sources;

  /// Where bag `b` of a feature starts, for b up to `bags`.
  MSHADOW_XINLINE int64_t Offset(const FeatureSource& source, int64_t b) const {
    if (offsets == nullptr) return source.begin + b * by_bags(source.size).quotient;
    const int64_t at = source.place * bags + b;
    if (offset_type == kInt64) return static_cast<const int64_t*>(offsets)[at];
    const int32_t word = static_cast<const int32_t*>(offsets)[at];
    return offset_type == kSums ? int64_t{static_cast<uint32_t>(word)} : word;
  }
};

/// Turns lengths into offsets. A sum that wraps around shows as an offset that falls.
template <typename Offset>
struct SumLengths {
  const Offset* lengths;
  int64_t count, most;
  uint32_t* offsets;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    // A length that is out of range makes its own bag fall, and leaves the others to be checked.
    const auto length_of = [&](int64_t i) {
      const int64_t length = lengths[i];
      return static_cast<uint32_t>(length < 0 ? Max(length, -most - 1) : Min(length, most + 1));
    };
    const uint32_t total =
        team.Scan(count, length_of, [&](int64_t i, uint32_t before) { offsets[i] = before; });
    team.Once([&] { offsets[count] = total; });
  }
};

/// Checks where the features begin and end, and gives each its place in the lookup.
template <typename Key, typename DType>
struct PlaceFeatures {
  LookupView<Key, DType> lookup;
  BatchView<Key> batch;
  bool finds;
  TeamMemory teams;  ///< Null unless keys are to be added.
  FaultRecord* faults;

  struct Problem {
    bool found;
    Fault fault;
    int64_t value, limit;
  };

  MSHADOW_XINLINE Problem ProblemOf(const FeatureSource& source) const {
    const int64_t begin = batch.Offset(source, 0), end = batch.Offset(source, batch.bags);
    const bool ends_all = source.place + 1 == lookup.group.feature_count && !batch.has_spare_keys;
    if (source.place == 0 && begin != 0) return {true, Fault::kBadStart, begin, 0};
    if (!IsSpan(begin, end, batch.size) || (ends_all && end != batch.size))
      return {true, Fault::kBadEnd, end, batch.size};
    const bool sized = source.size != FeatureSource::kUnknown;
    return {sized && end - begin != source.size, Fault::kBadSize, end - begin, source.size};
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
      const Problem problem = ProblemOf(batch.sources[f]);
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
    const int64_t bag = record.pooled ? f * batch.bags + BagOf(f, i, source) : f;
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
    if (row == kPaddingRow) TallyApart(&counters.StripeOf(i).padding);
    if (row == kNoRow) TallyApart(&counters.StripeOf(i).count);
    if (i == starts[f]) AtomicAdd(&counters.lookups, starts[f + 1] - i);
  }

  /// The bag of feature `f` that holds key `i`. The guess is right if all have one length.
  MSHADOW_XINLINE int64_t BagOf(int64_t f, int64_t i, int64_t at) const {
    const FeatureSource source = batch.sources[f];
    const uint32_t start = lookup.record.starts[f], size = lookup.record.starts[f + 1] - start;
    const auto length = static_cast<uint32_t>(Max<int64_t>(1, batch.by_bags(size).quotient));
    const int64_t guess = Min<int64_t>(static_cast<uint32_t>(i - start) / length, batch.bags - 1);
    if ((batch.Offset(source, guess) <= at) & (at < batch.Offset(source, guess + 1))) return guess;
    return FirstReached(0, batch.bags - 1,
                        [&](int64_t b) { return batch.Offset(source, b + 1) > at; });
  }
};

/// A batch once the host has checked it.
template <typename Key>
struct CheckedBatch {
  kv::LookupShape shape;
  BatchView<Key> view;
  std::vector<FeatureSource> sources;
  std::vector<int64_t> most_keys;  ///< For each table.
  bool may_have_long_bags;
};

/// The order and the sizes of a batch's features. Sizes that are `even` must be multiples of
/// `bags`.
template <typename Device, typename Key, typename DType, typename Offset>
std::vector<FeatureSource> SourcesOf(const Call<Device>& call,
                                     const FeatureLayout<Device, Key, DType>& layout,
                                     const kv::JaggedBatch<Device, Key, Offset>& batch, bool even) {
  constexpr uint32_t kUnknown = FeatureSource::kUnknown;
  const size_t count = layout.features.size();
  const int64_t n = batch.keys.size(0);
  for (const size_t given : {batch.sizes.size(), batch.order.size()}) {
    call.Require(given == 0 || given == count, "the batch has sizes or an order for ", given,
                 " features, and the group has ", count);
  }
  std::vector<FeatureSource> sources(count, {kUnknown, kUnknown, kUnknown});
  int64_t end = 0;
  for (size_t place = 0; place < count; ++place) {
    const int64_t number = batch.order.empty() ? place : batch.order[place];
    RequireWithin(call, "the feature's number", number, 0, count - 1);
    FeatureSource& source = sources[layout.inner[number]];
    const char* label = layout.features[layout.inner[number]].label;
    Require(source.place == kUnknown, label, "it is in the batch twice");
    source.place = static_cast<uint32_t>(place);
    if (batch.sizes.empty() && !even) continue;
    const int64_t size = batch.sizes.empty() ? batch.bags : batch.sizes[place];
    const bool ends_all = place + 1 == count && !batch.has_spare_keys;
    Require(size >= 0 && (ends_all ? size == n - end : size <= n - end), label,
            "the lengths do not add up: it has ", size, " keys after ", end, ", and the batch has ",
            n);
    Require(!even || size == 0 || (batch.bags > 0 && size % batch.bags == 0), label, "its ", size,
            " keys do not make ", batch.bags, " bags of one length");
    source.begin = static_cast<uint32_t>(std::exchange(end, end + size));
    source.size = static_cast<uint32_t>(size);
  }
  return sources;
}

template <typename Device, typename Key, typename DType, typename Offset>
CheckedBatch<Key> CheckBatch(const Call<Device>& call,
                             const FeatureLayout<Device, Key, DType>& layout,
                             const kv::JaggedBatch<Device, Key, Offset>& batch) {
  const int64_t n = batch.keys.size(0), features = layout.features.size();
  RequireWithin(call, "the number of keys", n, 0, kMaxRows);
  RequireWithin(call, "the number of bags", batch.bags, 0, kMaxRows / features);
  RequireTensors(call, batch.keys);
  const auto all_bags = static_cast<index_t>(features * batch.bags);
  const Offset* offsets = Optional(call, "offsets", batch.offsets, Shape1(all_bags + 1));
  const Offset* lengths = Optional(call, "lengths", batch.lengths, Shape1(all_bags));
  const float* weights = Optional(call, "weights", batch.weights, batch.keys.shape_);
  call.Require(offsets == nullptr || lengths == nullptr, "give offsets or lengths, not both");
  call.Require(weights == nullptr || batch.pooled, "weights need a batch that is pooled");

  const bool even = offsets == nullptr && lengths == nullptr;
  using View = BatchView<Key>;
  CheckedBatch<Key> checked{
      {features, static_cast<int64_t>(layout.members.size()), n, batch.bags, batch.pooled,
       weights != nullptr},
      {batch.keys.dptr_, weights, offsets, sizeof(Offset) == 8 ? View::kInt64 : View::kInt32, n,
       batch.bags, Divider(batch.bags), batch.has_spare_keys, nullptr},
      SourcesOf(call, layout, batch, even),
      std::vector<int64_t>(layout.members.size()),
      false};
  for (int64_t f = 0; f < features; ++f) {
    const int64_t size = Min<int64_t>(checked.sources[f].size, n);
    int64_t& most = checked.most_keys[layout.features[f].table];
    most = Min(n, most + size);
    checked.may_have_long_bags |= batch.pooled && size > (even ? batch.bags : 1) * kPieceTerms;
  }
  return checked;
}

/// Fills `lookup` from a batch. `upload` holds the batch's sources first.
template <typename Device, typename Key, typename DType, typename Offset, typename Second>
void Arrange(Call<Device>& call, const Tensor<Device, 1, Offset>& lengths, BatchView<Key> batch,
             const Upload<FeatureSource, Second>& upload, const LookupView<Key, DType>& lookup,
             KeyUse use, const TeamMemory& teams = {}, uint32_t* arrivals = nullptr) {
  const ScratchScope::Frame frame(call);
  const int64_t bags = lookup.group.feature_count * batch.bags;
  if (lengths.size(0) > 0) {
    auto* sums = call.template Scratch<uint32_t>(bags + 1);
    RunTeam(call, bags, SumLengths<Offset>{lengths.dptr_, bags, batch.size, sums});
    batch.offsets = sums;
    batch.offset_type = BatchView<Key>::kSums;
  }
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
