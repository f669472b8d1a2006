/// \file
/// Records that are being read, and checked, for a table.
#pragma once

#include <algorithm>
#include <optional>

#include "../table/shard.h"
#include "chunks.h"
#include "host_memory.h"
#include "manifest.h"

namespace mshadow::detail::io {

/// Checks a checkpoint against a table whose rows are `dim` wide.
template <typename Key, typename DType>
void RequireSameTypes(const File& file, const kv::CheckpointInfo& info, int64_t dim) {
  file.Require(info.key_type == TypeName<Key>(), "its keys are ", info.key_type,
               ", and the table's ", TypeName<Key>());
  file.Require(info.value_type == TypeName<DType>(), "its values are ", info.value_type,
               ", and the table's ", TypeName<DType>());
  file.Require(info.options.dim == dim, "its dim is ", info.options.dim, ", and the table's ", dim);
}

inline void RequireRoom(const File& file, int64_t size, int64_t limit) {
  file.Require(size <= limit, "the table would have ", size, " keys, and can hold ", limit);
}

/// The records of one shard. They are read through a double buffer, so that the device works on one
/// chunk while threads read the next, or else from memory in which they were staged.
template <typename Device, typename Key>
class Source {
 public:
  /// No last step may be above `step`. Keys must be of both shards.
  Source(const Call<Device>& call, std::vector<Segment> segments, const kv::Shard& shard,
         uint64_t step, const kv::Shard& within = {})
      : call_(call), segments_(std::move(segments)), shard_(shard), within_(within), step_(step) {
    for (const auto& [index, count] : {shard, within})
      call.Require(0 <= index && index < count, "there is no shard ", index, " of ", count);
  }

  /// Locks the writer's table, having done first all that need not hold up its other calls. A table
  /// that has keys cannot be given them back, so its records are checked. If they are few, or other
  /// threads use the table and there is memory to spare, they are staged as well.
  template <typename Writer>
  void LockTable(Writer& writer) {
    const auto stage_if_worthwhile = [&] {
      if (staged_ || segments_.front().fields[kKeys].file->in_memory()) return;
      int64_t bytes = 0;
      for (const Segment& segment : segments_) bytes += segment.BytesFor(segment.count);
      if (bytes <= 2 * kChunkBytes || (writer.Shared() && bytes <= SpareHostBytes())) Stage();
    };
    stage_if_worthwhile();
    if (!writer.Empty()) Check();
    stage_if_worthwhile();
    if (!staged_) TakeBuffers();
    writer.Lock();
    if (!writer.Empty()) Check();
  }

  /// Passes each chunk of a section to `use`, in order, and then throws if they were damaged. What
  /// `use` enqueues is waited for.
  template <typename Use>
  void Read(Section section, const Use& use) {
    Read(section, use, [](Segment& /*segment*/) {});
  }

  /// Read() in which the chunks need have only keys.
  template <typename Use>
  void ReadKeys(Section section, const Use& use) {
    Read(section, use, [](Segment& segment) {
      for (size_t f = kKeys + 1; f < segment.fields.size(); ++f) segment.fields[f].file = nullptr;
    });
  }

  /// The shard's entries, repeats included.
  int64_t CountEntries() {
    int64_t count = 0;
    if (!Filters()) {
      for (const Segment& segment : segments_)
        count += segment.section == kEntries ? segment.count : 0;
    } else if (checked_) {
      count = checked_entries_;
    } else {
      ReadKeys(kEntries, [&](const Chunk& chunk) { count += chunk.count; });
    }
    return count;
  }

  int64_t longest_chunk() const {
    int64_t longest = 0;
    for (const Segment& segment : segments_)
      longest = Max(longest, Min(segment.count, segment.ChunkLength()));
    return longest;
  }

  /// Whether an entry that has been read has a score that is not its last step.
  bool has_other_scores() const { return has_other_scores_; }

 private:
  struct Staged {
    Section section;
    Chunk chunk;
    Block memory;
  };

