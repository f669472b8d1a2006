/// \file
/// The memory of a kv::HashTable, and when it grows.
#pragma once

#include "directory_storage.h"
#include "insert.h"

namespace mshadow::detail {

/// A directory, a row for each of its places, and a waiting list. Callers hold the table's lock.
template <typename Device, typename Key, typename DType>
class TableStore {
  using Storage = DirectoryStorage<Device, Key>;

 public:
  TableStore(const Call<Device>& call, const kv::TableOptions& options)
      : options_(Checked(call, options)),
        directory_(call, DirectoryLayout()),
        boundary_(options.gpu_bytes == 0 ? kMaxRows
                                         : Min(kMaxRows, options.gpu_bytes / RowBytes())),
        values_(call, options.dim, limit(), boundary_),
        state_(call, options.state_dim, limit(), boundary_),
        fence_(call.name(), Immortal<SystemAllocator<Device>>(), 1) {
    if (options.admit_after > 1) waiting_.emplace(call, WaitingLayout());
  }

  const kv::TableOptions& options() const { return options_; }
  int64_t capacity() const { return directory_.capacity(); }
  int64_t limit() const { return directory_.limit(); }

  Storage& directory() { return directory_; }
  const Storage& directory() const { return directory_; }
  /// Null for a table that admits every key.
  Storage* waiting() { return waiting_ ? &*waiting_ : nullptr; }

  /// Whether a score says when its key was last used.
  bool ScoresByRecency() const {
    return options_.eviction == kv::Eviction::kNone || options_.eviction == kv::Eviction::kLru;
  }

  /// The first row in host memory.
  int64_t boundary() const { return boundary_; }

  /// The rows that a call must allow for: a replay may find more than today's capacity.
  int64_t Reach(const Call<Device>& call) const { return call.Capturing() ? limit() : capacity(); }

  Matrix<DType> values() const { return {values_.data(), capacity(), options_.dim, options_.dim}; }
  Matrix<float> state() const {
    return {state_.data(), capacity(), options_.state_dim, options_.state_dim};
  }

  /// Waits for the stream.
  kv::TableStats Stats(const Call<Device>& call) const {
    const DirectoryHeader<Key> now = Await(call, directory_.header());
    kv::TableStats stats{now.occupancy.size(), capacity()};
    stats.step = now.occupancy.step;
    stats.lookups = now.counters.lookups;
    for (const auto& stripe : now.counters.misses) stats.lookups -= stripe.padding;
    stats.hits = stats.lookups;
    for (const auto& stripe : now.counters.misses) stats.hits -= stripe.count;
    stats.evicted = now.counters.evicted;
    stats.refused = now.counters.refused;
    stats.host_bytes = values_.host_bytes() + state_.host_bytes();
    stats.device_bytes = values_.bytes() + state_.bytes() - stats.host_bytes + directory_.bytes() +
                         (waiting_ ? waiting_->bytes() : 0);
    return stats;
  }

  /// Makes the capacity at least `keys`. A failure leaves the table as it was.
  void Grow(const Call<Device>& call, int64_t keys, Waits waits = Waits::kAsNeeded) {
    if (keys <= capacity()) return;
    keys = Min(limit(), Max<int64_t>(keys, 2));  // One row would pass for aligned at any width.
    if (waits == Waits::kAsNeeded) Storage::RequireGrowable(call);
    values_.Back(call, keys);
    state_.Back(call, keys);
    // From here on, no call may have to wait.
    if (keys == limit()) GrowWaiting(call, kMaxRows, waits);
    directory_.Grow(call, keys, waits);
  }

  /// Likewise for the waiting list, up to its limit.
  void GrowWaiting(const Call<Device>& call, int64_t keys, Waits waits = Waits::kAsNeeded) {
    if (waiting_ && Min(keys, waiting_->limit()) > waiting_->capacity())
      waiting_->Grow(call, Min(keys, waiting_->limit()), waits);
  }

  /// Lets a table that scores by recency hold scores from elsewhere, without their passing for its
  /// steps. The first time, it waits.
  void AcceptScores(const Call<Device>& call) {
    if (directory_.view().HasOwnScores()) return;
    call.Require(
        !replayable_,
        "a table that scores by steps must get its first other scores before any call that "
        "adds keys is captured");
    directory_.AddScores(call);
  }

  /// Whether MakeRoom() would wait, for a batch of `n` keys that are to be admitted as usual.
  bool MustWait(int64_t n) const {
    const auto must = [&](const Storage& storage) {
      return !SurelyFits(storage, n) && storage.capacity() < storage.limit();
    };
    return n > 0 && (must(directory_) || (waiting_ && must(*waiting_)));
  }

