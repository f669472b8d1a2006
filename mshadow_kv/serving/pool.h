/// \file
/// The pooled output of a kv::ServingGroup. No gradient will come, so nothing is copied or kept:
/// one launch checks the bags and finds and pools the short ones, and a second takes the rest.
#pragma once

#include "../embedding/quantized_rows.h"
#include "../exec/for_each_tile.h"
#include "../group/batch_view.h"
#include "../group/long_bags.h"

namespace mshadow::detail {

/// A batch, with its features' tables and its output.
template <typename Key, typename DType>
struct ServedBatch : BatchView<Key> {
  const FeatureView<Key, DType>* features;
  const QuantizedMatrix<DType>* tables;  ///< For each feature.
  const uint32_t* feature_at;            ///< For each place in the batch.
  uint32_t feature_count;
  /// The group's own, and set for good by the first long bag. So no launch has to clear it.
  uint32_t* has_had_long_bags;
  Matrix<DType> out;

  /// Bad offsets may give one key to the bags of two tables, so sums must test its row.
  MSHADOW_XINLINE QuantizedMatrix<DType> RowsOf(uint32_t f) const {
    QuantizedMatrix<DType> rows = tables[f];
    rows.rows = features[f].header->occupancy.extent;
    return rows;
  }

  MSHADOW_XINLINE int32_t Find(const FeatureView<Key, DType>& feature, const Index<Key>& index,
                               int64_t i) const {
    const Key key = this->keys[i];
    return feature.has_padding && key == feature.padding ? kPaddingRow : index.Find(key);
  }

  MSHADOW_XINLINE float Weight(int64_t i) const {
    return this->weights != nullptr ? this->weights[i] : 1;
  }
};

/// A body for ForEachTile(), whose tile is some neighbouring bags of one feature.
template <int packet, typename Key, typename DType>
struct ServeShortBags {
  /// That leaves the 64 registers which the sums of two packets of halves need.
  static constexpr int kWarpsEach = 32;
  static constexpr int kLogMostBags = 5, kMostBags = 1 << kLogMostBags;

  struct alignas(16) Workspace {
    uint32_t begins[kMostBags], lengths[kMostBags];
    int32_t rows[kPieceTerms][kMostBags];
  };

  ServedBatch<Key, DType> batch;
  int log_bags;  ///< Of a tile.
  Divider by_features;
  bool packs;          ///< Whether every feature's columns are whole, aligned packets.
  uint32_t* arrivals;  ///< To be zeroed for the sums of long bags; may be null.
  FaultRecord* faults;

  /// A tile has about as many keys as a warp has lanes, or fewer if the GPU would be short of work.
  static int LogBags(int64_t bags, int64_t keys) {
    constexpr int64_t kEnoughTiles = 1 << 11;
    const int64_t most =
        Min(kMostBags * bags / Max<int64_t>(Max(keys, bags), 1), bags / kEnoughTiles);
    return CeilLog2(Max<int64_t>(most, Bags::kAtOnce));
  }

  /// A feature's first tile checks where it begins and ends.
  MSHADOW_XINLINE int64_t TilesEach() const {
    return 1 + ((batch.bags + (1 << log_bags) - 1) >> log_bags);
  }

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t tile, Workspace& shared) const {
    const DivMod at = by_features(tile);
    const auto f = static_cast<uint32_t>(at.remainder);
    const int64_t step = TilesEach() * batch.feature_count * lanes.count();
    MSHADOW_ROLLED
    for (int64_t i = tile * lanes.count() + lanes.index();
         arrivals != nullptr && i * kPieceTerms < batch.size; i += step)
      arrivals[i] = 0;
    if (at.quotient == 0) return CheckFeature(lanes, f);

    const int64_t first = (at.quotient - 1) << log_bags;
    const FeatureView<Key, DType> feature = batch.features[f];
    const QuantizedMatrix<DType> rows = batch.RowsOf(f);
    const uint32_t longest = FindRows(lanes, feature, batch.sources[f], first, shared);
    lanes.Sync();

    const auto count = static_cast<uint32_t>(Min<int64_t>(1 << log_bags, batch.bags - first));
    if (longest <= 1 && packs && batch.weights == nullptr)
      return DecodeRows(lanes, rows, shared.rows[0], count, batch.out.Row(first) + feature.column);
    const uint32_t slots = feature.width / feature.packet;
    MSHADOW_ROLLED
    for (uint32_t item = lanes.index(); item < (count + Bags::kAtOnce - 1) / Bags::kAtOnce * slots;
         item += lanes.count()) {
      const uint32_t bag = item / slots * Bags::kAtOnce;
      PoolSlot<packet>(Bags{batch, feature, shared, bag}, count - bag, feature, rows, item % slots,
                       batch.out.Row(first + bag), batch.out.stride);
    }
  }

 private:
  struct Bags {
    static constexpr int kAtOnce = 2;

    const ServedBatch<Key, DType>& batch;
    const FeatureView<Key, DType>& feature;
    const Workspace& shared;
    uint32_t first;

