/// \file
/// A kv::HashTable as of one instant, handed out a page at a time.
#pragma once

#include "transfer.h"

namespace mshadow::detail {

template <typename Key>
struct ChangedLister {
  Directory<Key> directory;
  const Change<Key>* changes;
  int64_t count;
  Listing<Key> out{};

  MSHADOW_XINLINE int64_t places() const { return count; }
  MSHADOW_XINLINE bool Wanted(int64_t i) const {
    return changes[i].Has(ChangeLog<Key>::kChanged) && directory.InUse(changes[i].row);
  }
  MSHADOW_XINLINE void Put(int64_t i, int64_t j) const { out.Put(j, directory, changes[i].row); }
};

template <typename Key>
struct ErasedLister {
  const Occupancy<Key>* occupancy;
  const Change<Key>* changes;
  int64_t count;
  Key* keys = nullptr;

  MSHADOW_XINLINE int64_t places() const { return count; }
  MSHADOW_XINLINE bool Wanted(int64_t i) const {
    return changes[i].Has(ChangeLog<Key>::kChanged | ChangeLog<Key>::kHadKey) &&
           occupancy->index.Find(changes[i].saved_key) == kNoRow;
  }
  MSHADOW_XINLINE void Put(int64_t i, int64_t j) const { keys[j] = changes[i].saved_key; }
};

template <typename Key>
struct WaitingLister {
  Directory<Key> list;
  WaitingPage<Key> page;

  MSHADOW_XINLINE int64_t places() const { return list.header->occupancy.extent; }
  MSHADOW_XINLINE bool Wanted(int64_t row) const { return list.Live(row); }
  MSHADOW_XINLINE void Put(int64_t row, int64_t j) const {
    page.keys[j] = list.keys[row];
    page.counts[j] = static_cast<uint32_t>(list.scores[row]);
    page.steps[j] = static_cast<uint32_t>(list.last_steps[row]);
  }
};

enum class Reading {
  kCopy,        ///< Everything, for a copy that increments do not build on.
  kCheckpoint,  ///< Everything, as the start of a chain. It follows LockChain().
  kIncrement,   ///< What has changed since the chain's end. Likewise.
};

/// Between Lock() and Unlock(), each Export fills a page with the records among `page.count` places
/// from `first`, waits, and returns how many there are. A checkpoint's changes go back into the log
/// unless Commit() follows.
template <typename Device, typename Key, typename DType>
class TableReader : public TableTransfer<Device, Key, DType> {
  using Base = TableTransfer<Device, Key, DType>;
  using Base::call_, Base::engine_;

 public:
  /// How many records of a kind there are, and among how many places.
  struct Span {
    int64_t count = 0, places = 0;
  };

  TableReader(const char* name, const kv::HashTable<Device, Key, DType>& table)
      : Base(name, table) {}
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  ~TableReader() {
    try {
      EndSave();
    } catch (...) {
      engine_.chain = {};  // Changes may have been lost, so the next checkpoint must be a full one.
    }
  }

  void Lock(Reading reading) {
    this->LockHome();
    count_ = call_.template Scratch<int64_t>(1);
    locked_.emplace(call_.name(), call_.stream(), this->lock_);
    increment_ = reading == Reading::kIncrement;
    logs_ = reading != Reading::kCopy && this->options().incremental;
    if (logs_ && engine_.rows_exposed)
      ForEach(call_, engine_.capacity(), FindWrites<Key, DType>{directory(), this->contents()});
    const DirectoryHeader<Key> header = this->HeaderOf(&engine_.directory());
    const Occupancy<Key> list = this->HeaderOf(engine_.waiting()).occupancy;
    step_ = header.occupancy.step;
    size_ = header.occupancy.size();
    entries_ = {size_, header.occupancy.extent};
    waiting_ = {list.size(), list.extent};
    if (logs_) TakeChanges(header.changes.count);
    if (!increment_) return;
    entries_ = {List(Changed(), 0, taken_count_, 0), taken_count_};
    erased_ = {List(Erased(), 0, taken_count_, 0), taken_count_};
  }

  /// Follows Lock(), and precedes Export() of up to this many entries at a time.
  void Secure(int64_t longest_page) {
    const kv::TableOptions& options = this->options();
    const int64_t row_bytes = options.dim * sizeof(DType) + options.state_dim * sizeof(float);
    this->SecureAndUnlockHome(Min(longest_page, entries_.places) *
                              (sizeof(int32_t) + (Stages() ? row_bytes : 0)));
  }

