/// \file
/// The map from keys to row numbers.
#pragma once

#include "../core/ids.h"
#include "../core/memory.h"
#include "../exec/atomic.h"
#include "../exec/packet.h"
#include "../exec/prefetch.h"
#include "../exec/probe.h"

namespace mshadow::detail {

/// Row numbers are int32.
inline constexpr int64_t kMaxRows = kHighest<int32_t>;
/// Keeps the bytes of a full table within int64.
inline constexpr int64_t kMaxWidth = int64_t{1} << 28;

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
};

/// A view of buckets, probed one after another. All zeros is an empty index. Any number of threads
/// may Add() at once, or AddLast() at once, or else do anything but those.
template <typename Key>
struct Index {
  struct Entry {
    uint32_t bucket;
    int slot;
    int32_t row;
  };

  Bucket<Key>* buckets;
  uint32_t bucket_count;
  Hasher hasher;

  /// The default is 19.4 bytes a 64-bit key. Beyond it, second buckets dominate a lookup's time.
  static uint32_t BucketsFor(int64_t keys, int percent_full = 66) {
    return static_cast<uint32_t>(
        Max<int64_t>(1, CeilDiv(keys * 100, percent_full * Bucket<Key>::kSlots)));
  }

  /// The row of `key`, or kNoRow. A short batch on the GPU takes as long as its longest probe, so
  /// it `looks_ahead` for the buckets that this, or adding the key, may come to.
  MSHADOW_XINLINE int32_t Find(Key key, bool looks_ahead = false) const {
    return Locate(key, looks_ahead).row;
  }

  /// Starts to load the bucket that Find() reads first.
  MSHADOW_XINLINE void Prefetch(Key key) const {
    const Bucket<Key>* home = buckets + HomeOf(hasher(key), bucket_count);
#ifdef __CUDA_ARCH__
    PrefetchSector(home), PrefetchSector(&home->state);
#else
    PrefetchLine(home);
#endif
  }

  /// On the GPU, starts to load the buckets that follow the first, or follow `at`.
  MSHADOW_XINLINE void PrefetchOverflow(Key key) const {
    PrefetchAfter(HomeOf(hasher(key), bucket_count));
  }
  MSHADOW_XINLINE void PrefetchAfter(uint32_t at) const {
    constexpr uint32_t kAhead = 3;  // Covers all but the longest probes of a full index.
    for (uint32_t k = 1; k <= kAhead; ++k) PrefetchSector(buckets + Min(at + k, bucket_count - 1));
  }

  /// Writes whole buckets, in packets, which spares the memory from reading them first.
  template <typename Team>
  MSHADOW_XINLINE void Clear(Team& team) const {
    constexpr int kWords = 4;
    auto* words = reinterpret_cast<uint32_t*>(buckets);
    team.ForEach(int64_t{bucket_count} * (kAlignment / sizeof(uint32_t) / kWords),
                 [&](int64_t i) { StorePacket(words + i * kWords, Packet<uint32_t, kWords>{}); });
  }

  /// Adds a key that is absent. There must be room.
  MSHADOW_XINLINE void Add(Key key, int32_t row) const {
    // Passing full buckets first lets a warp make its atomics, and then its stores, together.
    const Callers callers{};
    uint32_t at = HomeOf(hasher(key), bucket_count), free = 0;
    bool claimed = false;
    do {
      if (!claimed) {
        ProbeFrom(at, bucket_count, [&](uint32_t next) {
          const uint32_t state = AtomicLoad(&buckets[at = next].state);
          free = ~state & (state + 1) & Bucket<Key>::kAllTaken;
          if (free == 0) AtomicAdd(&buckets[at].state, Bucket<Key>::kOnePassed);
          return free != 0;
        });
      }
      callers.Meet();
      claimed = claimed || (AtomicOr(&buckets[at].state, free) & free) == 0;
    } while (!callers.All(claimed));
    const int slot = BitWidth(free) - 1;
    buckets[at].keys[slot] = key;
    buckets[at].rows[slot] = row;
  }