    MSHADOW_XINLINE uint32_t Length(int k) const { return shared.lengths[first + k]; }
    MSHADOW_XINLINE int32_t Row(int k, uint32_t i) const { return shared.rows[i][first + k]; }
    MSHADOW_XINLINE float Weight(int k, uint32_t i) const {
      return batch.Weight(shared.begins[first + k] + i);
    }
    MSHADOW_XINLINE uint32_t Divisor(int k) const {
      uint32_t count = 0;
      MSHADOW_ROLLED
      for (uint32_t i = 0; feature.mean && i < Length(k); ++i) count += Row(k, i) != kPaddingRow;
      return count;
    }
  };

  /// Most features have one key in a bag. With no sums to keep, that is a tenth faster.
  MSHADOW_XINLINE void DecodeRows(const Lanes& lanes, const QuantizedMatrix<DType>& table,
                                  const int32_t* found, uint32_t count, DType* to) const {
    constexpr int kInFlight = 4;
    const auto cols = static_cast<uint32_t>(table.cols);
    int log_across = 0;
    while (1 << log_across < lanes.count() && uint32_t{packet} << log_across < cols) ++log_across;
    const uint32_t down = lanes.count() >> log_across;
    Specialized(table, [&](const auto& rows) {
      MSHADOW_ROLLED
      for (uint32_t x = (lanes.index() & ((1 << log_across) - 1)) * packet; x < cols;
           x += packet << log_across) {
        const auto column = ColumnOf<packet>(rows, x);
        MSHADOW_ROLLED
        for (uint32_t k = lanes.index() >> log_across; k < count; k += kInFlight * down) {
          decltype(column(0)) terms[kInFlight];
          MSHADOW_UNROLL
          for (int u = 0; u < kInFlight; ++u)
            terms[u] = PacketOrZeros(column, k + u * down < count ? found[k + u * down] : kNoTerm);
          MSHADOW_UNROLL
          for (int u = 0; u < kInFlight; ++u) {
            Packet<float, packet> sum{};  // As in a sum, -0 becomes +0.
            sum += CastPacket<float>(terms[u]);
            if (k + u * down < count)
              StorePacket(to + (k + u * down) * batch.out.stride + x, CastPacket<DType>(sum));
          }
        }
      }
    });
  }

  /// Each bag has an equal share of the lanes, and one whose offsets are bad counts as empty.
  /// Returns the greatest length.
  MSHADOW_XINLINE uint32_t FindRows(const Lanes& lanes, const FeatureView<Key, DType>& feature,
                                    const FeatureSource source, int64_t first,
                                    Workspace& shared) const {
    uint32_t longest = 0;
    const Index<Key> index = feature.header->occupancy.index;
    const uint32_t share = Max(1, lanes.count() >> log_bags), own = lanes.index() >> log_bags;
    MSHADOW_ROLLED
    for (int k = lanes.index() & ((1 << log_bags) - 1); k < 1 << log_bags; k += lanes.count()) {
      const int64_t begin = batch.Offset(source, Min(first + k, batch.bags));
      const int64_t end = batch.Offset(source, Min(first + k + 1, batch.bags));
      const auto length = static_cast<uint32_t>(IsSpan(begin, end, batch.size) ? end - begin : 0);
      if (own == 0) shared.begins[k] = static_cast<uint32_t>(begin), shared.lengths[k] = length;
      if (own == 0 && length == 0) shared.rows[0][k] = kNoRow;
      longest = Max(longest, length);
      if (end < begin) faults->Report(feature.label, Fault::kBadBag, first + k, batch.size);
      if (length > kPieceTerms && Peek(batch.has_had_long_bags) == 0)
        AtomicStore(batch.has_had_long_bags, 1);
      MSHADOW_ROLLED
      for (uint32_t i = own; i < length && length <= kPieceTerms; i += share) {
        const int32_t row = shared.rows[i][k] = batch.Find(feature, index, begin + i);
        CountAbsent(feature.header->counters, begin + i, row);
      }
    }
    return lanes.Reduce(longest, [](uint32_t a, uint32_t b) { return Max(a, b); });
  }

  /// A fault in one feature moves all that follow it, so only the first is worth naming. A bag that
  /// falls is a likelier cause than its total, and is reported by its own tile.
  MSHADOW_XINLINE void CheckFeature(const Lanes& lanes, uint32_t f) const {
    const FeatureSource source = batch.sources[f];
    const FeatureProblem problem = batch.ProblemOf(source, batch.feature_count);
    if (!problem.found) {
      const int64_t keys = batch.Offset(source, batch.bags) - batch.Offset(source, 0);
      if (lanes.leader()) AtomicAdd(&batch.features[f].header->counters.lookups, keys);
      return;
    }
    int causes = 0;
    MSHADOW_ROLLED
    for (uint32_t place = 0; place <= source.place && lanes.Sum(causes) == 0; ++place) {
      const FeatureSource other = batch.sources[batch.feature_at[place]];
      causes |= place < source.place && batch.ProblemOf(other, batch.feature_count).found;
      MSHADOW_ROLLED
      for (int64_t b = lanes.index(); b < batch.bags; b += lanes.count())
        causes |= batch.Offset(other, b + 1) < batch.Offset(other, b);
    }
    if (lanes.Sum(causes) == 0)
      faults->Report(batch.features[f].label, problem.fault, problem.value, problem.limit);
  }
};