  bool Filters() const { return shard_.count > 1 || within_.count > 1; }
  bool Takes(Key key) const { return shard_.Owns(key) && within_.Owns(key); }

  void Check() {
    if (checked_) return;
    for (const Section section : {kEntries, kErased, kWaiting})
      Read(section,
           [&](const Chunk& chunk) { checked_entries_ += section == kEntries ? chunk.count : 0; });
    checked_ = true;
  }

  void Stage() {
    for (Block& buffer : buffers_) buffer = {};
    std::vector<Staged> chunks;
    for (const Segment& segment : segments_) {
      const auto memory_for = [&](int64_t /*turn*/, int64_t bytes) -> const Block& {
        return chunks.emplace_back(Staged{segment.section, {}, HostBlock(call_, bytes)}).memory;
      };
      size_t next = chunks.size();
      ReadSegment(segment, memory_for, [&](const Chunk& chunk) { chunks[next++].chunk = chunk; });
    }
    staged_ = std::move(chunks);
    Check();
  }

  void TakeBuffers() {
    int64_t bytes = 0;
    for (const Segment& segment : segments_)
      bytes = Max(bytes, segment.BytesFor(Min(segment.count, segment.ChunkLength())));
    for (Block& buffer : buffers_) {
      if (buffer.bytes() == 0) buffer = HostBlock(call_, bytes);
    }
  }

  template <typename Use, typename Narrow>
  void Read(Section section, const Use& use, const Narrow& narrow) {
    const auto use_and_wait = [&](const Chunk& chunk) { use(chunk), call_.stream()->Wait(); };
    if (staged_) {
      for (const Staged& staged : *staged_) {
        if (staged.section == section) use_and_wait(staged.chunk);
      }
      return;
    }
    TakeBuffers();
    const auto buffer = [&](int64_t turn, int64_t /*bytes*/) -> const Block& {
      return buffers_[turn % 2];
    };
    for (Segment segment : segments_) {
      narrow(segment);
      if (segment.section == section) ReadSegment(segment, buffer, use_and_wait);
    }
  }

  template <typename MemoryFor, typename Use>
  void ReadSegment(const Segment& expected, const MemoryFor& memory_for, const Use& use) {
    Segment segment = expected;
    for (Field& field : segment.fields) field.crc = 0;
    const int64_t length = segment.ChunkLength();
    std::optional<Transfer> transfer;
    const auto start = [&](int64_t first) {
      const int64_t n = Min(length, segment.count - first);
      if (n <= 0) return Chunk();
      const Chunk chunk = segment.ChunkIn(memory_for(first / length, segment.BytesFor(n)), n);
      transfer.emplace(Direction::kRead, segment, first, chunk);
      return chunk;
    };
    Chunk next = start(0);
    for (int64_t first = 0; first < segment.count; first += length) {
      if (transfer) transfer->Finish();
      Chunk chunk = std::exchange(next, start(first + length));
      if (segment.section == kEntries) Inspect(*segment.fields[kKeys].file, chunk);
      if (Filters()) chunk.Filter([&](int64_t i) { return Takes(chunk.As<Key>(kKeys)[i]); });
      use(chunk);
    }
    segment.RequireChecksums(expected);
  }

  void Inspect(const File& file, const Chunk& chunk) {
    const uint64_t *steps = chunk.As<uint64_t>(kLastSteps), *scores = chunk.As<uint64_t>(kScores);
    if (steps == nullptr) return;
    // A step of 0 would pass for a hole.
    file.Require(
        std::all_of(steps, steps + chunk.count, [&](uint64_t step) { return step - 1 < step_; }),
        "it is damaged: \"last_steps\" is out of range");
    has_other_scores_ = has_other_scores_ || !std::equal(steps, steps + chunk.count, scores);
  }

  const Call<Device>& call_;
  std::vector<Segment> segments_;
  kv::Shard shard_, within_;
  uint64_t step_;
  Block buffers_[2];
  std::optional<std::vector<Staged>> staged_;
  bool checked_ = false, has_other_scores_ = false;
  int64_t checked_entries_ = 0;
};

}  // namespace mshadow::detail::io