  /// Builds an index, from which nothing is ever removed, of `keys` by their last positions above
  /// 0. Returns whether the key was new. No thread waits for another: a slot is claimed by its row
  /// number, which names its key even before that is written.
  MSHADOW_XINLINE bool AddLast(const Key* keys, Key key, int32_t position) const {
    int32_t holder = 0;
    Probe(hasher(key), bucket_count, [&](uint32_t at) {
      Bucket<Key>& bucket = buckets[at];
      const auto& seen = Read(at);
      uint32_t possible = 0;
      MSHADOW_UNROLL
      for (int slot = 0; slot < Bucket<Key>::kSlots; ++slot) {
        const Key held = Peek(seen.keys + slot);
        possible |= uint32_t{held == 0 || held == key} << slot;
      }
      for (; possible != 0; possible &= possible - 1) {
        const int slot = BitWidth(possible & -possible) - 1;
        holder = Peek(bucket.rows + slot);
        if (holder == 0) holder = AtomicCas(bucket.rows + slot, 0, position);
        if (holder == 0) {
          AtomicStore(bucket.keys + slot, key);
          AtomicOr(&bucket.state, 1U << slot);
          return true;
        }
        if (keys[holder] != key) continue;
        if (holder < position) AtomicMax(bucket.rows + slot, position);
        return true;
      }
      if (Peek(&seen.state) < Bucket<Key>::kOnePassed)
        AtomicOr(&bucket.state, Bucket<Key>::kOnePassed);
      return false;
    });
    return holder == 0;
  }

  /// Removes a key and returns its row. Of several threads with one key, the rest get kNoRow.
  MSHADOW_XINLINE int32_t Remove(Key key) const {
    const Entry entry = Locate(key);
    const uint32_t bit = 1U << entry.slot;
    if (entry.row == kNoRow || (AtomicAnd(&buckets[entry.bucket].state, ~bit) & bit) == 0)
      return kNoRow;
    Probe(hasher(key), bucket_count, [&](uint32_t at) {
      if (at != entry.bucket) AtomicAdd(&buckets[at].state, 0U - Bucket<Key>::kOnePassed);
      return at == entry.bucket;
    });
    return entry.row;
  }

  /// Gives a key that is present another row.
  MSHADOW_XINLINE void Renumber(Key key, int32_t row) const {
    const Entry entry = Locate(key);
    buckets[entry.bucket].rows[entry.slot] = row;
  }

#ifdef __CUDA_ARCH__
  /// In the widest accesses, rather than field by field as each is needed.
  MSHADOW_XINLINE Bucket<Key> Read(uint32_t at) const {
    return BitCast<Bucket<Key>>(
        LoadPacket<kAlignment / 4>(reinterpret_cast<const uint32_t*>(buckets + at)));
  }
#else
  MSHADOW_XINLINE const Bucket<Key>& Read(uint32_t at) const { return buckets[at]; }
#endif

  MSHADOW_XINLINE Entry Locate(Key key, bool looks_ahead = false) const {
    Entry entry{0, 0, kNoRow};
    Probe(hasher(key), bucket_count, [&](uint32_t at) {
      const auto& bucket = Read(at);
      const uint32_t state = Peek(&bucket.state);
      MSHADOW_UNROLL
      for (int slot = 0; slot < Bucket<Key>::kSlots; ++slot) {
        if ((bucket.keys[slot] == key) & (state >> slot & 1)) entry = {at, slot, bucket.rows[slot]};
      }
      const bool done = entry.row != kNoRow || state < Bucket<Key>::kOnePassed;
      const bool full = (~state & Bucket<Key>::kAllTaken) == 0;
      if (looks_ahead && entry.row == kNoRow && (full || !done)) PrefetchAfter(at);
      return done;
    });
    return entry;
  }
};

/// Adds the keys of one index to another, a bucket an item.
template <typename Key>
struct Rehash {
  Index<Key> from, to;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const Bucket<Key>& bucket = from.buckets[i];
    for (int slot = 0; slot < Bucket<Key>::kSlots; ++slot) {
      if ((bucket.state >> slot & 1) != 0) to.Add(bucket.keys[slot], bucket.rows[slot]);
    }
  }
};

}  // namespace mshadow::detail
