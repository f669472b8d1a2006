/// \file
/// Sorts a block's worth of short segments in registers.
#pragma once

#include "../exec/packet.h"
#include "bitonic.cuh"
#include "order.h"

namespace mshadow::detail {

/// A rank with a position after it, which breaks ties and so makes any sort stable.
template <size_t key_bytes>
struct Tagged {
  using Item = std::conditional_t<key_bytes == 4, uint64_t, uint32_t>;
  static constexpr int kShift = 4 * sizeof(Item);

  __device__ static Item Make(uint32_t rank, uint32_t tag) { return Item{rank} << kShift | tag; }
  __device__ static uint32_t TagOf(Item item) { return item & 0xffffU; }
};

template <>
struct Tagged<8> {
  struct Item {
    uint64_t rank;
    uint32_t tag;

    __device__ bool operator<(const Item& other) const {
      return (rank < other.rank) | ((rank == other.rank) & (tag < other.tag));
    }
    __device__ Item Shuffle(int mask) const {
      return {__shfl_xor_sync(kWholeWarp, rank, mask), __shfl_xor_sync(kWholeWarp, tag, mask)};
    }
  };

  __device__ static Item Make(uint64_t rank, uint32_t tag) { return {rank, tag}; }
  __device__ static uint32_t TagOf(const Item& item) { return item.tag; }
};

struct alignas(8) Span {
  uint32_t begin, length;
};

/// A round of sorting. The slots of a warp, or of the block if segments need more, are cut into
/// groups of one size, with a segment in each.
///
/// A warp's slots are laid out in two ways. Memory wants neighbouring lanes on neighbouring slots;
/// the network wants each thread's slots in a row.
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

  union Storage {
    typename Tag::Item exchange[kSlots];
    /// A gap after every 32 slots keeps both layouts free of bank conflicts.
    uint64_t staged[kThreads / kWarpSize][(kWarpSize + 1) * kItems];
  };

  /// Takes as many of the `count` segments at `spans` as fit, with 2^`log_group` threads each.
  __device__ ShortSorter(Storage& shared, const Span* spans, int count, int log_group)
      : shared_(shared), spans_(spans), count_(count), log_group_(log_group) {}

  __device__ static bool WithinWarp(int log_group) { return 1 << log_group <= kWarpSize; }

  __device__ void Sort(const Pairs<Key, Value>& pairs, const KeyOrder<Key>& order) const {
    const Slots slots = Locate();
    const auto keys = Load(pairs.keys, slots);
    Rank ranks[kItems];
    bool recoverable = true;
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      recoverable &= order.Recoverable(keys[k]);
      ranks[k] = slots[k] == kIdle ? kHighest<BitsOf<Key>> : order(keys[k]);
    }
    Transpose<true>(ranks);
    if constexpr (!kHasValue<Value>) {
      // Keys that their ranks give back whole need no tags, which halves the network's work.
      if (!kIsReal<Key> || AllAgree(recoverable)) {
        Network(ranks);
        Transpose<false>(ranks);
        Store(pairs.keys, slots, [&](int k) { return order.KeyOf(ranks[k]); });
        return;
      }
    }
    if constexpr (kHasValue<Value> || kIsReal<Key>) SortTagged(pairs, ranks);
  }

 private:
  /// For each of a thread's slots in the memory layout, the item of the list that it holds.
  using Slots = Packet<uint32_t, kItems>;
  static constexpr uint32_t kIdle = 0xffffffffU;

  /// A tag says where a slot is staged: its warp, and below that its place.
  static constexpr int kPlaceBits = 10;

  /// Hides a value from the compiler, which would otherwise hoist all that follows from it out of
  /// the kernel's loops, and spill it.
  __device__ static int Afresh(int value) {
    asm volatile("" : "+r"(value));
    return value;
  }

  __device__ static int MemoryPlace(int k) { return k * (kWarpSize + 1) + Lane(); }
  __device__ static int NetworkPlace(int k) {
    return Lane() * kItems + Lane() * kItems / kWarpSize + k;
  }

  template <typename T>
  __device__ T* Staged(int warp) const {
    return reinterpret_cast<T*>(shared_.staged[warp]);
  }

  __device__ void Sync() const { WithinWarp(log_group_) ? __syncwarp() : __syncthreads(); }
  __device__ bool AllAgree(bool vote) const {
    return WithinWarp(log_group_) ? __all_sync(kWholeWarp, vote) : __syncthreads_and(vote);
  }

  __device__ Slots Locate() const {
    const int first = Afresh((WithinWarp(log_group_) ? 0 : Warp() * kItems * kWarpSize) + Lane());
    Slots slots;
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      const int slot = first + k * kWarpSize, segment = slot >> (log_group_ + kLogItems);
      const uint32_t within = slot & ((kItems << log_group_) - 1);
      const Span span = spans_[Min(segment, count_ - 1)];
      slots[k] = (segment < count_) & (within < span.length) ? span.begin + within : kIdle;
    }
    return slots;
  }

  template <typename T>
  __device__ static Packet<T, kItems> Load(const T* data, const Slots& slots) {
    Packet<T, kItems> loaded{};
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      if (slots[k] != kIdle) loaded[k] = data[slots[k]];
    }
    return loaded;
  }

  template <typename T, typename ItemAt>
  __device__ static void Store(T* data, const Slots& slots, const ItemAt& item_at) {
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      const T item = item_at(k);
      if (slots[k] != kIdle) data[slots[k]] = item;
    }
  }

  template <bool to_network, typename T>
  __device__ void Transpose(T (&items)[kItems]) const {
    T* staged = Staged<T>(Warp());
    Sync();
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k)
      staged[to_network ? MemoryPlace(k) : NetworkPlace(k)] = items[k];
    __syncwarp();
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k)
      items[k] = staged[to_network ? NetworkPlace(k) : MemoryPlace(k)];
  }

  template <typename Item>
  __device__ void Network(Item (&items)[kItems]) const {
    Bitonic<Item, kItems, kThreads>::Sort(items, 1 << log_group_,
                                          reinterpret_cast<Item*>(shared_.exchange));
  }

  __device__ void SortTagged(const Pairs<Key, Value>& pairs, const Rank (&ranks)[kItems]) const {
    typename Tag::Item items[kItems];
    const int first_tag = Afresh(Warp() << kPlaceBits | NetworkPlace(0));
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) items[k] = Tag::Make(ranks[k], first_tag + k);
    Network(items);
    uint32_t sources[kItems];
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) sources[k] = Tag::TagOf(items[k]);
    Transpose<false>(sources);
    const Slots slots = Locate();
    Permute(pairs.keys, slots, sources);
    if constexpr (kHasValue<Value>) Permute(pairs.values, slots, sources);
  }

  /// Gives each slot the item of the slot that its tag names.
  template <typename T>
  __device__ void Permute(T* data, const Slots& slots, const uint32_t (&sources)[kItems]) const {
    const auto loaded = Load(data, slots);
    Sync();
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) Staged<T>(Warp())[MemoryPlace(k)] = loaded[k];
    Sync();
    Store(data, slots, [&](int k) {
      return Staged<T>(sources[k] >> kPlaceBits)[sources[k] % (1 << kPlaceBits)];
    });
  }

  Storage& shared_;
  const Span* spans_;
  int count_;
  int log_group_;
};

}  // namespace mshadow::detail
