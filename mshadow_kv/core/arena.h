/// \file
/// A stream's scratch memory.
#pragma once

#include <vector>

#include "memory.h"

namespace mshadow::detail {

/// A stack of scratch memory over a few blocks. A call that has run once, or a smaller one, finds
/// its room again with no allocation.
class Arena {
 public:
  struct Mark {
    size_t block = 0;
    size_t offset = 0;
  };

  Mark top() const { return top_; }
  bool idle() const { return top_.block == 0 && top_.offset == 0; }
  void Rewind(Mark mark) { top_ = mark; }

  /// `captured` memory belongs to a CUDA graph, and is kept for as long as the arena.
  void* Take(const char* call, Allocator* allocator, size_t bytes, bool captured) {
    if (bytes == 0) return nullptr;
    bytes = (bytes + kPieceAlignment - 1) / kPieceAlignment * kPieceAlignment;
    Mark at = top_;
    while (at.block < blocks_.size() && at.offset + bytes > blocks_[at.block].bytes()) {
      at = {at.block + 1, 0};
    }
    if (at.block >= blocks_.size()) at = {Grow(call, allocator, bytes), 0};
    top_ = {at.block, at.offset + bytes};
    if (captured) kept_ = Max(kept_, at.block + 1);
    return blocks_[at.block].As<char>() + at.offset;
  }

  size_t bytes() const {
    size_t total = 0;
    for (const Block& block : blocks_) total += block.bytes();
    return total;
  }

 private:
  /// Two GPU cache lines, as cudaMalloc gives.
  static constexpr size_t kPieceAlignment = 256;
  /// Spares small calls a series of tiny allocations.
  static constexpr size_t kSmallestBlock = size_t{1} << 20;

  /// Replaces the idle blocks by one that holds as much as they did, and `bytes`.
  size_t Grow(const char* call, Allocator* allocator, size_t bytes) {
    const size_t busy = Max(kept_, top_.block + (top_.offset > 0 ? 1 : 0));
    size_t idle_bytes = 0;
    for (; blocks_.size() > busy; blocks_.pop_back()) idle_bytes += blocks_.back().bytes();
    // A quarter to spare keeps slowly growing batches from allocating on every call.
    blocks_.emplace_back(call, allocator, Max(Max(bytes + bytes / 4, idle_bytes), kSmallestBlock));
    return blocks_.size() - 1;
  }

  std::vector<Block> blocks_;
  Mark top_;
  size_t kept_ = 0;
};

}  // namespace mshadow::detail
