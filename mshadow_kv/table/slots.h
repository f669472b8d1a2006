/// \file
/// Slots that hold a key's hash beside its running value, so that a pair touches one place.
#pragma once

#include "../exec/probe.h"
#include "../exec/team.h"
#include "../expr/reducer.h"

namespace mshadow::detail {

template <typename Value>
inline constexpr bool kFitsSlot =
    std::is_trivially_copyable_v<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8);

template <typename Reducer, typename Value>
MSHADOW_XINLINE Value IdentityOf() {
  Value identity{};
  Reducer::SetInitValue(identity);
  return identity;
}

/// Folds `value` into `*total` atomically, by one instruction where there is one.
template <typename Reducer, typename Value>
MSHADOW_XINLINE void AtomicFold(Value* total, Value value) {
  constexpr bool kSums = std::is_same_v<Reducer, red::sum>, kWhole = std::is_integral_v<Value>;
#ifdef __CUDA_ARCH__
  constexpr bool kAddsReals = std::is_floating_point_v<Value>;
#else
  constexpr bool kAddsReals = false;
#endif
  if constexpr (kSums && kWhole) {
    using Unsigned = std::make_unsigned_t<Value>;
    AtomicAdd(reinterpret_cast<Unsigned*>(total), static_cast<Unsigned>(value));
  } else if constexpr (kSums && kAddsReals) {
    AtomicAdd(total, value);
  } else if constexpr (std::is_same_v<Reducer, red::maximum> && kWhole) {
    AtomicMax(total, value);
  } else if constexpr (std::is_same_v<Reducer, red::minimum> && kWhole) {
    AtomicMin(total, value);
  } else {
    AtomicUpdate(total, [&](Value held) {
      Reducer::Reduce(held, value);
      return held;
    });
  }
}

enum class Folded { kNowhere, kIntoOld, kIntoNew };

/// Folds `value` into the slot of `hash`, among the `slots.reach` from its home. Slots only fill,
/// so a hash that finds no place never will. A hash of 0 marks a free slot, and finds none.
template <typename Reducer, typename Slots, typename Word, typename Value>
MSHADOW_XINLINE Folded FoldInto(const Slots& slots, Word hash, Value value) {
  if (hash == 0) return Folded::kNowhere;
  auto left = slots.reach;
  auto place = slots.count;
  Word held = 0;
  Probe(hash, slots.count, [&](auto at) {
    place = at;
    held = AtomicLoad(slots.Hash(at));
    if (held == 0) held = AtomicCas(slots.Hash(at), 0, hash);
    return held == 0 || held == hash || --left == 0;
  });
  if (held != 0 && held != hash) return Folded::kNowhere;
  AtomicFold<Reducer>(slots.Total(place), value);
  return held == 0 ? Folded::kIntoNew : Folded::kIntoOld;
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
    if (hash != 0) return FoldInto<Reducer>(*this, hash, value);
    AtomicFold<Reducer>(Total(count), value);
    return AtomicCas(Hash(count), 0, 1) == 0 ? Folded::kIntoNew : Folded::kIntoOld;
  }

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
    return team.template Enumerate<kScansInFlight>(
        count + 1, [&](int64_t i) { return slots[i].hash != 0; },
        [&](int64_t i, bool used, int64_t j) {
          if (!used) return;
          const Slot<Word, Value> slot = slots[i];
          put(j, i == count ? 0 : slot.hash, slot.total);
        });
  }
};

}  // namespace mshadow::detail
