/// \file
/// A checkpoint's contents in host memory, for a framework that keeps its own files.
#pragma once

#include <list>

#include "load.h"

namespace mshadow {
namespace kv {

/// All that a HashTable holds, as views of contiguous host memory. The tensors are those of a
/// checkpoint, and each group is in no particular order.
template <typename Key, typename DType>
struct Snapshot {
  Tensor<cpu, 1, Key> keys;             ///< The distinct keys.
  Tensor<cpu, 2, DType> values;         ///< Their rows.
  Tensor<cpu, 2, float> state;          ///< Their optimizer state.
  Tensor<cpu, 1, uint64_t> scores;      ///< Their scores.
  Tensor<cpu, 1, uint64_t> last_steps;  ///< The last step that had each, from 1 to `step`.

  Tensor<cpu, 1, Key> waiting_keys;         ///< The keys that wait for admission.
  Tensor<cpu, 1, uint32_t> waiting_counts;  ///< How often each was seen.
  Tensor<cpu, 1, uint32_t> waiting_steps;   ///< The low bits of the last step that had each.

  uint64_t step = 0;                    ///< The table's step.
  Eviction eviction = Eviction::kNone;  ///< What the scores mean.
};

}  // namespace kv

namespace detail::io {

class MemoryFile final : public File {
 public:
  MemoryFile(const char* call, void* data)
      : File(call, "the snapshot"), data_(static_cast<char*>(data)) {}

  void Read(void* data, int64_t bytes, int64_t offset) const override {
    std::memcpy(data, data_ + offset, bytes);
  }
  void Write(const void* data, int64_t bytes, int64_t offset) const override {
    std::memcpy(data_ + offset, data, bytes);
  }

  bool in_memory() const override { return true; }

 private:
  char* data_;
};

/// Stands in for a Header and its file.
class SnapshotColumns {
 public:
  template <typename Key, typename DType>
  SnapshotColumns(const char* name, const kv::Snapshot<Key, DType>& snapshot) {
    const index_t n = snapshot.keys.size(0), waiting = snapshot.waiting_keys.size(0);
    info_ = InfoFor<Key, DType>({}, snapshot.step);
    info_.entries = n;
    info_.waiting = waiting;
    segments_ = {{kEntries, n, {}}, {kErased, 0, {}}, {kWaiting, waiting, {}}};
    info_.options.dim = snapshot.values.size(1);
    info_.options.state_dim = snapshot.state.size(1);
    info_.options.eviction = snapshot.eviction;

    const Call<cpu> call(name, nullptr);
    const auto add = [&](Section section, const char* field, const auto& tensor, index_t rows) {
      auto shape = tensor.shape_;
      shape[0] = 1;
      const int64_t item_bytes = shape.Size() * sizeof(*tensor.dptr_);
      shape[0] = rows;
      RequireShape(call, field, tensor, shape);
      call.Require(shape.Size() == 0 || tensor.CheckContiguous(), field, " is not contiguous");
      segments_[section].fields.push_back(
          {&files_.emplace_back(name, tensor.dptr_), 0, item_bytes});
    };
    add(kEntries, "keys", snapshot.keys, n);
    add(kEntries, "values", snapshot.values, n);
    add(kEntries, "state", snapshot.state, n);
    add(kEntries, "scores", snapshot.scores, n);
    add(kEntries, "last_steps", snapshot.last_steps, n);
    add(kErased, "erased_keys", snapshot.keys.Slice(0, 0), 0);
    add(kWaiting, "waiting_keys", snapshot.waiting_keys, waiting);
    add(kWaiting, "waiting_counts", snapshot.waiting_counts, waiting);
    add(kWaiting, "waiting_steps", snapshot.waiting_steps, waiting);
  }

  const File& file() const { return files_.front(); }
  const kv::CheckpointInfo& info() const { return info_; }
  const std::vector<Segment>& segments() const { return segments_; }

 private:
  kv::CheckpointInfo info_;
  std::list<MemoryFile> files_;
  std::vector<Segment> segments_;
};

}  // namespace detail::io

namespace kv {

/// Copies all of `table` to host memory, and waits. Increments do not build on it.
/// \param table the table
/// \param room called once as `room(entries, waiting)`; returns a Snapshot whose two groups of
/// tensors have those lengths. It must not use the table.
/// \return that snapshot, filled
/// \throws Error if its shapes are wrong.
template <typename Device, typename Key, typename DType, typename Room>
Snapshot<Key, DType> TakeSnapshot(const HashTable<Device, Key, DType>& table, const Room& room) {
  const char* name = "kv::TakeSnapshot";
  detail::TableReader<Device, Key, DType> reader(name, table);
  reader.Lock(detail::Reading::kCopy);
  const int64_t n = reader.entries().count, waiting = reader.waiting().count;
  Snapshot<Key, DType> snapshot = room(n, waiting);
  snapshot.step = reader.step();
  snapshot.eviction = table.options().eviction;

  const detail::Call<cpu> host(name, nullptr);
  detail::RequireShape(host, "values", snapshot.values, Shape2(n, table.options().dim));
  detail::RequireShape(host, "state", snapshot.state, Shape2(n, table.options().state_dim));
  detail::RequireShape(host, "waiting_keys", snapshot.waiting_keys, Shape1(waiting));
  const detail::io::SnapshotColumns columns(name, snapshot);
  auto segments = columns.segments();
  detail::io::WriteSegments(reader, segments);
  return snapshot;
}

/// Load() from a snapshot of a table on either device. The next checkpoint must be a full one.
/// \throws Error also if its shapes do not agree.
template <typename Device, typename Key, typename DType>
void Restore(HashTable<Device, Key, DType>& table, const Snapshot<Key, DType>& snapshot,
             const LoadOptions& options = {}) {
  const detail::io::SnapshotColumns columns("kv::Restore", snapshot);
  detail::io::LoadTable("kv::Restore", table, columns.file(), columns.info(), columns.segments(),
                        options);
}

}  // namespace kv
}  // namespace mshadow
