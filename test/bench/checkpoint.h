// Checkpoints of a table on either device, beside a plain write and read of as many bytes.
#pragma once

#include "mshadow_kv/checkpoint.h"
#include "test/bench/cpu.h"
#include "test/io/files.h"

namespace bench {

/// Writes and flushes, or reads, a file in order through a buffer of 8 MiB.
inline void MovePlainly(bool writes, const std::string& path, int64_t bytes) {
  static std::vector<int64_t> buffer = Tabulate(1 << 20, Hash::Map);
  const int file = open(path.c_str(), writes ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
  Check(file >= 0);
  while (bytes > 0) {
    const size_t part = std::min<int64_t>(bytes, 8 << 20);
    const int64_t moved =
        writes ? write(file, buffer.data(), part) : read(file, buffer.data(), part);
    Check(moved > 0);
    bytes -= moved;
  }
  Check((!writes || fsync(file) == 0) && close(file) == 0);
}

inline void DropFromCache(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY);
  Check(file >= 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0 && close(file) == 0);
}

enum class Disk { kSave, kLoad, kLoadCached };

template <typename xpu>
Times Checkpoint(Disk way) {
  constexpr int64_t kKeys = 1 << 22, kBatch = 1 << 18, kDim = 64;
  kv::TableOptions options;
  options.dim = kDim;
  std::optional<kv::HashTable<xpu, int64_t>> table(options);
  TensorContainer<xpu, 1, int64_t> keys(Shape1(kBatch));
  TensorContainer<xpu, 2> rows(Shape2(kBatch, kDim));
  for (int64_t first = 0; first < kKeys; first += kBatch)
    table->Insert(keys = F<Hash>(range<int64_t>(first, first + kBatch)),
                  rows = NoiseFrom<float>(first * kDim, rows.shape_));
  const test::Folder folder;
  const std::string path = folder / "table";
  kv::Save(*table, path);
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path));

  const auto prepare = [&](const std::string& file) {
    if (way == Disk::kSave) std::filesystem::remove(file);
    if (way == Disk::kLoad) DropFromCache(file);
  };
  const std::string other = way == Disk::kSave ? folder / "plain" : path;
  std::vector<double> ours, plain;
  for (int run = 0; run < 3; ++run) {
    prepare(other);
    plain.push_back(Elapsed([&] { MovePlainly(way == Disk::kSave, other, bytes); }));
    if (way != Disk::kSave) table.emplace(options);
    prepare(path);
    ours.push_back(Elapsed(
        [&] { way == Disk::kSave ? kv::Save(*table, path) : void(kv::Load(*table, path)); }));
  }
  if (way == Disk::kSave) kv::Load(*table, path);
  table->Find(keys, rows = 0);
  const TensorContainer<cpu, 1> last(Shape1(kDim));
  Copy(last, rows[kBatch - 1]);
  Check(table->size() == kKeys && last[kDim - 1] == Noise(kKeys * kDim - 1));
  return {{"ours", Median(ours)},
          {"plain", Median(plain)},
          {"must", way == Disk::kLoadCached ? 0 : Median(plain) / 0.7}};
}

/// An increment of 1,000 updated rows, in a table of `size` keys.
template <typename xpu>
Times Increment(int64_t size) {
  constexpr int64_t kChanged = 1000, kDim = 64;
  kv::TableOptions options;
  options.dim = kDim;
  options.incremental = true;
  kv::HashTable<xpu, int64_t> table(options);
  TensorContainer<xpu, 1, int64_t> keys(Shape1(size));
  const TensorContainer<xpu, 1, int32_t> rows(Shape1(size));
  const TensorContainer<xpu, 2> grad(Shape2(kChanged, kDim), 1);
  table.FindOrInsertRows(keys = F<Hash>(range<int64_t>(0, size)), rows);
  const test::Folder folder;
  kv::Save(table, folder / "full");
  int saves = 0;
  const double time =
      HostTime([&] { kv::SaveIncremental(table, folder / std::to_string(++saves)); },
               [&] { table.Update(kv::Sgd(1), rows.Slice(0, kChanged), grad); });
  Check(kv::Inspect(folder / std::to_string(saves)).entries == kChanged);
  return {{"ours", time}};
}

template <typename xpu>
bool RegisterCheckpoints(const std::string& prefix) {
  Register(prefix + "Save", {}, [] { return Checkpoint<xpu>(Disk::kSave); });
  Register(prefix + "Load", {}, [] { return Checkpoint<xpu>(Disk::kLoad); });
  Register(prefix + "Load_cached", {}, [] { return Checkpoint<xpu>(Disk::kLoadCached); });
  for (const int64_t size : {1 << 10, 1 << 22})
    Register(prefix + "Increment/" + std::to_string(size), {},
             [=] { return Increment<xpu>(size); });
  return true;
}

}  // namespace bench
