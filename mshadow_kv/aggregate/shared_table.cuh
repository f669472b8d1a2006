/// \file
/// A block's private table of tags and totals, in shared memory.
#pragma once

#include "../exec/launch.cuh"
#include "../exec/packet.h"
#include "slots.h"

namespace mshadow::detail {

/// One of several interleaved copies, each of which so has its own banks. A warp waits for its
/// longest probe. Reading a bucket of four `ways` at each step shortens that, which makes a
/// well-filled table up to twice as fast, and one that is sparse or mostly takes new keys 6%
/// slower.
template <typename Word, typename Value, uint32_t ways>
class SharedTable {
 public:
  static constexpr uint32_t kNowhere = 0xffffffffU;
  /// In a table 70% full, about one key in ten thousand needs more steps.
  static constexpr uint32_t kReach = ways == 1 ? 20 : 8;

  /// All copies together have `slots` slots. With buckets there is only one. Each odd
  /// `factor` gives the tags other homes.
  __device__ SharedTable(uint32_t slots, int log_copies, uint32_t factor = 1, uint32_t copy = 0)
      : tags_(Pinned(&DynamicShared<Word>() + copy)),
        totals_(Pinned(reinterpret_cast<Value*>(&DynamicShared<Word>() + slots) + copy)),
        buckets_(slots / ways >> log_copies),
        log_copies_(ways == 1 ? log_copies : 0),
        factor_(factor) {}

  /// What chooses the home of a tag.
  __device__ static uint32_t HashOf(Word tag, uint32_t factor) {
    return static_cast<uint32_t>(tag >> 8 * (sizeof(Word) - 4)) * factor;
  }

  /// The slot of `tag`, which takes one if it has none. Slots only fill, so a tag that gets
  /// kNowhere always will. So does 0, which marks a free slot.
  __device__ uint32_t Claim(Word tag) const {
    if (tag == 0) return kNowhere;
    // Most pairs end here, and spare the instructions that set up a probe.
    const uint32_t hash = HashOf(tag, factor_);
    uint32_t bucket = HomeOf(hash, buckets_), way = WayOf(tag, Read(bucket));
    if (way == ways) {
      uint32_t left = kReach;
      const auto ends_at = [&](uint32_t at) {
        way = Seize(bucket = at, tag);
        return way < ways || --left == 0;
      };
      Probe(hash, buckets_, ends_at, StepOf(tag));
      if (way == ways) return kNowhere;
    }
    return (bucket * ways + way) << log_copies_;
  }

  /// The first copy reaches every slot: the low bits of its number name its copy.
  __device__ Value& Total(uint32_t slot) const { return totals_[slot]; }
  __device__ Word& Tag(uint32_t slot) const { return tags_[slot]; }

 private:
  using Tags = Packet<Word, ways>;

  /// Keeps an address in a register. It would be worked out at each use, from a slow special one.
  template <typename T>
  __device__ static T* Pinned(T* shared) {
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
    return static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kWholeWarp, address, Lane())));
  }

  __device__ Word* Bucket(uint32_t at) const { return tags_ + (at * ways << log_copies_); }
  __device__ Tags Read(uint32_t at) const { return LoadPacket<ways>(Bucket(at)); }

  /// The first, or ways for none.
  __device__ static uint32_t WayOf(Word tag, const Tags& tags) {
    uint32_t way = ways;
    MSHADOW_UNROLL
    for (int k = ways - 1; k >= 0; --k) way = tags[k] == tag ? k : way;
    return way;
  }

  __device__ uint32_t Seize(uint32_t at, Word tag) const {
    const Tags seen = Read(at);
    uint32_t way = WayOf(tag, seen);
    if (way < ways) return way;
    MSHADOW_ROLLED
    for (way = WayOf(0, seen); way < ways; ++way) {
      const Word held = AtomicCas(Bucket(at) + way, 0, tag);
      if (held == 0 || held == tag) break;
    }
    return way;
  }

  /// One that varies by key keeps full buckets from forming runs. A copy has 128 buckets or more.
  __device__ static uint32_t StepOf(Word tag) {
    return static_cast<uint32_t>(tag) * kHashFactor<uint32_t> >> 25 | 1;
  }

  Word* tags_;
  Value* totals_;
  uint32_t buckets_;
  int log_copies_;
  uint32_t factor_;
};

}  // namespace mshadow::detail
