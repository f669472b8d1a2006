/// \file
/// The map from keys to row numbers.
#pragma once

#include "../core/ids.h"
#include "../core/memory.h"
#include "../exec/atomic.h"
#include "../exec/packet.h"

namespace mshadow::detail {

/// One cache line, which answers most lookups by itself.
template <typename Key>
struct alignas(kAlignment) Bucket {
  static constexpr int kSlots = (kAlignment - sizeof(uint32_t)) / (sizeof(Key) + sizeof(int32_t));
  static constexpr uint32_t kAllTaken = (1U << kSlots) - 1;
  static constexpr uint32_t kOnePassed = 1U << 8;

  Key keys[kSlots];
  int32_t rows[kSlots];
  /// A bit for each slot in use, so that no key is reserved. Above those, how many keys passed this
  /// bucket on their way to a later one: a miss ends where none did, and needs no tombstones.
  uint32_t state;

  MSHADOW_XINLINE bool Holds(int slot) const { return (state >> slot & 1U) != 0; }
};

/// A view of buckets, probed one after another. All zeros is an empty index.
template <typename Key>
struct Index {
  Bucket<Key>* buckets;
  uint32_t bucket_count;

  /// At most 5/8 full: beyond that, second buckets begin to show in the time of a lookup.
  static uint32_t BucketsFor(int64_t keys) {
    return static_cast<uint32_t>(Max<int64_t>(1, CeilDiv(keys * 8, 5 * Bucket<Key>::kSlots)));
  }

  /// The row of `key`, or kNoRow. No insertion may run at the same time.
  MSHADOW_XINLINE int32_t Find(Key key) const {
    int32_t row = kNoRow;
    Probe(key, [&](const Bucket<Key>& stored) {
      const Bucket<Key> bucket = LoadWhole(stored);
      MSHADOW_UNROLL
      for (int slot = 0; slot < Bucket<Key>::kSlots; ++slot) {
        row = (bucket.keys[slot] == key) & bucket.Holds(slot) ? bucket.rows[slot] : row;
      }
      return row != kNoRow || bucket.state < Bucket<Key>::kOnePassed;
    });
    return row;
  }

  /// Adds a key that is absent, while other threads add other keys. There must be room.
  MSHADOW_XINLINE void Add(Key key, int32_t row) const {
    Probe(key, [&](Bucket<Key>& bucket) {
      for (uint32_t state = AtomicLoad(&bucket.state); (~state & Bucket<Key>::kAllTaken) != 0;) {
        const uint32_t free = ~state & (state + 1);
        state = AtomicOr(&bucket.state, free);
        if ((state & free) != 0) continue;
        const int slot = BitWidth(free) - 1;
        bucket.keys[slot] = key;
        bucket.rows[slot] = row;
        return true;
      }
      AtomicAdd(&bucket.state, Bucket<Key>::kOnePassed);
      return false;
    });
  }

  /// Visits the buckets of `key` in order, each at most once, until `done(bucket)`.
  template <typename Visit>
  MSHADOW_XINLINE void Probe(Key key, const Visit& done) const {
    const auto home = static_cast<uint32_t>(MulHigh(Mix(static_cast<uint64_t>(key)), bucket_count));
    uint32_t at = home;
    while (!done(buckets[at])) {
      at = at + 1 == bucket_count ? 0 : at + 1;
      if (at == home) return;
    }
  }

  /// Reads a bucket in the widest accesses, rather than field by field as each is needed.
  MSHADOW_XINLINE static Bucket<Key> LoadWhole(const Bucket<Key>& bucket) {
#ifdef __CUDA_ARCH__
    return BitCast<Bucket<Key>>(
        LoadPacket<kAlignment / 4>(reinterpret_cast<const uint32_t*>(&bucket)));
#else
    return bucket;
#endif
  }
};

/// Adds the keys of one index to another, a bucket an item.
template <typename Key>
struct Rehash {
  Index<Key> from, to;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const Bucket<Key>& bucket = from.buckets[i];
    for (int slot = 0; slot < Bucket<Key>::kSlots; ++slot) {
      if (bucket.Holds(slot)) to.Add(bucket.keys[slot], bucket.rows[slot]);
    }
  }
};

}  // namespace mshadow::detail
