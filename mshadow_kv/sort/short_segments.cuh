/// \file
/// Sorts a block's worth of short segments in registers.
#pragma once

#include "bitonic.cuh"
#include "radix_block.cuh"
#include "tagged.h"

namespace mshadow::detail {

/// A round of sorting. The threads of a warp, or of the block if segments need more, are cut into
/// groups of one size, with a segment in each.
///
/// Each thread sorts a row of neighbouring items, but memory wants neighbouring lanes on
/// neighbouring items. So rows come and go through shared memory, a warp's at a time.
template <typename Key, typename Value>
class ShortSorter {
  using Rank = typename KeyOrder<Key>::Rank;
  using Tag = Tagged<sizeof(Key)>;

 public:
  static constexpr int kLogThreads = 8;
  static constexpr int kThreads = 1 << kLogThreads;
  /// What fits a thread's registers: about 32 words of tagged keys.
  static constexpr int kLogItems = sizeof(Key) == 8 ? 3 : 4;
  static constexpr int kItems = 1 << kLogItems;
  static constexpr int kSlots = kThreads * kItems;
  static constexpr int kPacket = 4;
  /// A gap of a packet after each row keeps reads of rows free of bank conflicts.
  static constexpr int kPitch = kItems + kPacket;

  struct Storage {
    union alignas(16) {
      typename Tag::Item exchange[kSlots];
      char rows[kThreads * kPitch * Max(sizeof(Key), sizeof(Value))];
    };
    Span places[kThreads];  ///< Where each row lies in the list.
  };

  __device__ static bool WithinWarp(int log_group) { return 1 << log_group <= kWarpSize; }

  /// Takes as many of the `count` segments at `spans` as fit, with 2^`log_group` threads each.
  /// `aligned` says that the list's arrays start on packet boundaries.
  __device__ ShortSorter(Storage& shared, const Span* spans, int count, int log_group, bool aligned)
      : shared_(shared), log_group_(log_group) {
    const int thread = WithinWarp(log_group) ? Lane() : static_cast<int>(threadIdx.x);
    const Span span = thread >> log_group < count ? spans[thread >> log_group] : Span{};
    const uint32_t skipped = Min<uint32_t>((thread & ((1 << log_group) - 1)) * kItems, span.length);
    filled_ = static_cast<int>(Min<uint32_t>(kItems, span.length - skipped));
    packed_ = __all_sync(kWholeWarp, aligned && (span.begin | span.length) % kPacket == 0);
    Sync();
    shared.places[threadIdx.x] = {span.begin + skipped, static_cast<uint32_t>(filled_)};
    __syncwarp();
  }

  __device__ void Sort(const Pairs<Key, Value>& pairs, const KeyOrder<Key>& order) const {
    Fetch(pairs.keys);
    __syncwarp();
    Rank ranks[kItems];
    bool recoverable = true;
    const auto keys = LoadRow<Key>();
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      recoverable &= order.Recoverable(keys[k]);
      ranks[k] = k < filled_ ? order(keys[k]) : kHighest<BitsOf<Key>>;
    }
    recoverable = !kIsReal<Key> || AllAgree(recoverable);
    if constexpr (!kHasValue<Value>) {
      // Keys that their ranks give back whole need no tags, which halves the network's work.
      if (recoverable) {
        Network(ranks);
        return Put(pairs.keys, [&](int k) { return order.KeyOf(ranks[k]); });
      }
    }
    if constexpr (kHasValue<Value> || kIsReal<Key>) {
      typename Tag::Item items[kItems];
      const int first_tag = Opaque(threadIdx.x * kPitch);
      MSHADOW_UNROLL
      for (int k = 0; k < kItems; ++k) items[k] = Tag::Make(ranks[k], first_tag + k);
      Network(items);
      if (recoverable) {
        Put(pairs.keys, [&](int k) { return order.KeyOf(Tag::RankOf(items[k])); });
      } else {
        Permute(pairs.keys, items);
      }
      if constexpr (kHasValue<Value>) Permute(pairs.values, items);
    }
  }

