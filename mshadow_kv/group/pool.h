/// \file
/// A lookup's output: a row for each sample with its features side by side, or one for each key.
#pragma once

#include "table_summer.h"

namespace mshadow::detail {

/// A feature that follows one of odd width starts anywhere.
template <typename DType, int n>
MSHADOW_XINLINE void StoreAnywhere(DType* at, const Packet<DType, n>& packet) {
#ifdef __CUDA_ARCH__
  if (reinterpret_cast<uintptr_t>(at) % PacketAlignment(n, sizeof(DType)) != 0) {
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) at[i] = packet[i];
    return;
  }
#endif
  StorePacket(at, packet);
}

/// The bags of a piece or less, empty ones too, whatever their widths. An item is one slot of a few
/// samples: their loads overlap even where each bag has one key, and neighbours write whole lines.
template <int packet, typename Key, typename DType, typename Lookup>
struct PoolShortBags {
  static constexpr int kSamples = 4;
  /// A tile's items, a block of ForEach(), have the same few features, and so end together.
  static constexpr int kLogTile = 8, kLogMostSlots = 5;

  Lookup lookup;
  Matrix<DType> out;
  uint32_t slots;
  int log_slots;  ///< Of a tile.
  Divider tiles_across;

  PoolShortBags(const Lookup& view, const Matrix<DType>& to, int64_t slot_count)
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
    const uint32_t own = lookup.group.features[f].packet;
    own == packet       ? Pool<packet>(f, slot, first)
    : own == packet / 2 ? Pool<packet / 2>(f, slot, first)
                        : Pool<1>(f, slot, first);
  }

  template <int n>
  MSHADOW_XINLINE void Pool(uint32_t f, uint32_t slot, int64_t first) const {
    const LookupRecord<Key>& record = lookup.record;
    const FeatureView<Key, DType>& feature = lookup.group.features[f];
    const auto bag = static_cast<uint32_t>(f * out.rows + first);
    const auto samples = static_cast<uint32_t>(Min<int64_t>(kSamples, out.rows - first));
    const uint32_t x = (slot - feature.first_slot) * n;
    const bool valid = record.valid();
    uint32_t offsets[kSamples + 1], rounds = 0;
    MSHADOW_UNROLL
    for (uint32_t k = 0; k <= kSamples; ++k)
      offsets[k] = valid ? record.offsets[bag + Min(k, samples)] : 0;
    const auto length = [&](int k) { return offsets[k + 1] - offsets[k]; };
    MSHADOW_UNROLL
    for (int k = 0; k < kSamples; ++k)
      rounds = Max(rounds, length(k) <= kPieceTerms ? length(k) : 0);

    const auto rows = lookup.RowsOf(feature);
    const auto column = ColumnOf<n>(rows, x);
    using Term = decltype(column(0));
    Packet<Accumulator<DType>, n> sums[kSamples] = {};
    MSHADOW_ROLLED
    for (uint32_t round = 0; round < rounds; ++round) {
      int32_t found[kSamples];
      Term terms[kSamples];
      MSHADOW_UNROLL
      for (int k = 0; k < kSamples; ++k)
        found[k] = round < length(k) ? record.rows[offsets[k] + round] : kNoRow;
      MSHADOW_UNROLL
      for (int k = 0; k < kSamples; ++k) terms[k] = found[k] >= 0 ? column(found[k]) : Term{};
      MSHADOW_UNROLL
      for (int k = 0; k < kSamples; ++k) {
        const float weight = found[k] >= 0 ? record.Weight(offsets[k] + round) : 0;
        sums[k] += CastPacket<Accumulator<DType>>(terms[k]) * weight;
      }
    }
    DType* to = out.Row(first) + feature.column + x;
    const bool mean = feature.mean && valid;
    MSHADOW_UNROLL
    for (uint32_t k = 0; k < kSamples; ++k) {
      if (k >= samples || length(k) > kPieceTerms) continue;
      StoreAnywhere(to + k * out.stride,
                    Divided<DType>(sums[k], mean ? record.CountOf(bag + k) : 1));
    }
  }
};

/// The other bags, as a list for SumRuns().
template <typename Key, typename DType>
struct LongBags {
  static constexpr int kItemsPerGroup = 128;  ///< Most launches find no bag, and should end soon.

  LookupView<Key, DType> lookup;
  int64_t size;