  /// Whether another thread's call is waiting for Unlock().
  bool Contended() const { return this->lock_.threads().Contended(call_.name()); }
  void Unlock() { locked_.reset(); }

  uint64_t step() const { return step_; }
  Span entries() const { return entries_; }
  Span erased() const { return erased_; }
  Span waiting() const { return waiting_; }

  int64_t Export(int64_t first, const EntryPage<Key, DType>& page) {
    const ScratchScope::Frame frame(call_);
    EntryPage<Key, DType> copy = page;
    if (Stages()) {
      copy.values = call_.template Scratch<DType>(page.count * this->options().dim);
      copy.state = call_.template Scratch<float>(page.count * this->options().state_dim);
    }
    auto out = this->AsEntries(copy);
    out.count = Tensor<Device, 1, int64_t>(count_, Shape1(1));
    const int32_t* rows = increment_ ? ExportChanged(first, out)
                                     : engine_.Export(call_, first, page.count, Idle{0}, out);
    const int64_t count = Await(call_, count_);
    const RowContents<DType> saved{PlanOf(out.values), PlanOf(out.state)};
    ForEach(call_, count,
            FinishPage<Key, DType>{directory(), rows, page.last_steps,
                                   logs_ ? saved : RowContents<DType>{}});
    if (Stages()) {
      CopyItems(call_, page.values, copy.values, count * this->options().dim);
      CopyItems(call_, page.state, copy.state, count * this->options().state_dim);
    }
    call_.stream()->Wait();
    return count;
  }

  int64_t ExportErased(int64_t first, Key* keys, int64_t count) {
    return List(Erased(keys), first, count, count);
  }

  int64_t Export(int64_t first, const WaitingPage<Key>& page) {
    return List(WaitingLister<Key>{engine_.waiting()->view(), page}, first, page.count, page.count);
  }

  /// Makes the checkpoint of this `id`, which is safely stored, the parent of the next increment.
  void Commit(uint64_t id) {
    CheckpointChain chain;
    if (increment_) chain.ids = engine_.chain.ids;
    chain.ids.push_back(id);
    chain.step = step_;
    chain.size = size_;
    chain.exact = true;
    engine_.chain = std::move(chain);
    committed_ = true;
  }

 private:
  /// Fingerprints read a page again, which should not be over the bus.
  bool Stages() const { return logs_ && !Device::kDevCPU; }

  Directory<Key> directory() const { return engine_.directory().view(); }
  Change<Key>* taken() const { return taken_.As<Change<Key>>(); }
  ChangedLister<Key> Changed(const Listing<Key>& out = {}) const {
    return {directory(), taken(), taken_count_, out};
  }
  ErasedLister<Key> Erased(Key* keys = nullptr) const {
    return {&directory().header->occupancy, taken(), taken_count_, keys};
  }

  /// With no parent, there is nothing that a failure could lose.
  void TakeChanges(uint32_t count) {
    if (engine_.chain.exact) {
      taken_ = {call_.name(), Immortal<HostAllocator<Device>>(), count * sizeof(Change<Key>)};
      taken_count_ = count;
    }
    ForEach(call_, Max(count, 1U), ResetLog<Key, DType>{directory(), count, /*kept=*/0, taken()});
  }

  void EndSave() {
    if (taken_count_ == 0) return;
    if (!locked_) locked_.emplace(call_.name(), call_.stream(), this->lock_);
    if (!committed_) ForEach(call_, taken_count_, RestoreLog<Key>{directory().changes, taken()});
    call_.Zero(&directory().changes.header->saving, sizeof(uint32_t));
    call_.stream()->Wait();
  }

  const int32_t* ExportChanged(int64_t first, const kv::Entries<Device, Key, DType>& out) {
    const int64_t n = out.keys.size(0);
    const Listing<Key> listing = ListingFor(call_, out, n, this->options());
    List(Changed(listing), first, n, n);
    engine_.CopyListed(call_, listing, out);
    return listing.rows;
  }

  template <typename Lister>
  int64_t List(const Lister& lister, int64_t first, int64_t n, int64_t room) {
    RunTeam(call_, n, ListPlaces<Lister>{lister, first, n, room, count_});
    return Await(call_, count_);
  }

  int64_t* count_ = nullptr;
  Block taken_;
  int64_t taken_count_ = 0;
  std::optional<LockedCall<Device, Intent::kRead>> locked_;
  bool increment_ = false, logs_ = false, committed_ = false;
  uint64_t step_ = 0;
  int64_t size_ = 0;
  Span entries_, erased_, waiting_;
};

}  // namespace mshadow::detail
