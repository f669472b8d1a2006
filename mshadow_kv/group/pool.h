/// \file
/// A lookup's output: a row for each sample with its features side by side, or one for each key.
#pragma once

#include "long_bags.h"

namespace mshadow::detail {

/// The short bags of all features, whatever their widths. An item is one slot of a few samples.
template <int packet, typename Key, typename DType>
struct PoolShortBags {
  static constexpr int kSamples = 4;
  /// A tile's items, a block of ForEach(), have the same few features, and so end together.
  static constexpr int kLogTile = 8, kLogMostSlots = 5;

  LookupView<Key, DType> lookup;
  Matrix<DType> out;
  uint32_t slots;
  int log_slots;  ///< Of a tile.
  Divider tiles_across;

  PoolShortBags(const LookupView<Key, DType>& view, const Matrix<DType>& to, int64_t slot_count)
      : lookup(view),
        out(to),
        slots(static_cast<uint32_t>(slot_count)),
        log_slots(Min(kLogMostSlots, CeilLog2(slot_count))),
        tiles_across(CeilDiv(slot_count, 1 << log_slots)) {}

  int64_t items() const {
    return CeilDiv(out.rows, kSamples << (kLogTile - log_slots)) * tiles_across.divisor()
           << kLogTile;
  }

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [down, across] = tiles_across(i >> kLogTile);
    const auto within = static_cast<uint32_t>(i % (1 << kLogTile));
    const auto slot = static_cast<uint32_t>(across << log_slots) + within % (1U << log_slots);
    const int64_t first = ((down << (kLogTile - log_slots)) + (within >> log_slots)) * kSamples;
    if (slot >= slots || first >= out.rows) return;
    const uint32_t f = lookup.group.slot_features[slot];
    const FeatureView<Key, DType>& feature = lookup.group.features[f];
    const auto count = static_cast<uint32_t>(Min<int64_t>(kSamples, out.rows - first));
    PoolSlot<packet>(Bags(lookup.record, f * out.rows + first, count, feature.mean), count, feature,
                     lookup.RowsOf(feature), slot - feature.first_slot, out.Row(first), out.stride);
  }

 private:
  struct Bags {
    static constexpr int kAtOnce = kSamples;

    const LookupRecord<Key>& record;
    uint32_t first;
    bool mean;
    uint32_t offsets[kSamples + 1];

    MSHADOW_XINLINE Bags(const LookupRecord<Key>& of, int64_t bag, uint32_t count, bool is_mean)
        : record(of), first(static_cast<uint32_t>(bag)) {
      const bool valid = record.valid();
      mean = is_mean && valid;
      MSHADOW_UNROLL
      for (uint32_t k = 0; k <= kSamples; ++k)
        offsets[k] = valid ? record.offsets[first + Min(k, count)] : 0;
    }

    MSHADOW_XINLINE uint32_t Length(int k) const { return offsets[k + 1] - offsets[k]; }
    MSHADOW_XINLINE int32_t Row(int k, uint32_t i) const { return record.rows[offsets[k] + i]; }
    MSHADOW_XINLINE float Weight(int k, uint32_t i) const { return record.Weight(offsets[k] + i); }
    MSHADOW_XINLINE uint32_t Divisor(int k) const { return mean ? record.CountOf(first + k) : 1; }
  };
};

/// The keys of a lookup, for LongBags.
template <typename Key, typename DType>
struct RecordedKeys {
  LookupView<Key, DType> lookup;

  MSHADOW_XINLINE int64_t used() const {
    return lookup.record.flags->has_long_bags != 0 ? lookup.used() : 0;
  }

  MSHADOW_XINLINE Run BagOf(int64_t i) const {
    const uint32_t bag = lookup.record.bag_of[i];
    return {bag, lookup.record.offsets[bag], lookup.record.offsets[bag + 1]};
  }

  MSHADOW_XINLINE ScaledRow<Accumulator<DType>> TermOf(const Run& /*bag*/, int64_t i,
                                                       bool /*counted*/) const {
    const int32_t row = lookup.record.rows[i];
    if (row < 0) return {kNoTerm, 0};
    return {static_cast<uint32_t>(row), lookup.record.Weight(i)};
  }
};

template <typename Device, typename Key, typename DType>
struct StoreBags {
  LookupView<Key, DType> lookup;
  Matrix<DType> out;

  MSHADOW_XINLINE const StoreBags& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Piece& piece, const Term* terms,
                           const Tree& tree) const {
    const uint32_t bag = piece.run.row;
    const auto [f, sample] = lookup.record.bags(bag);
    const auto& feature = lookup.group.features[f];
    const RunSummer<n, Matrix<DType>, StoreBag<DType>> summer{
        lookup.RowsOf(feature),
        {out.Row(sample) + feature.column, feature.mean ? lookup.record.CountOf(bag) : 1},
        ColumnsOfRow<n>(feature.width, Device::kDevCPU),
        tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

/// The row of each key whose table has one `width`, at the key's place in the batch.
template <typename Key, typename DType>
struct KeyRowRoute {
  LookupView<Key, DType> lookup;
  Matrix<DType> out;
  uint32_t width;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    if (i >= lookup.used()) return {nullptr, out.Row(i)};
    const uint32_t f = lookup.record.bag_of[i];
    const int32_t row = lookup.record.rows[i];
    const FeatureView<Key, DType>& feature = lookup.group.features[f];
    if (feature.width != width) return {};
    return {row >= 0 ? lookup.RowsOf(feature).Row(row) : nullptr,
            out.Row(lookup.record.SourceOf(i, f))};
  }
};

template <typename Device, typename Key, typename DType>
void WritePooled(const Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout,
                 const LookupView<Key, DType>& lookup, const Matrix<DType>& out,
                 const PieceTree<Accumulator<DType>>& tree) {
  constexpr int kPacket = kPacketSize<Device, DType>;
  const PoolShortBags<kPacket, Key, DType> short_bags(lookup, out, layout.slots);
  ForEach(call, short_bags.items(), short_bags);
  if (tree.arrivals == nullptr) return;
  RunSums(call, LongBags<RecordedKeys<Key, DType>>{{lookup}, lookup.record.size},
          TableSummer<kPacket, Accumulator<DType>, StoreBags<Device, Key, DType>>{
              {lookup, out}, layout.BusiestColumns(), tree});
}

template <typename Device, typename Key, typename DType>
void WriteOutput(const Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout,
                 const LookupView<Key, DType>& lookup, const Matrix<DType>& out,
                 const PieceTree<Accumulator<DType>>& tree) {
  if (lookup.record.pooled) return WritePooled(call, layout, lookup, out, tree);
  for (const uint32_t width : layout.widths) {
    CopyRows<DType>(call, out.rows, width, PacksRowsOf<Device>(width, out),
                    KeyRowRoute<Key, DType>{lookup, out, width});
  }
}

}  // namespace mshadow::detail
