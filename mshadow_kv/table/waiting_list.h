/// \file
/// The counts of keys that have not yet been seen often enough to get a row.
#pragma once

#include "../sort/batch_set.h"

namespace mshadow::detail {

/// A cache of whole keys, so that no key is ever admitted on another's count. A full set forgets
/// the keys seen longest ago. What it holds does not depend on the order in which threads run.
template <typename Key>
struct WaitingList {
  /// At a quarter full, one set in 4,000 then overflows.
  static constexpr int kWays = 8;

  struct Entry {
    Key key;
    uint32_t count;  ///< 0 if the entry is free.
    uint32_t step;   ///< Wraps around; only ages matter.
  };

  /// All zeros is an empty set.
  struct Set {
    Entry entries[kWays];
    uint32_t queue;  ///< During a call, the link to the last position that wants an entry.
  };

  Set* sets;
  uint32_t set_count;
  uint32_t threshold;
  uint32_t*
      links;  ///< Scratch: for each position, the link to the next in its queue, or a verdict.

  MSHADOW_XINLINE bool active() const { return threshold > 1; }
  MSHADOW_XINLINE bool Admitted(int64_t i) const { return !active() || links[i] == kAdmitted; }

  /// Counts the groups of the positions for which `is_new(i)`: one position a group.
  template <typename Team, typename IsNew>
  MSHADOW_XINLINE void Sight(Team& team, const Key* keys, int64_t n, const BatchSet<Key>& batch,
                             uint32_t step, const IsNew& is_new) const {
    const auto entry_of = [&](int64_t i) { return Entry{keys[i], batch.Group(i).count, step}; };
    team.ForEach(n, [&](int64_t i) { links[i] = is_new(i) ? Count(entry_of(i), i) : kWaiting; });
    Serve(team, n, step, entry_of);
  }

  MSHADOW_XINLINE int64_t places() const { return int64_t{set_count} * kWays; }
  MSHADOW_XINLINE const Entry& At(int64_t place) const {
    return sets[place / kWays].entries[place % kWays];
  }

  /// Takes in the entries `entry_of(i)` of another list, whose keys are distinct.
  template <typename Team, typename EntryOf>
  MSHADOW_XINLINE void Resume(Team& team, int64_t n, uint32_t now, const EntryOf& entry_of) const {
    const auto held_back = [&](int64_t i) {
      Entry entry = entry_of(i);
      entry.count = Min(entry.count, threshold - 1);
      return entry;
    };
    team.ForEach(n, [&](int64_t i) {
      const Entry entry = held_back(i);
      Entry* own = Find(entry.key);
      if (own != nullptr) own->count = entry.count, own->step = entry.step;
      links[i] = own != nullptr ? kWaiting : Enqueue(entry.key, i);
    });
    Serve(team, n, now, held_back);
  }

  /// The position at the end of a queue serves all of it.
  template <typename Team, typename EntryOf>
  MSHADOW_XINLINE void Serve(Team& team, int64_t n, uint32_t now, const EntryOf& entry_of) const {
    team.ForEach(n, [&](int64_t i) {
      if (links[i] != kEnd) return;
      Set& set = SetOf(entry_of(i).key);
      for (uint32_t link = set.queue; link != kEnd; link = links[link - 1])
        Offer(set, entry_of(link - 1), now);
      set.queue = kEnd;
    });
  }

  /// A link is a position plus 1, so batches stop short of the verdicts.
  static constexpr uint32_t kEnd = 0, kAdmitted = 0xffffffffU, kWaiting = kAdmitted - 1;

  MSHADOW_XINLINE Set& SetOf(Key key) const { return sets[HomeOf(HashOf(key), set_count)]; }

  /// The entry that has `key`, or that had it last; null if there is none.
  MSHADOW_XINLINE Entry* Find(Key key) const {
    MSHADOW_ROLLED
    for (Entry& entry : SetOf(key).entries) {
      if (entry.key == key) return &entry;
    }
    return nullptr;
  }

  MSHADOW_XINLINE uint32_t Enqueue(Key key, int64_t position) const {
    return AtomicExchange(&SetOf(key).queue, static_cast<uint32_t>(position + 1));
  }

  /// Gives a verdict, or joins the queue of the key's set.
  MSHADOW_XINLINE uint32_t Count(const Entry& seen, int64_t position) const {
    Entry* entry = Find(seen.key);
    if (entry == nullptr) return seen.count >= threshold ? kAdmitted : Enqueue(seen.key, position);
    const bool admitted = seen.count >= threshold - entry->count;
    entry->count = admitted ? 0 : entry->count + seen.count;
    entry->step = seen.step;
    return admitted ? kAdmitted : kWaiting;
  }

  /// Keeps the most deserving entries: the youngest, then the most seen, then by hash.
  MSHADOW_XINLINE static void Offer(Set& set, const Entry& offered, uint32_t now) {
    const auto merit = [&](const Entry& entry) {
      return entry.count == 0 ? 0 : uint64_t{~(now - entry.step)} << 32 | entry.count;
    };
    const auto weaker = [&](const Entry& a, const Entry& b) {
      return merit(a) != merit(b) ? merit(a) < merit(b) : Mix(now, a.key) < Mix(now, b.key);
    };
    Entry* weakest = set.entries;
    MSHADOW_ROLLED
    for (Entry& entry : set.entries) weakest = weaker(entry, *weakest) ? &entry : weakest;
    if (weaker(*weakest, offered)) *weakest = offered;
  }
};

}  // namespace mshadow::detail