  /// Grows, if `n` more keys might not fit, and returns whether they still might not. It waits only
  /// when the bound on a size says so, and only then may ask `count_new()` for their NewKeys.
  template <typename CountNew>
  bool MakeRoom(const Call<Device>& call, int64_t n, bool admits, const CountNew& count_new,
                Waits waits) {
    if (admits) {
      const Room room = Plan(call, *waiting(), n, 0, waits, [&] { return count_new().waiting; });
      GrowWaiting(call, room.ample, waits);
    }
    const Room room =
        Plan(call, directory_, n, RowBytes(), waits, [&] { return count_new().admitted; });
    Grow(call, Min(limit(), Max(room.needed, Min(room.ample, values_.most_rows()))), waits);
    return room.needed > limit();
  }

  /// In place of MakeRoom() for a call that is captured, whose replays add keys uncounted.
  void ExpectReplays() { replayable_ = true; }

  /// Frees what growth has replaced. The caller has waited for the stream.
  void FreeRetired() {
    directory_.FreeRetired();
    if (waiting_) waiting_->FreeRetired();
  }

 private:
  /// Capacities, each 0 if the present one will do.
  struct Room {
    int64_t needed = 0, ample = 0;
  };

  bool SurelyFits(const Storage& storage, int64_t n) const {
    return !replayable_ && storage.SizeBound() + n <= storage.capacity();
  }

  /// What `storage` needs for a batch of `n` keys, of which `count_new()` are new to it. Room for a
  /// few more batches lets the host run ahead of the device, but must be in keeping with the keys.
  template <typename CountNew>
  Room Plan(const Call<Device>& call, const Storage& storage, int64_t n, int64_t row_bytes,
            Waits waits, const CountNew& count_new) const {
    constexpr int64_t kMostSlack = 1 << 21, kNegligibleBytes = 1 << 20, kDirectoryBytes = 40;
    const auto affordable = [&](int64_t keys) {
      return Max(2 * keys, kNegligibleBytes / (row_bytes + kDirectoryBytes));
    };
    const int64_t capacity = storage.capacity();
    if (SurelyFits(storage, n)) return {};
    if (capacity == storage.limit()) return {capacity + 1, capacity};
    const int64_t size = waits == Waits::kAsNeeded ? storage.Size(call) : storage.LastSize();
    if (size + n <= capacity) return {};
    const bool is_long = n > affordable(size);
    const int64_t known = size + (is_long ? count_new() : 0);
    if (n > affordable(known) && known <= capacity) return {};
    const int64_t slack = Min(n + Min(3 * n, kMostSlack), affordable(known));
    // Half as much again keeps the rebuilds linear in all, and the slabs few.
    return {is_long ? known : size + n, Max(capacity * 3 / 2, known + slack)};
  }

  static kv::TableOptions Checked(const Call<Device>& call, const kv::TableOptions& options) {
    RequireWithin(call, "dim", options.dim, 1, kMaxWidth);
    RequireWithin(call, "state_dim", options.state_dim, 0, kMaxWidth);
    RequireWithin(call, "max_size", options.max_size, 0, kMaxRows);
    RequireWithin(call, "admit_after", options.admit_after, 1, kHighest<int32_t>);
    RequireWithin(call, "waiting_keys", options.waiting_keys, 1, kMaxRows);
    RequireWithin(call, "gpu_bytes", options.gpu_bytes, 0, kHighest<int64_t>);
    RequireWithin(call, "rebalance_every", options.rebalance_every, 0, kHighest<int64_t>);
    return options;
  }

  typename Storage::Layout DirectoryLayout() const {
    return {options_.max_size > 0 ? options_.max_size : kMaxRows,
            /*has_scores=*/!ScoresByRecency(), /*logs_changes=*/options_.incremental};
  }
  typename Storage::Layout WaitingLayout() const {
    return {WaitingLimit(options_.waiting_keys), /*has_scores=*/true, /*logs_changes=*/false};
  }

  int64_t RowBytes() const {
    return options_.dim * sizeof(DType) + options_.state_dim * sizeof(float);
  }

  kv::TableOptions options_;
  Storage directory_;
  std::optional<Storage> waiting_;
  int64_t boundary_;
  GrowingRows<Device, DType> values_;
  GrowingRows<Device, float> state_;
  bool replayable_ = false;  ///< Whether a graph may add keys that the host never counted.
  /// Freed first, which waits for every kernel that might use the rest. `cudaDeviceSynchronize`
  /// would too, but it spoils any capture that is under way.
  Block fence_;
};

}  // namespace mshadow::detail
