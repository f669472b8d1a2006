/// \file
/// The memory of a kv::HashTable, and its growth.
#pragma once

#include <atomic>

#include "../exec/for_each.h"
#include "../expr/await.h"
#include "baseline.h"
#include "options.h"
#include "slabs.h"
#include "waiting_list.h"

namespace mshadow::detail {

template <typename Key>
struct SetIndex {
  Census<Key>* census;
  Index<Key> index;
  int32_t capacity;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    census->index = index;
    census->capacity = capacity;
  }
};

/// An index, a ledger and a pool of rows. Callers hold a Turn.
template <typename Device, typename Key, typename DType>
class TableStore {
  using WaitingSet = typename WaitingList<Key>::Set;

 public:
  TableStore(const Call<Device>& call, const kv::TableOptions& options)
      : options_(Checked(call, options)),
        limit_(options.max_size > 0 ? options.max_size : kMaxRows),
        boundary_(
            options.gpu_bytes == 0
                ? kMaxRows
                : Min<int64_t>(kMaxRows, options.gpu_bytes / (options.dim * sizeof(DType) +
                                                              options.state_dim * sizeof(float)))),
        allocator_(call.allocator()),
        header_(call.name(), allocator_, sizeof(TableHeader<Key>)),
        waiting_(call.name(), allocator_,
                 options.admit_after > 1
                     ? CeilDiv(options.waiting_keys, WaitingList<Key>::kWays) * sizeof(WaitingSet)
                     : 0),
        report_word_(call.name(), Immortal<HostAllocator<Device>>(), sizeof(uint64_t)),
        report_{report_word_.As<uint64_t>(), 0},
        values_(call, options.dim, limit_, boundary_),
        state_(call, options.state_dim, limit_, boundary_),
        keys_(call, 1, limit_),
        touched_(call, 1, limit_),
        scores_(call, HasOwnScores() ? 1 : 0, limit_),
        spare_(call, 1, limit_),
        baseline_(call, BaselineWords(), limit_) {
    report_.Publish(0);
    call.Zero(header(), sizeof(TableHeader<Key>));
    ClearWaiting(call);
    Grow(call, Min<int64_t>(limit_, 2));  // One row would pass for aligned at any width.
  }

  const kv::TableOptions& options() const { return options_; }
  TableHeader<Key>* header() const { return header_.As<TableHeader<Key>>(); }
  int64_t capacity() const { return capacity_; }
  int64_t limit() const { return limit_; }

  bool HasOwnScores() const {
    return options_.eviction == kv::Eviction::kLfu || options_.eviction == kv::Eviction::kCustom;
  }

  /// The first row in host memory.
  int64_t boundary() const { return boundary_; }

  /// The rows that a call must allow for: a replay may find more than today's capacity.
  int64_t Reach(const Call<Device>& call) const { return call.Capturing() ? limit_ : capacity(); }

  Matrix<DType> values() const { return {values_.data(), capacity_, options_.dim, options_.dim}; }
  Matrix<float> state() const {
    return {state_.data(), capacity_, options_.state_dim, options_.state_dim};
  }

  /// For a call that submits `n` more keys, which Submitted() must follow once it is enqueued.
  Ledger<Key> ledger(int64_t n = 0) const {
    return {header(),        keys_.data(),
            touched_.data(), (HasOwnScores() ? scores_ : touched_).data(),
            spare_.data(),   {report_.word, report_.submitted + static_cast<uint32_t>(n)}};
  }
  void Submitted(const Ledger<Key>& ledger) { report_ = ledger.report; }

  Baseline<Key, DType> baseline() const {
    return {ledger(),
            values(),
            state(),
            {baseline_.data(), capacity_, BaselineWords(), BaselineWords()}};
  }

  WaitingList<Key> Waiting(uint32_t* links) const {
    return {waiting_.As<WaitingSet>(), static_cast<uint32_t>(waiting_.bytes() / sizeof(WaitingSet)),
            static_cast<uint32_t>(options_.admit_after), links};
  }
  void ClearWaiting(const Call<Device>& call) const {
    call.Zero(waiting_.As<void>(), waiting_.bytes());
  }