/// The keys, for LongBags.
template <typename Key, typename DType>
struct ServedKeys {
  ServedBatch<Key, DType> batch;

  MSHADOW_XINLINE int64_t used() const {
    return AtomicLoad(batch.has_had_long_bags) != 0 && batch.bags > 0 ? batch.size : 0;
  }

  /// An empty run if no bag holds key `i`.
  MSHADOW_XINLINE Run BagOf(int64_t i) const {
    const auto end_of = [&](int64_t place) {
      return batch.Offset(batch.sources[batch.feature_at[place]], batch.bags);
    };
    const uint32_t f = batch.feature_at[FirstReached(
        0, batch.feature_count - 1, [&](int64_t place) { return end_of(place) > i; })];
    const FeatureSource source = batch.sources[f];
    const auto start = static_cast<uint32_t>(batch.Offset(source, 0));
    const auto count = static_cast<uint32_t>(batch.Offset(source, batch.bags)) - start;
    const int64_t b = batch.BagOf(source, start, count, static_cast<uint32_t>(i));
    const int64_t begin = batch.Offset(source, b), end = batch.Offset(source, b + 1);
    if (!IsSpan(begin, end, batch.size) || i < begin || i >= end) return {};
    return {static_cast<uint32_t>(f * batch.bags + b), static_cast<uint32_t>(begin),
            static_cast<uint32_t>(end)};
  }

  /// Statistics note a key where it is `counted`, which is once.
  MSHADOW_XINLINE ScaledRow<Accumulator<DType>> TermOf(const Run& bag, int64_t i,
                                                       bool counted) const {
    const FeatureView<Key, DType>& feature = batch.features[batch.by_bags(bag.row).quotient];
    const int32_t row = batch.Find(feature, feature.header->occupancy.index, i);
    if (counted) CountAbsent(feature.header->counters, i, row);
    if (row < 0) return {kNoTerm, 0};
    return {static_cast<uint32_t>(row), batch.Weight(i)};
  }
};

/// The sink of their sums.
template <typename Device, typename Key, typename DType>
struct ServeLongBags {
  /// Counts a bag's padding only once its sum is whole.
  struct Store {
    const ServedBatch<Key, DType>& batch;
    const FeatureView<Key, DType>& feature;
    DType* to;

    template <int n, typename Sum>
    MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& run,
                                const Sum& sum) const {
      uint32_t count = feature.mean ? run.end - run.begin : 1;
      if (feature.mean && feature.has_padding) {
        uint32_t padding = 0;
        for (uint32_t i = run.begin + lanes.index(); i < run.end; i += lanes.count())
          padding += batch.keys[i] == feature.padding;
        count -= lanes.Sum(padding);
      }
      StoreBag<DType>{to, count}.template Finish<n>(lanes, columns, run, sum);
    }
  };

  ServedBatch<Key, DType> batch;

  MSHADOW_XINLINE const ServeLongBags& Ready() const { return *this; }

  template <int n, typename Term, typename Tree>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Piece& piece, const Term* terms,
                           const Tree& tree) const {
    const auto [f, sample] = batch.by_bags(piece.run.row);
    const FeatureView<Key, DType>& feature = batch.features[f];
    const RunSummer<n, QuantizedMatrix<DType>, Store> summer{
        batch.RowsOf(f),
        {batch, feature, batch.out.Row(sample) + feature.column},
        ColumnsOfRow<n>(feature.width, Device::kDevCPU),
        tree};
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

template <typename Device, typename Key, typename DType>
void ServeBags(Call<Device>& call, const FeatureLayout<Device, Key, DType>& layout,
               const ServedBatch<Key, DType>& batch, bool may_have_long_bags) {
  constexpr int kPacket = kPacketSize<Device, DType>;
  using Short = ServeShortBags<kPacket, Key, DType>;
  const auto tree = TreeForBags(call, layout, batch.size, may_have_long_bags);
  const Short short_bags{batch,
                         Short::LogBags(batch.feature_count * batch.bags, batch.size),
                         Divider(batch.feature_count),
                         layout.aligned_width == layout.width && PacksRows<Device>(batch.out),
                         tree.arrivals,
                         call.faults().record};
  ForEachTile(call, short_bags.TilesEach() * batch.feature_count,
              (kItemCost + layout.widest) << short_bags.log_bags, short_bags);
  if (!may_have_long_bags) return;
  RunSums(call, LongBags<ServedKeys<Key, DType>>{{batch}, batch.size},
          TableSummer<kPacket, Accumulator<DType>, ServeLongBags<Device, Key, DType>>{
              {batch}, layout.BusiestColumns(), tree});
}

}  // namespace mshadow::detail