 private:
  /// Warps in different steps may hold rows of different types, so each has an area of its own.
  template <typename T>
  __device__ T* Slot(int slot) const {
    constexpr int kWarpSlots = kWarpSize * kPitch;
    constexpr int kSpread = Max(sizeof(Key), sizeof(Value)) / sizeof(T) - 1;
    return reinterpret_cast<T*>(shared_.rows) + slot + slot / kWarpSlots * (kSpread * kWarpSlots);
  }

  __device__ void Sync() const { WithinWarp(log_group_) ? __syncwarp() : __syncthreads(); }
  __device__ bool AllAgree(bool vote) const {
    return WithinWarp(log_group_) ? __all_sync(kWholeWarp, vote) : __syncthreads_and(vote);
  }

  /// Calls `body(j, staged, i, inside)` for this lane's j-th packet of `n` among the warp's rows,
  /// which is item `i` of the list if it is `inside` one.
  template <typename T, int n, typename Body>
  __device__ void ForEachPacket(const Body& body) const {
    constexpr int kRowsAtOnce = kWarpSize * n / kItems;
    const int row = Opaque(Warp() * kWarpSize + Lane() * n / kItems);
    const uint32_t column = Lane() * n % kItems;
    T* staged = Slot<T>(row * kPitch) + column;
    MSHADOW_UNROLL
    for (int j = 0; j < kItems / n; ++j) {
      const Span place = shared_.places[row + j * kRowsAtOnce];
      body(j, staged + j * kRowsAtOnce * kPitch, place.begin + column, column < place.length);
    }
  }

  template <int n, typename T>
  __device__ void FetchBy(const T* data) const {
    Packet<T, n> loaded[kItems / n] = {};
    ForEachPacket<T, n>([&](int j, T* /*staged*/, uint32_t i, bool inside) {
      if (inside) loaded[j] = LoadPacket<n>(data + i);
    });
    ForEachPacket<T, n>(
        [&](int j, T* staged, uint32_t /*i*/, bool /*inside*/) { StorePacket(staged, loaded[j]); });
  }

  /// Fills the warp's rows from the list.
  template <typename T>
  __device__ void Fetch(const T* data) const {
    packed_ ? FetchBy<kPacket>(data) : FetchBy<1>(data);
  }

  template <int n, typename T>
  __device__ void FlushBy(T* data) const {
    ForEachPacket<T, n>([&](int /*j*/, const T* staged, uint32_t i, bool inside) {
      const auto packet = LoadPacket<n>(staged);
      if (inside) StorePacket(data + i, packet);
    });
  }

  template <typename T>
  __device__ Packet<T, kItems> LoadRow() const {
    Packet<Packet<T, kPacket>, kItems / kPacket> row;
    MSHADOW_UNROLL
    for (int j = 0; j < kItems / kPacket; ++j)
      row[j] = LoadPacket<kPacket>(Slot<T>(threadIdx.x * kPitch) + j * kPacket);
    return BitCast<Packet<T, kItems>>(row);
  }

  /// Writes `item_at(k)` to the list, for each item of this thread's row.
  template <typename T, typename ItemAt>
  __device__ void Put(T* data, const ItemAt& item_at) const {
    Packet<T, kPacket> row[kItems / kPacket];
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) row[k / kPacket][k % kPacket] = item_at(k);
    Sync();
    MSHADOW_UNROLL
    for (int j = 0; j < kItems / kPacket; ++j)
      StorePacket(Slot<T>(threadIdx.x * kPitch) + j * kPacket, row[j]);
    __syncwarp();
    packed_ ? FlushBy<kPacket>(data) : FlushBy<1>(data);
  }

  template <typename Item>
  __device__ void Network(Item (&items)[kItems]) const {
    Bitonic<Item, kItems, kThreads>::Sort(items, 1 << log_group_,
                                          reinterpret_cast<Item*>(shared_.exchange));
  }

  /// Gives each slot the item of the slot that its tag names.
  template <typename T>
  __device__ void Permute(T* data, const typename Tag::Item (&items)[kItems]) const {
    Sync();
    Fetch(data);
    Sync();
    Put(data, [&](int k) { return *Slot<T>(Tag::TagOf(items[k])); });
  }

  Storage& shared_;
  int log_group_;
  int filled_;   ///< The items in this thread's row.
  bool packed_;  ///< Whether the warp's rows are whole, aligned packets.
};

}  // namespace mshadow::detail
