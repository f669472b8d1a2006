/// \file
/// The headerless files of HierarchicalKV and of TensorFlow Recommenders Addons.
#pragma once

#include <algorithm>
#include <list>

#include "extract.h"
#include "restore.h"

namespace mshadow {
namespace kv {

/// Native-endian files of N keys, N rows and, optionally, N `uint64_t` scores.
struct RawFiles {
  std::string keys;    ///< The path of the keys.
  std::string values;  ///< That of the rows, one after another.
  /// That of the scores, which HierarchicalKV has; empty for none.
  std::string scores{};  // NOLINT(readability-redundant-member-init): so it may be left out.

  /// `<name>-keys` and `<name>-values`: one shard of TensorFlow Recommenders Addons.
  static RawFiles Named(const std::string& name) { return {name + "-keys", name + "-values"}; }
};

}  // namespace kv

namespace detail::io {

/// The open files of one shard.
template <typename Opened, typename Key, typename DType>
struct RawShard {
  Opened keys, values;
  std::optional<Opened> scores;
  Fields fields;

  RawShard(const char* call, const kv::RawFiles& files, int64_t dim)
      : keys(call, files.keys), values(call, files.values) {
    if (!files.scores.empty()) scores.emplace(call, files.scores);
    fields = {{&keys, 0, sizeof(Key)},
              {&values, 0, dim * int64_t{sizeof(DType)}},
              {},
              {scores ? &*scores : nullptr, 0, sizeof(uint64_t)}};
  }
};

template <typename Key, typename DType>
struct RawInput : RawShard<InputFile, Key, DType> {
  int64_t count;

  RawInput(const char* call, const kv::RawFiles& files, int64_t dim)
      : RawShard<InputFile, Key, DType>(call, files, dim),
        count(this->keys.size() / int64_t{sizeof(Key)}) {
    this->keys.Require(this->keys.size() % sizeof(Key) == 0, "its ", this->keys.size(),
                       " bytes are no whole number of keys of ", sizeof(Key), " bytes");
    const auto require = [&](const InputFile& file, int64_t item_bytes) {
      file.Require(file.size() == __int128_t{count} * item_bytes, "it has ", file.size(),
                   " bytes, and not ", item_bytes, " for each of the ", count, " keys of ",
                   files.keys);
    };
    require(this->values, this->fields[kValues].item_bytes);
    if (this->scores) require(*this->scores, sizeof(uint64_t));
  }
};

template <typename Device, typename Key, typename DType>
class RawImporter {
 public:
  RawImporter(Call<Device>& call, TableEngine<Device, Key, DType>& engine,
              std::list<RawInput<Key, DType>>& shards, int64_t longest)
      : engine_(engine),
        shards_(shards),
        conveyor_(call, shards.front().fields, longest),
        restorer_(call, engine, conveyor_.capacity()) {}

  void Import(const kv::Shard& shard) {
    const auto& before = restorer_.before();
    uint64_t step = before.step + 1;
    int64_t size = before.size();
    Read(shard, false, [&](const RawInput<Key, DType>& files, const Chunk& chunk) {
      size += chunk.count - restorer_.CountPresent(chunk);
      if (engine_.HasOwnScores() || !files.scores || chunk.count == 0) return;
      step = std::max(step, *std::max_element(chunk.As<uint64_t>(kScores),
                                              chunk.As<uint64_t>(kScores) + chunk.count));
      files.scores->Require(step < kHighest<int64_t>, "a score of ", step,
                            " is too large for a step; use Eviction::kCustom");
    });
    if (size > engine_.limit())
      size = before.size() + CountDistinctNew(shard, engine_.limit() - before.size());

    restorer_.Apply(shards_.front().keys, size, [&] {
      Read(shard, true, [&](const RawInput<Key, DType>& /*files*/, Chunk chunk) {
        if (auto* scores = chunk.As<uint64_t>(kScores);
            scores != nullptr && !engine_.HasOwnScores()) {
          std::replace(scores, scores + chunk.count, 0, 1);
          std::swap(chunk.fields[kScores], chunk.fields[kLastSteps]);
        }
        restorer_.Put(chunk, step);
      });
      return step;
    });
  }

