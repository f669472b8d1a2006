/// \file
/// The memory of a kv::HashTable, and its growth.
#pragma once

#include <atomic>

#include "../exec/for_each.h"
#include "admit.h"
#include "slabs.h"
#include "turnstile.h"

namespace mshadow::detail {

template <typename Key>
struct SetIndex {
  TableHeader<Key>* header;
  Index<Key> index;
  int32_t capacity;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    header->index = index;
    header->capacity = capacity;
  }
};

template <typename Key>
struct ClearIndex {
  TableHeader<Key>* header;
  SizeReport report;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Index<Key> index = header->index;
    team.ForEach(index.bucket_count, [&](int64_t i) { index.buckets[i].state = 0; });
    team.Once([&] {
      header->size = 0;
      report.Publish(0);
    });
  }
};

/// An index and a pool of rows. Callers hold a Turn on its turnstile.
template <typename Device, typename Key, typename DType>
class TableStore {
 public:
  TableStore(const Call<Device>& call, const kv::TableOptions& options)
      : options_(Checked(call, options)),
        limit_(options.max_size > 0 ? options.max_size : kMaxRows),
        allocator_(call.allocator()),
        turnstile_(call),
        header_(call.name(), allocator_, sizeof(TableHeader<Key>)),
        report_word_(call.name(), Immortal<HostAllocator<Device>>(), sizeof(uint64_t)),
        report_{report_word_.As<uint64_t>(), 0},
        values_(call, limit_ * options.dim * sizeof(DType)),
        state_(call, limit_ * options.state_dim * sizeof(float)) {
    report_.Publish(0);
    call.Zero(header(), sizeof(TableHeader<Key>));
    Grow(call, 1);
  }

  const kv::TableOptions& options() const { return options_; }
  Turnstile<Device>& turnstile() { return turnstile_; }
  TableHeader<Key>* header() const { return header_.As<TableHeader<Key>>(); }
  int64_t capacity() const { return capacity_; }

  Matrix<DType> values() const { return RowsIn<DType>(values_, options_.dim); }
  Matrix<float> state() const { return RowsIn<float>(state_, options_.state_dim); }

  /// Waits for the stream.
  int64_t Size(const Call<Device>& call) const {
    call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
    call.stream()->Wait();
    return report_.LastSize();
  }

  void Reserve(const Call<Device>& call, int64_t keys) {
    call.Require(keys >= 0 && keys <= limit_, keys, " keys are not within [0, ", limit_, "]");
    if (keys > capacity_) Grow(call, keys);
  }

  void Clear(Call<Device>& call) {
    RunTeam(call, index_.bucket_count, ClearIndex<Key>{header(), report_});
  }

  /// Writes the row number of each key, adding those that are absent.
  void Admit(Call<Device>& call, const Key* keys, int64_t n, int32_t* rows, bool initialize) {
    RequireBatch(call, n);
    if (n == 0) return;
    auto* slots = call.template Scratch<uint32_t>(n * kSlotsPerKey);
    auto* newcomers = call.template Scratch<uint32_t>(n);
    MakeRoom(call, n);
    const SizeReport report{report_.word, report_.submitted + static_cast<uint32_t>(n)};
    RunTeam(call, n,
            AdmitKeys<Key, DType>{header(), keys, rows, n, slots, newcomers, values(), state(),
                                  Divider(options_.dim), Divider(options_.state_dim), initialize,
                                  options_.initializer, options_.seed, report, call.faults()});
    report_ = report;
  }

 private:
  /// Row numbers are int32.
  static constexpr int64_t kMaxRows = kHighest<int32_t>;
  /// Keeps the bytes of a full table within int64.
  static constexpr int64_t kMaxWidth = int64_t{1} << 28;

  static const kv::TableOptions& Checked(const Call<Device>& call,
                                         const kv::TableOptions& options) {
    const auto within = [&](const char* name, int64_t value, int64_t low, int64_t high) {
      call.Require(low <= value && value <= high, name, " ", value, " is not within [", low, ", ",
                   high, "]");
    };
    within("dim", options.dim, 1, kMaxWidth);
    within("state_dim", options.state_dim, 0, kMaxWidth);
    within("max_size", options.max_size, 0, kMaxRows);
    return options;
  }

  template <typename T>
  Matrix<T> RowsIn(const Slabs<Device>& slabs, int64_t width) const {
    return {static_cast<T*>(slabs.data()), capacity_, width, width};
  }

  /// Grows, if `n` more keys might not fit. It waits only when the bound on the size says so.
  void MakeRoom(const Call<Device>& call, int64_t n) {
    if (call.Capturing()) {
      replayable_ = true;
      return;
    }
    // Replays add keys that the host never counted.
    if (capacity_ == limit_ || (!replayable_ && report_.UpperBound() + n <= capacity_)) return;
    const int64_t needed = Min(limit_, Size(call) + n);
    if (needed <= capacity_) return;
    // Half as much again keeps the rebuilds linear in all, and the slabs few.
    const int64_t reservable = values_.reserved() / (options_.dim * sizeof(DType));
    Grow(call, Max(needed, Min(Min(limit_, reservable), capacity() * 3 / 2)));
  }

  /// Rebuilds the index alone: rows stay where they are. A failure leaves the table as it was.
  void Grow(const Call<Device>& call, int64_t capacity) {
    call.Require(!call.Capturing(), "cannot grow while its stream is being captured");
    call.stream()->Wait();
    values_.Back(call, capacity * options_.dim * sizeof(DType));
    state_.Back(call, capacity * options_.state_dim * sizeof(float));
    const uint32_t bucket_count = Index<Key>::BucketsFor(capacity);
    Block buckets(call.name(), allocator_, bucket_count * sizeof(Bucket<Key>));
    const Index<Key> index{buckets.As<Bucket<Key>>(), bucket_count};
    call.Zero(index.buckets, buckets.bytes());
    ForEach(call, index_.bucket_count, Rehash<Key>{index_, index});
    ForEach(call, 1, SetIndex<Key>{header(), index, static_cast<int32_t>(capacity)});
    std::swap(buckets_, buckets);
    index_ = index;
    capacity_ = capacity;
    call.stream()->Wait();  // Before the old buckets go.
  }

  kv::TableOptions options_;
  int64_t limit_;
  Allocator* allocator_;
  Turnstile<Device> turnstile_;
  Block header_, buckets_, report_word_;
  SizeReport report_;
  Slabs<Device> values_,
      state_;  // Destroyed before the blocks, so that they wait for the GPU first.
  Index<Key> index_{};
  std::atomic<int64_t> capacity_ = 0;  // Read without a Turn, by values() and state().
  bool replayable_ = false;
};

}  // namespace mshadow::detail
