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
/// a Stream of their own, so that a file holds up no other call for longer than it must.
template <typename Device, typename Key, typename DType>
class TableTransfer {
 public:
  Call<Device>& call() { return call_; }
  const kv::TableOptions& options() const { return engine_.options(); }

  /// For a transfer that uses the chain, which then waits for any other that does.
  const CheckpointChain& LockChain() {
    chain_guard_.emplace(engine_.chain_lock, call_.name());
    return engine_.chain;
  }

 protected:
  TableTransfer(const char* name, const kv::HashTable<Device, Key, DType>& table)
      : engine_(*table.engine_),
        lock_(table.lock_.get()),
        stream_(table.lock_.NewPrivateStream(name)),
        call_(name, stream_.get()) {}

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
  std::unique_ptr<Stream<Device>> stream_;
  Call<Device> call_;
  std::optional<FairLock::WriteGuard> chain_guard_;
};

}  // namespace mshadow::detail