 private:
  template <typename Use>
  void Read(const kv::Shard& shard, bool with_values, const Use& use) {
    for (const auto& files : shards_) {
      Fields fields = files.fields;
      if (!with_values) fields[kValues].file = nullptr;
      conveyor_.Read(fields, files.count, [&](Chunk chunk) {
        if (shard.count > 1)
          chunk.Filter([&](int64_t i) { return shard.Owns(chunk.As<Key>(kKeys)[i]); });
        use(files, chunk);
      });
    }
  }

  /// Exact up to `room`. Only where repeats decide whether the keys fit is it worth the memory.
  int64_t CountDistinctNew(const kv::Shard& shard, int64_t room) {
    std::vector<Key> keys;
    int64_t distinct = 0;
    const auto settle = [&] {
      std::sort(keys.begin(), keys.end());
      keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
      return distinct = static_cast<int64_t>(keys.size());
    };
    Read(shard, false, [&](const RawInput<Key, DType>& /*files*/, const Chunk& chunk) {
      if (distinct > room) return;
      const bool* present = restorer_.Present(chunk);
      for (int64_t i = 0; i < chunk.count; ++i) {
        if (!present[i]) keys.push_back(chunk.As<Key>(kKeys)[i]);
      }
      if (static_cast<int64_t>(keys.size()) > 2 * distinct) settle();
    });
    return settle();
  }

  TableEngine<Device, Key, DType>& engine_;
  std::list<RawInput<Key, DType>>& shards_;
  Conveyor<Device> conveyor_;
  Restorer<Device, Key, DType> restorer_;
};

}  // namespace detail::io

namespace kv {

/// Inserts the entries of `files`, in order, or those of them that `shard` owns. The last duplicate
/// wins, and nothing waits for admission or is evicted. It is one step, and it waits. Under kLru
/// and kNone the files' scores become steps, so their order is kept and the table's step rises to
/// the highest.
/// \throws Error, naming a file, if the sizes do not agree exactly or the keys do not fit. The
/// table is then as it was.
template <typename Device, typename Key, typename DType>
void ImportRaw(HashTable<Device, Key, DType>& table, const std::vector<RawFiles>& files,
               const Shard& shard = {}) {
  auto call = detail::Insides::Gate(table).Write("kv::ImportRaw");
  detail::RequireWithin(call, "the shard", shard.index, 0, shard.count - 1);
  std::list<detail::io::RawInput<Key, DType>> shards;
  int64_t longest = 0;
  for (const RawFiles& paths : files)
    longest = std::max(longest, shards.emplace_back(call.name(), paths, table.options().dim).count);
  if (longest > 0)
    detail::io::RawImporter<Device, Key, DType>(call, detail::Insides::Engine(table), shards,
                                                longest)
        .Import(shard);
}

/// ImportRaw() of one set of files.
template <typename Device, typename Key, typename DType>
void ImportRaw(HashTable<Device, Key, DType>& table, const RawFiles& files,
               const Shard& shard = {}) {
  ImportRaw(table, std::vector<RawFiles>{files}, shard);
}

/// Writes the table's keys, rows and, if `files` names a place for them, scores. It waits. Each
/// file is replaced whole, and none before all are on the disk.
/// \throws Error, naming the file and the cause.
template <typename Device, typename Key, typename DType>
void ExportRaw(const HashTable<Device, Key, DType>& table, const RawFiles& files) {
  auto call = detail::Insides::Gate(table).Read("kv::ExportRaw");
  const auto same = [](const std::string& a, const std::string& b) {
    return detail::io::OutputFile::Resolve(a) == detail::io::OutputFile::Resolve(b);
  };
  call.Require(!same(files.keys, files.values) && !same(files.keys, files.scores) &&
                   !same(files.values, files.scores),
               "the files need different paths");
  detail::io::RawShard<detail::io::OutputFile, Key, DType> out(call.name(), files,
                                                               table.options().dim);
  detail::io::Extractor<Device, Key, DType> extractor(call, detail::Insides::Engine(table));
  extractor.WriteEntries(out.fields, extractor.CountEntries(false), false);
  std::vector<detail::io::OutputFile*> all = {&out.keys, &out.values};
  if (out.scores) all.push_back(&*out.scores);
  for (const auto* file : all) file->Flush();
  for (auto* file : all) file->Commit();
}

}  // namespace kv
}  // namespace mshadow