  MSHADOW_XINLINE ScaledRow<Accumulator<DType>> term(int64_t i) const {
    const int32_t row = lookup.record.rows[i];
    if (row < 0) return {kNoTerm, 0};
    return {static_cast<uint32_t>(row), lookup.record.Weight(i)};
  }

  MSHADOW_XINLINE int64_t used() const {
    return lookup.record.flags->has_long_bags != 0 ? lookup.used() : 0;
  }

  /// Returns whether key `i` is in a long bag.
  MSHADOW_ANY_CALLEE
  template <typename Emit>
  MSHADOW_XINLINE bool EmitAt(int64_t i, bool may_begin, const Emit& emit) const {
    const uint32_t bag = lookup.record.bag_of[i];
    const Run run{bag, lookup.record.offsets[bag], lookup.record.offsets[bag + 1]};
    if (run.end - run.begin <= kPieceTerms) return false;
    if (may_begin) EmitPieces(run, i, i + 1, emit);
    return true;
  }

  template <typename Emit>
  void Pieces(int64_t begin, int64_t end, const Emit& emit) const {
    for (int64_t i = begin, last = Min(end, used()); i < last; ++i) EmitAt(i, true, emit);
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Term, typename Emit>
  __device__ void Tile(int64_t begin, int64_t end, Term* terms, uint32_t* /*workspace*/,
                       const Emit& emit) const {
    const int64_t reach = Min(used(), end + kPieceTerms);
    MSHADOW_ROLLED
    for (int64_t i = begin + threadIdx.x; i < reach; i += SumTuning::kThreads) {
      if (EmitAt(i, i < end, emit)) terms[i - begin] = term(i);
    }
  }
#endif
};

/// A sink for one bag.
template <typename DType>
struct StoreBag {
  DType* to;
  uint32_t count;

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& /*run*/,
                              const Sum& sum) const {
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      StoreAnywhere(to + x, Divided<DType>(sum(x, width), count));
    });
  }
};

template <typename Device, typename DType, typename Lookup>
struct StoreBags {
  Lookup lookup;
  Matrix<DType> out;

  MSHADOW_XINLINE const StoreBags& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Piece& piece, const Term* terms,
                           const Tree& tree) const {
    const uint32_t bag = piece.run.row;
    const auto [f, sample] = lookup.record.bags(bag);
    const auto& feature = lookup.group.features[f];
    const RunSummer<n, decltype(lookup.RowsOf(feature)), StoreBag<DType>> summer{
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

/// The scratch of the long bags of `n` keys, if there may be any. Its arrivals must be zeroed.
template <typename Device, typename Key, typename DType>
auto TreeForBags(Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout, int64_t n,
                 bool needed) {
  return PieceTree<Accumulator<DType>>::InScratch(
      call, call.template Scratch<uint32_t>(needed ? ArrivalsFor(n) : 0), n,
      RoundUp(layout.widest, layout.kPacket));
}

/// `lookup` is a LookupView, or one that has its own `RowsOf()`.
template <typename Device, typename Key, typename DType, typename Lookup>
void WritePooled(const Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout,
                 const Lookup& lookup, const Matrix<DType>& out,
                 const PieceTree<Accumulator<DType>>& tree) {
  constexpr int kPacket = kPacketSize<Device, DType>;
  const PoolShortBags<kPacket, Key, DType, Lookup> short_bags(lookup, out, layout.slots);
  ForEach(call, short_bags.items(), short_bags);
  if (tree.arrivals == nullptr) return;
  RunSums(call, LongBags<Key, DType>{lookup, lookup.record.size},
          TableSummer<kPacket, Accumulator<DType>, StoreBags<Device, DType, Lookup>>{
              {lookup, out}, layout.BusiestColumns(), tree});
}

template <typename Device, typename Key, typename DType>
void WriteOutput(const Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout,
                 const LookupView<Key, DType>& lookup, const Matrix<DType>& out,
                 const PieceTree<Accumulator<DType>>& tree) {
  if (lookup.record.pooled) return WritePooled(call, layout, lookup, out, tree);
  for (const uint32_t width : layout.widths) {
    CopyRows<DType>(call, out.rows, width, PacksRows<Device>(out),
                    KeyRowRoute<Key, DType>{lookup, out, width});
  }
}

}  // namespace mshadow::detail