  /// Waits for the stream.
  int64_t Size(const Call<Device>& call) const {
    call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
    call.stream()->Wait();
    return report_.LastSize();
  }

  /// Waits for the stream.
  kv::TableStats Stats(const Call<Device>& call) const {
    const TableHeader<Key> now = Await(call, header());
    kv::TableStats stats{now.census.size(), capacity()};
    stats.step = now.census.step;
    stats.lookups = stats.hits = now.counters.lookups;
    for (const auto& stripe : now.counters.misses) stats.hits -= stripe.count;
    stats.evicted = now.counters.evicted;
    stats.refused = now.counters.refused;
    stats.host_bytes = values_.host_bytes() + state_.host_bytes();
    ForEachArray(*this, [&](const auto& array) { stats.device_bytes += array.bytes(); });
    stats.device_bytes += header_.bytes() + buckets_.bytes() + waiting_.bytes() - stats.host_bytes;
    return stats;
  }

  void Reserve(const Call<Device>& call, int64_t keys) {
    call.Require(keys >= 0 && keys <= limit_, keys, " keys are not within [0, ", limit_, "]");
    if (keys > capacity_) Grow(call, keys);
  }

  /// Grows, if `n` more keys might not fit, and returns whether they still might not. It waits only
  /// when the bound on the size says so.
  bool MakeRoom(const Call<Device>& call, int64_t n) {
    if (call.Capturing()) return replayable_ = true;
    // Replays add keys that the host never counted.
    if (!replayable_ && report_.UpperBound() + n <= capacity_) return false;
    if (capacity_ == limit_) return true;
    const int64_t needed = Size(call) + n;
    if (needed <= capacity_) return false;
    // Half as much again keeps the rebuilds linear in all, and the slabs few. Room for a few more
    // batches lets the host run ahead of the device.
    const int64_t ample = Max(capacity() * 3 / 2, needed + Min<int64_t>(3 * n, kMostSlack));
    Grow(call, Min(limit_, Max(needed, Min(ample, values_.most_rows()))));
    return needed > limit_;
  }

 private:
  static constexpr int64_t kMostSlack = 1 << 21;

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

  int64_t BaselineWords() const { return options_.incremental ? Baseline<Key, DType>::kWords : 0; }

  template <typename Self, typename Visit>
  static void ForEachArray(Self& self, const Visit& visit) {
    visit(self.values_), visit(self.state_), visit(self.keys_), visit(self.touched_),
        visit(self.scores_), visit(self.spare_), visit(self.baseline_);
  }

  /// Rebuilds the index alone: rows stay where they are. A failure leaves the table as it was.
  void Grow(const Call<Device>& call, int64_t capacity) {
    call.Require(!call.Capturing(), "cannot grow while its stream is being captured");
    call.stream()->Wait();
    ForEachArray(*this, [&](auto& array) { array.Back(call, capacity); });
    const uint32_t bucket_count = Index<Key>::BucketsFor(capacity);
    Block buckets(call.name(), allocator_, bucket_count * sizeof(Bucket<Key>));
    const Index<Key> index{buckets.As<Bucket<Key>>(), bucket_count};
    call.Zero(index.buckets, buckets.bytes());
    ForEach(call, index_.bucket_count, Rehash<Key>{index_, index});
    ForEach(call, 1, SetIndex<Key>{&header()->census, index, static_cast<int32_t>(capacity)});
    std::swap(buckets_, buckets);
    index_ = index;
    capacity_ = capacity;
    call.stream()->Wait();  // Before the old buckets go.
  }

  kv::TableOptions options_;
  int64_t limit_, boundary_;
  Allocator* allocator_;
  Block header_, buckets_, waiting_, report_word_;
  SizeReport report_;
  // These are destroyed before the blocks, so that they wait for the GPU first.
  GrowingRows<Device, DType> values_;
  GrowingRows<Device, float> state_;
  GrowingRows<Device, Key> keys_;
  GrowingRows<Device, uint64_t> touched_, scores_;
  GrowingRows<Device, int32_t> spare_;
  GrowingRows<Device, uint64_t> baseline_;
  Index<Key> index_{};
  std::atomic<int64_t> capacity_ = 0;  // Read without a Turn, by values() and state().
  bool replayable_ = false;
};

}  // namespace mshadow::detail
