/// \file
/// A kv::JaggedBatch as the device sees it, and the host's checks of it.
#pragma once

#include "jagged_batch.h"
#include "lookup.h"

namespace mshadow::detail {

/// What the host knows of one feature in a batch.
struct FeatureSource {
  static constexpr uint32_t kUnknown = 0xffffffffU;

  uint32_t place;        ///< In the batch's order.
  uint32_t begin, size;  ///< Of its keys, or both kUnknown.

  bool operator==(const FeatureSource& other) const {
    return place == other.place && begin == other.begin && size == other.size;
  }
};

/// What is wrong, if anything is `found`, with where a feature's keys begin and end.
struct FeatureProblem {
  bool found;
  Fault fault;
  int64_t value, limit;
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

  /// The bag that holds key `at`, of a feature that has `count` keys from `begin` on. The guess is
  /// right if all its bags have one length.
  MSHADOW_XINLINE int64_t BagOf(const FeatureSource& source, uint32_t begin, uint32_t count,
                                uint32_t at) const {
    const auto length = static_cast<uint32_t>(Max<int64_t>(1, by_bags(count).quotient));
    const int64_t guess = Min<int64_t>((at - begin) / length, bags - 1);
    const int64_t first = Offset(source, guess), end = Offset(source, guess + 1);
    if (first <= at && at < end) return guess;
    return FirstReached(0, bags - 1, [&](int64_t b) { return Offset(source, b + 1) > at; });
  }

  MSHADOW_XINLINE FeatureProblem ProblemOf(const FeatureSource& source, uint32_t features) const {
    const int64_t begin = Offset(source, 0), end = Offset(source, bags);
    const bool ends_all = source.place + 1 == features && !has_spare_keys;
    if (source.place == 0 && begin != 0) return {true, Fault::kBadStart, begin, 0};
    if (!IsSpan(begin, end, size) || (ends_all && end != size))
      return {true, Fault::kBadEnd, end, size};
    const bool sized = source.size != FeatureSource::kUnknown;
    return {sized && end - begin != source.size, Fault::kBadSize, end - begin, source.size};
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

/// Notes key `i` in its table's statistics, unless it has a row.
MSHADOW_XINLINE void CountAbsent(Counters& counters, int64_t i, int32_t row) {
  if (row == kPaddingRow) TallyApart(&counters.StripeOf(i).padding);
  if (row == kNoRow) TallyApart(&counters.StripeOf(i).count);
}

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

/// Gives a batch that has `lengths` its offsets, in scratch.
template <typename Device, typename Key, typename Offset>
void AddUpLengths(Call<Device>& call, const Tensor<Device, 1, Offset>& lengths,
                  BatchView<Key>* batch) {
  const int64_t bags = lengths.size(0);
  if (bags == 0) return;
  auto* sums = call.template Scratch<uint32_t>(bags + 1);
  RunTeam(call, bags, SumLengths<Offset>{lengths.dptr_, bags, batch->size, sums});
  batch->offsets = sums;
  batch->offset_type = BatchView<Key>::kSums;
}

}  // namespace mshadow::detail
