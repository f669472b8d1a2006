/// \file
/// What it takes to move all of a kv::HashTable in or out, a page at a time.
#pragma once

#include "hash_table.h"

namespace mshadow::detail {

/// Entries in host memory that the device can reach. Any array but `keys` may be null.
template <typename Key, typename DType>
struct EntryPage {
  int64_t count;
  Key* keys;
  DType* values;
  float* state;
  uint64_t *scores, *last_steps;
};

/// Likewise, keys that wait for admission.
template <typename Key>
struct WaitingPage {
  int64_t count;
  Key* keys;
  uint32_t *counts, *steps;
};

/// The base of TableReader and TableWriter. They take the table's lock only when told to, and have
/// a Stream of their own, so that a file holds up no other call for longer than it must. That
/// shares the allocator of the table's stream, which need not be safe for threads; so memory is
/// taken and given back under that stream's lock.
template <typename Device, typename Key, typename DType>
class TableTransfer {
  using Table = TableAccess<kv::HashTable<Device, Key, DType>>;

 public:
  TableTransfer(const TableTransfer&) = delete;
  TableTransfer& operator=(const TableTransfer&) = delete;

  Call<Device>& call() { return call_; }
  const kv::TableOptions& options() const { return engine_.options(); }

  /// For a transfer that uses the chain, which then waits for any other that does.
  const CheckpointChain& LockChain() {
    chain_guard_.emplace(engine_.chain_lock, call_.name());
    return engine_.chain;
  }

 protected:
  TableTransfer(const char* name, const kv::HashTable<Device, Key, DType>& table)
      : engine_(Table::Engine(table)),
        lock_(Table::Lock(table).get()),
        home_(table.stream()),
        stream_(Table::Lock(table).NewPrivateStream(name)),
        call_(name, stream_.get()) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has done the same.
  ~TableTransfer() { LockHome(); }

  /// Must precede the table's lock.
  void LockHome() {
    if (!home_lock_) home_lock_.emplace(call_.name(), home_).LockStream();
  }

  /// Takes all the scratch that is still to come, and unlocks the table's stream.
  void SecureAndUnlockHome(int64_t bytes) {
    constexpr int64_t kFixedBytes = 1 << 17;  // For a team, and for the padding of each piece.
    const ScratchScope::Frame frame(call_);
    call_.template Scratch<char>(bytes + kFixedBytes);
    home_lock_.reset();
  }

  /// It waits.
  DirectoryHeader<Key> HeaderOf(const DirectoryStorage<Device, Key>* storage) {
    return storage != nullptr ? Await(call_, storage->header()) : DirectoryHeader<Key>{};
  }

  kv::Entries<Device, Key, DType> AsEntries(const EntryPage<Key, DType>& page) const {
    const auto length = [&](const void* data) -> index_t {
      return data != nullptr ? page.count : 0;
    };
    float* state = options().state_dim > 0 ? page.state : nullptr;
    return {{page.keys, Shape1(page.count)},
            {},
            {page.values, Shape2(length(page.values), options().dim)},
            {page.scores, Shape1(length(page.scores))},
            {state, Shape2(length(state), options().state_dim)}};
  }

  RowContents<DType> contents() const { return {engine_.values(), engine_.state()}; }

  TableEngine<Device, Key, DType>& engine_;
  ReaderWriterLock<Device>& lock_;
  Stream<Device>* home_;
  std::optional<Call<Device>> home_lock_;
  std::unique_ptr<Stream<Device>> stream_;
  Call<Device> call_;
  std::optional<FairLock::WriteGuard> chain_guard_;
};

}  // namespace mshadow::detail
