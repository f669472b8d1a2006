/// \file
/// Slots that hold a key's hash beside its running value, so that a pair touches one place.
#pragma once

#include "../exec/probe.h"
#include "../exec/team.h"
#include "atomic_fold.h"

namespace mshadow::detail {

template <typename Value>
inline constexpr bool kFitsSlot =
    std::is_trivially_copyable_v<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8);

enum class Folded { kNowhere, kIntoOld, kIntoNew };

/// Finds or takes the slot of `hash`, among the `slots.reach` from its home. Slots only fill, so a
/// hash that finds no place never will. A hash of 0 marks a free slot, and finds none.
/// `seize(at)` tries to take a slot that looked free, and returns the hash that it held.
template <typename Slots, typename Word, typename Place, typename Seize>
MSHADOW_XINLINE Folded Claim(const Slots& slots, Word hash, Place* place, const Seize& seize) {
  if (hash == 0) return Folded::kNowhere;
  // Most pairs end here, and spare the instructions that set up a probe.
  *place = HomeOf(hash, slots.count);
  if (Peek(slots.Hash(*place)) == hash) return Folded::kIntoOld;
  auto left = slots.reach;
  Word held = 0;
  const auto ends_at = [&](Place at) {
    *place = at;
    held = Peek(slots.Hash(at));
    if (held == 0) held = seize(at);
    return held == 0 || held == hash || --left == 0;
  };
  Probe(hash, slots.count, ends_at);
  return held == hash ? Folded::kIntoOld : held == 0 ? Folded::kIntoNew : Folded::kNowhere;
}

template <typename Slots, typename Word, typename Place>
MSHADOW_XINLINE Folded Claim(const Slots& slots, Word hash, Place* place) {
  return Claim(slots, hash, place, [&](Place at) { return AtomicCas(slots.Hash(at), 0, hash); });
}

template <typename Reducer, typename Slots, typename Word, typename Value>
MSHADOW_XINLINE Folded FoldInto(const Slots& slots, Word hash, Value value) {
  auto place = slots.count;
  const Folded folded = Claim(slots, hash, &place);
  if (folded != Folded::kNowhere) AtomicFold<Reducer>(slots.Total(place), value);
  return folded;
}

template <typename Word, typename Value>
struct alignas(2 * Max(sizeof(Word), sizeof(Value))) Slot {
  Word hash;
  Value total;
};

/// A map in the device's memory: `count` slots, and one more for the hash 0.
template <typename Word, typename Value, typename Reducer>
struct SlotMap {
  Slot<Word, Value>* slots;
  int64_t count;
  int64_t reach;

  MSHADOW_XINLINE Word* Hash(int64_t i) const { return &slots[i].hash; }
  MSHADOW_XINLINE Value* Total(int64_t i) const { return &slots[i].total; }

  template <typename Team>
  MSHADOW_XINLINE void Clear(Team& team) const {
    team.ForEach(count + 1, [&](int64_t i) { slots[i] = {0, IdentityOf<Reducer, Value>()}; });
  }

  MSHADOW_XINLINE Folded Fold(Word hash, Value value) const {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12040
    if constexpr (sizeof(Word) == sizeof(Value) && std::is_arithmetic_v<Value>) {
      if (hash != 0) return FoldWhole(hash, value);
    }
#endif
    if (hash != 0) return FoldInto<Reducer>(*this, hash, value);
    AtomicFold<Reducer>(Total(count), value);
    return AtomicCas(Hash(count), 0, 1) == 0 ? Folded::kIntoNew : Folded::kIntoOld;
  }

#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12040
  /// Takes a free slot and stores its first total by one compare-and-swap, which makes new keys a
  /// tenth faster. The slot must have no padding, whose bits could differ from those expected.
  __device__ Folded FoldWhole(Word hash, Value value) const {
    using Whole = std::conditional_t<sizeof(Word) == 4, unsigned long long, ulonglong2>;
    const Slot<Word, Value> vacant{0, IdentityOf<Reducer, Value>()};
    Slot<Word, Value> first{hash, vacant.total};
    Reducer::Reduce(first.total, value);
    int64_t place = 0;
    const Folded folded = Claim(*this, hash, &place, [&](int64_t at) {
      const Whole held = atomicCAS(reinterpret_cast<Whole*>(slots + at), BitCast<Whole>(vacant),
                                   BitCast<Whole>(first));
      return BitCast<Slot<Word, Value>>(held).hash;
    });
    if (folded == Folded::kIntoOld) AtomicFold<Reducer>(Total(place), value);
    return folded;
  }
#endif

  /// Sets `*total` if the hash is present, and says whether it is.
  MSHADOW_XINLINE bool Find(Word hash, Value* total) const {
    Slot<Word, Value> slot{};
    if (hash == 0) {
      slot = slots[count];
    } else {
      int64_t left = reach;
      Probe(hash, count, [&](int64_t at) {
        slot = slots[at];
        return slot.hash == 0 || slot.hash == hash || --left == 0;
      });
    }
    const bool found = slot.hash == (hash == 0 ? 1 : hash);
    if (found) *total = slot.total;
    return found;
  }

  /// Calls `put(j, hash, total)` for the j-th slot in use, and returns how many are.
  template <typename Team, typename Put>
  MSHADOW_XINLINE int64_t Export(Team& team, const Put& put) const {
    return team.template Collect<kScansInFlight>(
        count + 1, [&](int64_t i) { return slots[i].hash != 0; },
        [&](int64_t i, int64_t j) {
          const Slot<Word, Value> slot = slots[i];
          put(j, i == count ? 0 : slot.hash, slot.total);
        });
  }
};

}  // namespace mshadow::detail
