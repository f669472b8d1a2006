/// \file
/// Finds the duplicates in a batch without sorting it.
#pragma once

#include "../exec/atomic.h"
#include "../exec/probe.h"

namespace mshadow::detail {

/// Groups positions of a batch by their keys. Each group has a *leader*: whichever position came to
/// the set first. The set holds positions alone and reads keys from the batch, so no key is
/// reserved and no thread waits for another.
///
/// Clear() and Enlist() run in one phase, Add() in the next, and the queries after that.
template <typename Key>
class BatchSet {
 public:
  /// What a position knows. Only a leader's `first`, `last` and `count` are the group's.
  struct alignas(16) Member {
    uint32_t leader, first, last, count;
  };

  /// A set for a batch of `n` keys. Only if it is `counting` are the groups' sizes known.
  template <typename Call>
  BatchSet(Call& call, const Key* keys, int64_t n, bool counting = false)
      : keys_(keys),
        members_(call.template Scratch<Member>(n)),
        slots_(call.template Scratch<uint32_t>(SlotsFor(n))),
        size_(SlotsFor(n)),
        tag_mask_(static_cast<uint32_t>(~uint64_t{0} << BitWidth(n))),
        counting_(counting) {}

  /// The same memory as a set to which just `count` positions are added.
  MSHADOW_XINLINE BatchSet For(int64_t count) const {
    BatchSet part = *this;
    part.size_ = Min<uint64_t>(size_, SlotsFor(count));
    return part;
  }

  /// A set of its own for the `count` positions from `first`, which it numbers from 0.
  MSHADOW_XINLINE BatchSet Slice(int64_t first, int64_t count, bool counting) const {
    BatchSet slice = *this;
    slice.keys_ += first;
    slice.members_ += first;
    slice.slots_ += first * kFewestSlots;
    slice.size_ = count * kFewestSlots;
    slice.counting_ = counting;
    return slice;
  }

  /// Must run for each `share` below `shares`.
  MSHADOW_XINLINE void Clear(int64_t share, int64_t shares) const {
    MSHADOW_ROLLED
    for (uint64_t slot = share; slot < size_; slot += shares) slots_[slot] = kFree;
  }

  /// Must run for each position that is to be added.
  MSHADOW_XINLINE void Enlist(uint32_t position) const {
    members_[position] = {position, position, position, 1};
  }

  /// Returns whether the position leads its group.
  MSHADOW_XINLINE bool Add(uint32_t position) const {
    const Key key = keys_[position];
    const auto hash = hasher_(key);
    const uint32_t tag = ReverseBytes(static_cast<uint32_t>(hash)) & tag_mask_;
    const auto matches = [&](uint32_t word) { return (word & tag_mask_) == tag; };
    uint32_t word = kFree;
    // Passing other keys' slots first lets a warp make its atomics together.
    for (uint64_t slot = HomeOf(hash, size_);; slot = slot + 1 < size_ ? slot + 1 : 0) {
      ProbeFrom(slot, size_, [&](uint64_t at) {
        word = Peek(slots_ + (slot = at));
        return word == kFree || matches(word);
      });
      if (word == kFree) word = AtomicCas(slots_ + slot, kFree, tag | position);
      if (word == kFree) return true;
      if (matches(word) && keys_[word & ~tag_mask_] == key) break;
    }
    const uint32_t leader = word & ~tag_mask_;
    members_[position].leader = leader;
    // Looking first spares a hot key most atomics.
    Member& group = members_[leader];
    if (position < leader && position < AtomicLoad(&group.first)) AtomicMin(&group.first, position);
    if (position > leader && position > AtomicLoad(&group.last)) AtomicMax(&group.last, position);
    if (counting_) AtomicAdd(&group.count, 1);
    return false;
  }

  MSHADOW_XINLINE uint32_t Leader(int64_t position) const { return members_[position].leader; }
  MSHADOW_XINLINE const Member& Group(int64_t position) const { return members_[Leader(position)]; }
  MSHADOW_XINLINE bool IsFirst(int64_t position) const { return Group(position).first == position; }
  MSHADOW_XINLINE bool IsLast(int64_t position) const { return Group(position).last == position; }

 private:
  static constexpr uint32_t kFree = 0xffffffffU;
  /// For each key. Fewer make the probes long.
  static constexpr int64_t kFewestSlots = 3;

  /// A small batch takes as long as its longest probe, so it gets more room; a large one should
  /// stay in the L2 cache.
  MSHADOW_XINLINE static int64_t SlotsFor(int64_t count) {
    return Max(kFewestSlots * count, Min<int64_t>(16 * count, 1 << 20));
  }

  const Key* keys_;
  Member* members_;
  uint32_t* slots_;
  uint64_t size_;
  uint32_t tag_mask_;  ///< A slot's bits that positions leave free, which hold some of the hash.
  Hasher hasher_ = Hasher::Draw();
  bool counting_;
};

}  // namespace mshadow::detail
