/// \file
/// The memory of a Directory, and its growth.
#pragma once

#include <atomic>
#include <optional>

#include "../core/owner_memory.h"
#include "../expr/await.h"
#include "erase.h"
#include "slabs.h"

namespace mshadow::detail {

template <typename Key>
struct SetIndex {
  Occupancy<Key>* occupancy;
  Index<Key> index;
  int32_t capacity;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    occupancy->index = index;
    occupancy->capacity = capacity;
  }
};

template <typename T>
struct CopyColumn {
  Column<T> to, from;

  MSHADOW_XINLINE void operator()(int64_t row) const { to[row] = from[row]; }
};

/// Whether growth waits for the stream itself, or its caller has just done so for several tables.
enum class Waits { kAsNeeded, kNoMore };

/// It starts with no capacity, and nearly no memory.
template <typename Device, typename Key>
class DirectoryStorage {
 public:
  struct Layout {
    int64_t limit;  ///< On the capacity.
    bool has_scores;
    bool logs_changes;
  };

  DirectoryStorage(const Call<Device>& call, const Layout& layout)
      : limit_(layout.limit),
        memory_(call),
        header_(memory_.Take(call, sizeof(DirectoryHeader<Key>))),
        report_word_(call.name(), Immortal<HostAllocator<Device>>(), sizeof(uint64_t)),
        page_bytes_(PageBytes(layout)),
        pages_(call, PagesFor(limit_) * page_bytes_) {
    char* next = static_cast<char*>(pages_.data());
    ForEachColumn(layout, view_, [&](auto& column) {
      column = {std::exchange(next, next + kPageRows * sizeof(column[0])), page_bytes_};
    });
    if (!layout.has_scores) view_.scores = view_.last_steps;
    view_.header = header_.As<DirectoryHeader<Key>>();
    view_.changes.header = &view_.header->changes;
    view_.report = {report_word_.As<uint64_t>(), 0};
    view_.report.Publish(0);
    call.Zero(header(), sizeof(DirectoryHeader<Key>));
    Grow(call, 0);
  }

  DirectoryHeader<Key>* header() const { return view_.header; }
  const ChangeLog<Key>& changes() const { return view_.changes; }
  int64_t capacity() const { return capacity_; }
  int64_t limit() const { return limit_; }
  size_t bytes() const {
    return header_.bytes() + buckets_.bytes() + pages_.bytes() + (scores_ ? scores_->bytes() : 0);
  }

  /// For a call that submits `n` more keys, which Submitted() must follow once it is enqueued.
  Directory<Key> view(int64_t n = 0) const {
    Directory<Key> view = view_;
    view.report.submitted += static_cast<uint32_t>(n);
    return view;
  }
  void Submitted(const Directory<Key>& view) { view_.report = view.report; }

  /// Counts every key in flight as new, but none that a graph's replays add.
  int64_t SizeBound() const { return view_.report.UpperBound(); }

  /// Waits for the stream.
  int64_t Size(const Call<Device>& call) const {
    call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
    call.stream()->Wait();
    return LastSize();
  }
  /// After the last call that has finished.
  int64_t LastSize() const { return view_.report.LastSize(); }

  /// Rebuilds the index alone: columns stay where they are. A failure loses nothing.
  void Grow(const Call<Device>& call, int64_t capacity, Waits waits = Waits::kAsNeeded) {
    if (waits == Waits::kAsNeeded) RequireGrowable(call);
    retired_.reserve(retired_.size() + 1);
    pages_.Back(call, PagesFor(capacity) * page_bytes_);
    if (scores_) scores_->Back(call, capacity * sizeof(uint64_t));
    const uint32_t bucket_count = Index<Key>::BucketsFor(capacity);
    Block buckets = memory_.Take(call, bucket_count * sizeof(Bucket<Key>));
    const Index<Key> index{buckets.As<Bucket<Key>>(), bucket_count, index_.hasher};
    call.Zero(index.buckets, buckets.bytes());
    ForEach(call, index_.bucket_count, Rehash<Key>{index_, index});
    ForEach(call, 1, SetIndex<Key>{&header()->occupancy, index, static_cast<int32_t>(capacity)});
    retired_.push_back(std::exchange(buckets_, std::move(buckets)));
    index_ = index;
    capacity_ = capacity;
    if (waits == Waits::kNoMore) return;
    call.stream()->Wait();
    FreeRetired();
  }

  void FreeRetired() { retired_.clear(); }

  /// Waits for the stream, whose earlier calls may have something to report.
  static void RequireGrowable(const Call<Device>& call) {
    call.Require(!call.Capturing(), "cannot grow while its stream is being captured");
    call.stream()->Wait();
  }

  /// Parts the scores from the last steps, which they have been so far. It waits.
  void AddScores(const Call<Device>& call) {
    RequireGrowable(call);
    if (!scores_) scores_.emplace(call, limit_ * sizeof(uint64_t));
    scores_->Back(call, capacity_ * sizeof(uint64_t));
    view_.scores = Column<uint64_t>::Of(scores_->data());
    ForEach(call, capacity_, CopyColumn<uint64_t>{view_.scores, view_.last_steps});
  }

  void Clear(Call<Device>& call) const { RunTeam(call, capacity(), EraseAll<Key>{view()}); }

 private:
  static int64_t PagesFor(int64_t rows) { return CeilDiv(rows, kPageRows); }

  template <typename Visit>
  static void ForEachColumn(const Layout& layout, Directory<Key>& view, const Visit& visit) {
    visit(view.keys), visit(view.last_steps), visit(view.spare);
    if (layout.has_scores) visit(view.scores);
    ChangeLog<Key>& log = view.changes;
    if (layout.logs_changes)
      visit(log.rows), visit(log.flags), visit(log.saved_keys), visit(log.fingerprints);
  }

  static uint32_t PageBytes(const Layout& layout) {
    Directory<Key> any{};
    uint32_t bytes = 0;
    ForEachColumn(layout, any, [&](const auto& column) { bytes += kPageRows * sizeof(column[0]); });
    return bytes;
  }

  int64_t limit_;
  OwnerMemory<Device> memory_;
  Block header_, buckets_, report_word_;
  std::vector<Block> retired_;  ///< Old buckets, which a kernel may still be reading.
  uint32_t page_bytes_;
  Slabs<Device> pages_;
  std::optional<Slabs<Device>> scores_;
  Directory<Key> view_{};
  Index<Key> index_{nullptr, 0, Hasher::Draw()};
  std::atomic<int64_t> capacity_ = 0;  // Read without the table's lock, by values() and state().
};

}  // namespace mshadow::detail
