/// \file
/// Finds the duplicates in a batch without sorting it.
#pragma once

#include "../core/bits.h"
#include "../exec/atomic.h"

namespace mshadow::detail {

enum class Keep { kFirst, kLast };

/// Half full at most, so that probes stay short.
inline constexpr int kSlotsPerKey = 2;

/// A hash set that keeps one position for each distinct key of a batch. It holds positions alone
/// and reads keys from the batch, so no key is reserved and no thread waits for another.
template <typename Key, Keep keep>
class BatchSet {
 public:
  /// A set for up to `count` keys, in `count * kSlotsPerKey` slots.
  MSHADOW_XINLINE BatchSet(const Key* keys, uint32_t* slots, int64_t count)
      : keys_(keys), slots_(slots), size_(count * kSlotsPerKey) {}

  /// Must run for each `share` in [0, count) before the first Add().
  MSHADOW_XINLINE void Clear(int64_t share) const {
    for (int i = 0; i < kSlotsPerKey; ++i) slots_[share * kSlotsPerKey + i] = 0;
  }

  MSHADOW_XINLINE void Add(int64_t position) const {
    const uint32_t mine = Encode(position);
    Probe(position, [&](uint32_t* slot) {
      uint32_t held = AtomicLoad(slot);
      if (held == 0) held = AtomicCas(slot, 0, mine);
      if (held == 0) return true;
      if (keys_[Decode(held)] != keys_[position]) return false;
      if (held < mine) AtomicMax(slot, mine);  // Looking first spares a hot key most atomics.
      return true;
    });
  }

  /// The position kept for the key at `position`, once all have been added.
  MSHADOW_XINLINE int64_t Kept(int64_t position) const {
    int64_t kept = position;
    Probe(position, [&](const uint32_t* slot) {
      kept = Decode(*slot);
      return kept == position || keys_[kept] == keys_[position];
    });
    return kept;
  }

 private:
  // The position to keep has the greatest code, and no code is 0.
  MSHADOW_XINLINE static uint32_t Encode(int64_t position) {
    return static_cast<uint32_t>(keep == Keep::kLast ? position + 1 : ~position);
  }
  MSHADOW_XINLINE static int64_t Decode(uint32_t code) {
    return keep == Keep::kLast ? code - 1 : ~code;
  }

  template <typename Visit>
  MSHADOW_XINLINE void Probe(int64_t position, const Visit& done) const {
    uint64_t slot = MulHigh(Mix(static_cast<uint64_t>(keys_[position])), size_);
    while (!done(slots_ + slot)) slot = slot + 1 == size_ ? 0 : slot + 1;
  }

  const Key* keys_;
  uint32_t* slots_;
  uint64_t size_;
};

}  // namespace mshadow::detail
