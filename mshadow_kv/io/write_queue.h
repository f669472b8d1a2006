/// \file
/// Chunks on their way from a locked table to its files.
#pragma once

#include <deque>
#include <optional>

#include "chunks.h"
#include "host_memory.h"

namespace mshadow::detail::io {

/// As a rule it is a double buffer: one chunk is written while the next is filled. While another
/// thread waits for the table, it takes more memory instead of waiting for the disk.
template <typename Device>
class WriteQueue {
 public:
  explicit WriteQueue(const Call<Device>& call) : call_(call) {}

  /// Queues the records of `segment`, which are among `places` and which must outlive this queue.
  /// `fill(first, chunk)` puts into the chunk those among `chunk.count` places from `first`, and
  /// returns how many there are. `contended()` says whether a thread is waiting.
  template <typename Fill, typename Contended>
  void Add(Segment& segment, int64_t places, const Fill& fill, const Contended& contended) {
    const int64_t length = segment.ChunkLength();
    int64_t queued = 0;
    for (int64_t first = 0; segment.count > 0 && first < places; first += length) {
      const int64_t n = Min(length, places - first), bytes = segment.BytesFor(n);
      while (!HasRoom(bytes, contended())) Advance(kPoll);
      Block memory = TakeMemory(bytes);
      Chunk chunk = segment.ChunkIn(memory, n);
      chunk.count = fill(first, chunk);
      queued_bytes_ += memory.bytes();
      queue_.push_back({&segment, queued, chunk, std::move(memory)});
      queued += chunk.count;
      Advance({});
    }
    call_.Require(queued == segment.count, "the table changed while it was being written");
  }

  /// Waits until all is written, and throws what went wrong.
  void Finish() {
    while (!queue_.empty()) Advance(kPoll);
  }

 private:
  /// How soon a waiting thread is noticed.
  static constexpr std::chrono::microseconds kPoll{1000};

  struct Item {
    Segment* segment;
    int64_t first;
    Chunk chunk;
    Block memory;
  };

  bool HasRoom(int64_t bytes, bool contended) {
    if (queue_.size() < 2 || queued_bytes_ + bytes <= 2 * kChunkBytes) return true;
    if (contended && !spare_bytes_) spare_bytes_ = SpareHostBytes();
    return contended && queued_bytes_ + bytes <= *spare_bytes_;
  }

  Block TakeMemory(int64_t bytes) {
    if (idle_.empty() || static_cast<int64_t>(idle_.back().bytes()) < bytes)
      return HostBlock(call_, bytes);
    Block memory = std::move(idle_.back());
    idle_.pop_back();
    return memory;
  }

  /// Retires the chunk that is being written, if it ends within `patience`, and starts the next.
  void Advance(std::chrono::microseconds patience) {
    if (transfer_) {
      if (!transfer_->Done(patience)) return;
      transfer_->Finish();
      transfer_.reset();
      queued_bytes_ -= queue_.front().memory.bytes();
      idle_.push_back(std::move(queue_.front().memory));
      queue_.pop_front();
    }
    if (queue_.empty()) return;
    const Item& next = queue_.front();
    transfer_.emplace(Direction::kWrite, *next.segment, next.first, next.chunk);
  }

  const Call<Device>& call_;
  std::deque<Item> queue_;
  std::vector<Block> idle_;  // Freeing pinned memory would wait for the whole GPU each time.
  int64_t queued_bytes_ = 0;
  std::optional<int64_t> spare_bytes_;
  std::optional<Transfer> transfer_;  // Last, so that it ends before its memory goes.
};

}  // namespace mshadow::detail::io
