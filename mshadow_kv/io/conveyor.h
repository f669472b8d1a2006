/// \file
/// Records whose fields lie apart in files, moved through two buffers: while threads read or write
/// one and work out its checksums, the caller's device works on the other.
#pragma once

#include <zlib.h>

#include <atomic>
#include <future>
#include <optional>
#include <vector>

#include "../core/call.h"
#include "file.h"

namespace mshadow::detail::io {

/// One field of every record.
struct Column {
  const File* file = nullptr;  ///< Null to leave it out.
  int64_t offset = 0;
  int64_t item_bytes = 0;
  std::optional<uint32_t> crc =
      std::nullopt;      ///< If set, it is carried on over the bytes that move.
  void* home = nullptr;  ///< If set, the whole column is read to there, and not to the buffers.
};

using Fields = std::vector<Column>;

/// Some records in host memory that the device can reach.
struct Chunk {
  static constexpr size_t kMostFields = 5;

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

/// A chunk on its way to or from its files.
class Transfer {
 public:
  /// `first` is the number of the chunk's first record.
  Transfer(bool writes, Fields& fields, int64_t first, const Chunk& chunk) {
    int64_t total = 0;
    for (size_t f = 0; f < fields.size(); ++f) {
      const int64_t bytes = fields[f].file == nullptr ? 0 : chunk.count * fields[f].item_bytes;
      for (int64_t at = 0; at < bytes; at += kPiece)
        pieces_.push_back({&fields[f], chunk.fields[f] + at, Min(kPiece, bytes - at),
                           first * fields[f].item_bytes + at, 0});
      total += bytes;
    }
    const auto work = [this, writes] {
      for (size_t i = next_++; i < pieces_.size(); i = next_++) Move(writes, pieces_[i]);
    };
    const int64_t threads = Min(kThreads, total / kPiece);
    for (int64_t i = 0; i < Max<int64_t>(threads, 1); ++i)
      workers_.push_back(std::async(
          threads > 0 ? std::launch::async | std::launch::deferred : std::launch::deferred, work));
  }

  /// Waits, and throws what went wrong.
  void Finish() {
    for (auto& worker : workers_) worker.get();
    for (const Piece& piece : pieces_) {
      if (auto& crc = piece.column->crc) crc = crc32_combine(*crc, piece.crc, piece.bytes);
    }
  }

 private:
  /// A piece stays in the L2 cache between its checksum and its copy.
  static constexpr int64_t kPiece = 1 << 20;
  /// Each checks about 3 GB/s, and together they keep a disk's queue full.
  static constexpr int64_t kThreads = 8;

  struct Piece {
    Column* column;
    char* data;
    int64_t bytes, at;
    uint32_t crc;
  };

  static void Move(bool writes, Piece& piece) {
    const Column& column = *piece.column;
    writes ? column.file->Write(piece.data, piece.bytes, column.offset + piece.at)
           : column.file->Read(piece.data, piece.bytes, column.offset + piece.at);
    if (column.crc) piece.crc = crc32_z(0, reinterpret_cast<const Bytef*>(piece.data), piece.bytes);
  }

  std::vector<Piece> pieces_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::future<void>> workers_;  // Last, so that they are waited for first.
};

template <typename Device>
class Conveyor {
 public:
  /// For records of these `fields`, and of no more than `most` at a time.
  Conveyor(const Call<Device>& call, const Fields& fields, int64_t most) : call_(call) {
    int64_t record_bytes = 0;
    for (const Column& column : fields) record_bytes += column.item_bytes;
    capacity_ = Min(most, Min(kMostRecords, Max<int64_t>(1, kChunkBytes / record_bytes)));
    for (const Column& column : fields)
      chunk_bytes_ += RoundUp(capacity_ * column.item_bytes, kAlignment);
    memory_ = Block(call.name(), HostMemory(call), 2 * chunk_bytes_);
  }

  static Allocator* HostMemory(const Call<Device>& call) {
    return Device::kDevCPU ? call.allocator() : Immortal<HostAllocator<Device>>();
  }

  /// The most records in a chunk.
  int64_t capacity() const { return capacity_; }

  /// Passes `count` records to `use(chunk)`, in order. What it enqueues is waited for.
  template <typename Use>
  void Read(Fields& fields, int64_t count, const Use& use) {
    std::optional<Transfer> transfer;
    const auto chunk_at = [&](int64_t first) {
      return Buffer(first, fields, Min(capacity_, count - first));
    };
    if (count > 0) transfer.emplace(false, fields, 0, chunk_at(0));
    for (int64_t first = 0; first < count; first += capacity_) {
      if (transfer) transfer->Finish();
      if (first + capacity_ < count)
        transfer.emplace(false, fields, first + capacity_, chunk_at(first + capacity_));
      use(chunk_at(first));
      call_.stream()->Wait();
    }
  }

  /// Writes the `count` records that are among `places`. `fill(first, chunk)` puts into the chunk
  /// those among `chunk.count` places from `first`, and returns how many there are.
  template <typename Fill>
  void Write(Fields& fields, int64_t count, int64_t places, const Fill& fill) {
    std::optional<Transfer> transfer;
    int64_t written = 0;
    for (int64_t first = 0; count > 0 && first < places; first += capacity_) {
      Chunk chunk = Buffer(first, fields, Min(capacity_, places - first));
      chunk.count = fill(first, chunk);
      call_.stream()->Wait();
      if (transfer) transfer->Finish();
      transfer.emplace(true, fields, written, chunk);
      written += chunk.count;
    }
    if (transfer) transfer->Finish();
    call_.Require(written == count, "the table changed while it was being written");
  }

 private:
  /// Long enough to hide the start of its threads.
  static constexpr int64_t kChunkBytes = 1 << 25;
  /// Keeps the table's scratch for a chunk under 32 MiB.
  static constexpr int64_t kMostRecords = 1 << 19;

  Chunk Buffer(int64_t first, const Fields& fields, int64_t count) const {
    Chunk chunk;
    chunk.count = count;
    char* next = memory_.As<char>() + first / capacity_ % 2 * chunk_bytes_;
    for (size_t f = 0; f < fields.size(); ++f) {
      char* home = static_cast<char*>(fields[f].home);
      if (fields[f].file != nullptr)
        chunk.fields[f] = home != nullptr ? home + first * fields[f].item_bytes : next;
      chunk.item_bytes[f] = fields[f].item_bytes;
      next += RoundUp(capacity_ * fields[f].item_bytes, kAlignment);
    }
    return chunk;
  }

  const Call<Device>& call_;
  int64_t capacity_, chunk_bytes_ = 0;
  Block memory_;
};

/// The fields of a table's entries, and of the keys that wait for admission.
enum EntryField { kKeys, kValues, kState, kScores, kLastSteps };
enum WaitingField { kWaitingCounts = kKeys + 1, kWaitingSteps };

}  // namespace mshadow::detail::io
