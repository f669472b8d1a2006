/// \file
/// Pages of records put into a kv::HashTable as one write, with no eviction.
#pragma once

#include "transfer.h"

namespace mshadow::detail {

template <typename Key>
struct SetStep {
  Occupancy<Key>* occupancy;
  uint64_t step;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    occupancy->step = step;
    occupancy->candidates = 0;  // Scores may have fallen.
  }
};

/// Gives a batch's rows their own last steps, in place of that of its insert.
template <typename Key>
struct SetLastSteps {
  BatchInsert<Key> insert;
  const uint64_t* last_steps;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    if (!insert.Absent(i) && insert.batch.IsLast(i))
      insert.directory.last_steps[insert.rows[i]] = last_steps[i];
  }
};

/// What a write will bring, so that all its memory can be taken before anything changes.
struct WritePlan {
  int64_t size = 0;          ///< The table's afterwards, at most.
  int64_t waiting = 0;       ///< The keys that it adds to the waiting list.
  int64_t longest_page = 0;  ///< In records.
  uint64_t step = 0;         ///< The table's afterwards.
};

/// After Lock(), a caller looks at the table and then changes it within Apply().
template <typename Device, typename Key, typename DType>
class TableWriter : public TableTransfer<Device, Key, DType> {
  using Base = TableTransfer<Device, Key, DType>;
  using Base::call_, Base::engine_;

 public:
  TableWriter(const char* name, kv::HashTable<Device, Key, DType>& table) : Base(name, table) {}

  /// Whether other threads use the table.
  bool Shared() const { return this->lock_.threads().Shared(call_.name()); }

  /// Whether it has no key, not even a waiting one. Before Lock(), that may change at any time.
  bool Empty() {
    const auto empty = [&] { return size() == 0 && WaitingSize() == 0; };
    if (locked_) return empty();
    const LockedCall<Device, Intent::kRead> reading(call_.name(), call_.stream(), this->lock_);
    return empty();
  }

  void Lock() {
    this->LockHome();
    locked_.emplace(call_.name(), call_.stream(), this->lock_);
    before_ = this->HeaderOf(&engine_.directory());
  }

  /// As of Lock().
  const Occupancy<Key>& before() const { return before_.occupancy; }
  /// It waits.
  int64_t size() const { return engine_.directory().Size(call_); }
  int64_t limit() const { return engine_.limit(); }

  /// Whether the table has each key, before Apply(). The result lasts until the next call.
  const bool* Contains(const Key* keys, int64_t n) {
    if (found_.bytes() < static_cast<size_t>(n))
      found_ = {call_.name(), Immortal<HostAllocator<Device>>(), static_cast<size_t>(n)};
    ForEach(call_, n, PlainFinder<Key>{before().index, keys, found_.As<bool>()});
    call_.stream()->Wait();
    return found_.As<bool>();
  }

  /// Must precede the insert of scores that are not last steps. It may take memory.
  void AcceptScores() { engine_.AcceptScores(call_); }

  /// Takes the memory, and runs `change()`. If that fails, a table that was empty is so again. For
  /// one that was not, the caller has made sure that only a failing disk is left to go wrong.
  template <typename Change>
  void Apply(const WritePlan& plan, const Change& change) {
    const bool was_empty = Empty();
    Secure(plan);
    step_ = plan.step;
    try {
      change();
      SetStepTo(step_);
      call_.stream()->Wait();
    } catch (const std::exception& error) {
      if (!was_empty) {
        engine_.chain = {};
        throw Error(error.what() +
                    std::string("; the table had begun to change, and must be loaded again"));
      }
      Clear();
      ClearWaiting();
      SetStepTo(before().step);
      call_.stream()->Wait();
      throw;
    }
  }

  void Clear() { engine_.directory().Clear(call_); }
  void ClearWaiting() {
    if (engine_.waiting() != nullptr) engine_.waiting()->Clear(call_);
  }
  void Erase(const Key* keys, int64_t n) { engine_.Erase(call_, keys, n); }

  /// HashTable::Insert() of these entries, as of their last steps or else of the plan's step.
  void Insert(EntryPage<Key, DType> page) {
    if (page.count == 0) return;
    const ScratchScope::Frame frame(call_);
    page.keys = Staged(page.keys, page.count);
    if (!engine_.directory().view().HasOwnScores()) page.scores = nullptr;
    const auto entries = this->AsEntries(page);
    auto step = engine_.PrepareEntries(call_, entries, {});
    step.has_room = true;
    SetStepTo(step_ - 1);
    engine_.Overwrite(call_, step, PlanOf(entries.values), PlanOf(entries.state));
    if (page.last_steps != nullptr)
      ForEach(call_, page.count, SetLastSteps<Key>{step.insert, page.last_steps});
    call_.Finish();
  }

  void Insert(const WaitingPage<Key>& page) {
    if (page.count == 0 || engine_.waiting() == nullptr) return;
    const ScratchScope::Frame frame(call_);
    SetStepTo(step_);
    engine_.Run(call_, engine_.PrepareWaiting(call_, Staged(page.keys, page.count), page.counts,
                                              page.steps, page.count));
    call_.Finish();
  }

  /// Follows LockChain() and Apply(), and makes what was written the parent of the next increment.
  /// If that was an `increment` itself, rows that had changed before still count as changed.
  void Commit(CheckpointChain chain, bool increment) {
    const DirectoryHeader<Key> now = this->HeaderOf(&engine_.directory());
    if (this->options().incremental) {
      ForEach(call_, Max(now.changes.count, 1U),
              ResetLog<Key, DType>{engine_.directory().view(), now.changes.count,
                                   /*kept=*/increment ? before_.changes.count : 0,
                                   /*taken=*/nullptr, this->contents()});
    }
    chain.step = now.occupancy.step;
    chain.size = now.occupancy.size();
    engine_.chain = std::move(chain);
    call_.stream()->Wait();
  }

 private:
  int64_t WaitingSize() const {
    return engine_.waiting() != nullptr ? engine_.waiting()->Size(call_) : 0;
  }

  void Secure(const WritePlan& plan) {
    engine_.Grow(call_, plan.size);
    engine_.GrowWaiting(call_, WaitingSize() + plan.waiting);
    // Beside an insert's keys, rows and positions, its set of duplicates has up to 16 slots each.
    constexpr int64_t kBytesEach = 8 + 3 * 4 + 16 + 3 * 4, kSlotBytes = 16 * 4;
    this->SecureAndUnlockHome(plan.longest_page * kBytesEach +
                              Min<int64_t>(plan.longest_page * kSlotBytes, 4 << 20));
  }

  /// An insert reads its keys many times, which should not be over the bus.
  Key* Staged(Key* keys, int64_t n) {
    if (Device::kDevCPU) return keys;
    Key* copy = call_.template Scratch<Key>(n);
    CopyItems(call_, copy, keys, n);
    return copy;
  }

  void SetStepTo(uint64_t step) {
    ForEach(call_, 1, SetStep<Key>{&engine_.directory().header()->occupancy, step});
  }

  std::optional<LockedCall<Device, Intent::kWrite>> locked_;
  DirectoryHeader<Key> before_{};
  Block found_;
  uint64_t step_ = 0;
};

}  // namespace mshadow::detail
