/// \file
/// Records whose fields lie apart in files, and how a chunk of them moves to or from memory.
#pragma once

#include <zlib.h>

#include <atomic>
#include <future>
#include <vector>

#include "../core/memory.h"
#include "file.h"

namespace mshadow::detail::io {

/// The kinds of record, and the fields of a table's entries and of the keys that wait.
enum Section { kEntries, kErased, kWaiting };
enum EntryField { kKeys, kValues, kState, kScores, kLastSteps, kMostFields };
enum WaitingField { kWaitingCounts = kKeys + 1, kWaitingSteps };

/// One field of every record of a segment.
struct Field {
  const File* file = nullptr;  ///< Null to leave it out.
  int64_t offset = 0;
  int64_t item_bytes = 0;
  std::string name{};  // NOLINT(readability-redundant-member-init): empty if it has no checksum.
  uint32_t crc = 0;    ///< Carried on over the bytes that move.
};

/// Some records in host memory that the device can reach.
struct Chunk {
  char* fields[kMostFields] = {};  ///< Null for one that is left out.
  int64_t item_bytes[kMostFields] = {};
  int64_t count = 0;

  template <typename T>
  T* As(int field) const {
    return reinterpret_cast<T*>(fields[field]);
  }

  /// Drops the records `i` for which `keeps(i)` is false.
  template <typename Keeps>
  void Filter(const Keeps& keeps) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!keeps(i)) continue;
      for (size_t f = 0; f < kMostFields; ++f) {
        if (fields[f] != nullptr)
          std::memmove(fields[f] + kept * item_bytes[f], fields[f] + i * item_bytes[f],
                       item_bytes[f]);
      }
      ++kept;
    }
    count = kept;
  }
};

/// Long enough to hide the start of a transfer's threads.
inline constexpr int64_t kChunkBytes = 1 << 25;

/// Records of one kind that follow each other.
struct Segment {
  Section section;
  int64_t count;
  std::vector<Field> fields;

  /// The memory that a chunk of `n` records takes.
  int64_t BytesFor(int64_t n) const {
    int64_t bytes = 0;
    for (const Field& field : fields)
      bytes += field.file == nullptr ? 0 : RoundUp(n * field.item_bytes, kAlignment);
    return bytes;
  }

  /// The most records in a chunk.
  int64_t ChunkLength() const {
    constexpr int64_t kMost = 1 << 19;  // Keeps the table's scratch for a chunk under 32 MiB.
    int64_t record_bytes = 0;
    for (const Field& field : fields) record_bytes += field.item_bytes;
    return Min(kMost, Max<int64_t>(1, kChunkBytes / record_bytes));
  }

  /// Room for `n` records, in BytesFor() them.
  Chunk ChunkIn(const Block& memory, int64_t n) const {
    Chunk chunk;
    chunk.count = n;
    char* next = memory.As<char>();
    for (size_t f = 0; f < fields.size(); ++f) {
      if (fields[f].file == nullptr) continue;
      chunk.item_bytes[f] = fields[f].item_bytes;
      chunk.fields[f] = std::exchange(next, next + RoundUp(n * fields[f].item_bytes, kAlignment));
    }
    return chunk;
  }

  /// Follows the reading of all its records.
  void RequireChecksums(const Segment& expected) const {
    for (size_t f = 0; f < fields.size(); ++f) {
      const Field& field = fields[f];
      if (field.file != nullptr && field.crc != expected.fields[f].crc)
        field.file->Reject("it is damaged: the checksum of \"", field.name, "\" is wrong");
    }
  }
};

enum class Direction { kRead, kWrite };

/// A chunk on its way to or from its files, on threads of its own.
class Transfer {
 public:
  /// `first` is the number of the chunk's first record. A read that is `alone` takes no thread but
  /// that of Finish().
  Transfer(Direction direction, Segment& segment, int64_t first, const Chunk& chunk,
           bool alone = false) {
    int64_t total = 0;
    for (size_t f = 0; f < segment.fields.size(); ++f) {
      Field& field = segment.fields[f];
      const int64_t bytes = chunk.count * chunk.item_bytes[f];
      for (int64_t at = 0; at < bytes; at += kPiece)
        pieces_.push_back({&field, chunk.fields[f] + at, Min(kPiece, bytes - at),
                           first * field.item_bytes + at, 0});
      total += bytes;
    }
    const auto work = [this, direction] {
      for (size_t i = next_++; i < pieces_.size(); i = next_++) Move(direction, pieces_[i]);
    };
    // A save must be able to go on while the disk stalls; a short read may as well happen in
    // Finish().
    const bool defers = alone || total < (direction == Direction::kRead ? kPiece : 1);
    const auto policy = defers ? std::launch::deferred : std::launch::async | std::launch::deferred;
    for (int64_t i = 0; i < Max<int64_t>(1, Min(kThreads, total / kPiece)); ++i)
      workers_.push_back(std::async(policy, work));
  }

  /// Whether Finish() would wait for no other thread, after waiting for up to `patience`.
  bool Done(std::chrono::microseconds patience) const {
    for (const auto& worker : workers_) {
      if (worker.wait_for(patience) == std::future_status::timeout) return false;
    }
    return true;
  }

  /// Waits, and throws what went wrong.
  void Finish() {
    for (auto& worker : workers_) worker.get();
    for (const Piece& piece : pieces_)
      piece.field->crc = crc32_combine(piece.field->crc, piece.crc, piece.bytes);
  }

 private:
  /// A piece stays in the L2 cache between its checksum and its copy.
  static constexpr int64_t kPiece = 1 << 20;
  /// Each checks about 3 GB/s, and together they keep a disk's queue full.
  static constexpr int64_t kThreads = 8;

  struct Piece {
    Field* field;
    char* data;
    int64_t bytes, at;
    uint32_t crc;
  };

  static void Move(Direction direction, Piece& piece) {
    const Field& field = *piece.field;
    direction == Direction::kWrite
        ? field.file->Write(piece.data, piece.bytes, field.offset + piece.at)
        : field.file->Read(piece.data, piece.bytes, field.offset + piece.at);
    if (!field.name.empty())
      piece.crc = crc32_z(0, reinterpret_cast<const Bytef*>(piece.data), piece.bytes);
  }

  std::vector<Piece> pieces_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::future<void>> workers_;  // Last, so that they are waited for first.
};

}  // namespace mshadow::detail::io
