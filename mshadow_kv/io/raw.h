/// \file
/// The headerless files of HierarchicalKV and of TensorFlow Recommenders Addons.
#pragma once

#include <algorithm>
#include <list>

#include "load.h"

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

  RawShard(const char* call, const kv::RawFiles& files)
      : keys(call, files.keys), values(call, files.values) {
    if (!files.scores.empty()) scores.emplace(call, files.scores);
  }

  Segment SegmentOf(int64_t count, int64_t dim) const {
    Segment segment{kEntries, count, std::vector<Field>(kScores + 1)};
    segment.fields[kKeys] = {&keys, 0, sizeof(Key)};
    segment.fields[kValues] = {&values, 0, dim * int64_t{sizeof(DType)}};
    if (scores) segment.fields[kScores] = {&*scores, 0, sizeof(uint64_t)};
    return segment;
  }

  /// All that files which are read hold. Their sizes must agree.
  Segment Contents(int64_t dim) const {
    keys.Require(keys.size() % sizeof(Key) == 0, "its ", keys.size(),
                 " bytes are no whole number of keys of ", sizeof(Key), " bytes");
    const int64_t count = keys.size() / int64_t{sizeof(Key)};
    const auto require = [&](const InputFile& file, int64_t item_bytes) {
      file.Require(file.size() == __int128_t{count} * item_bytes, "it has ", file.size(),
                   " bytes, and not ", item_bytes, " for each of the ", count, " keys of ",
                   keys.path());
    };
    require(values, dim * int64_t{sizeof(DType)});
    if (scores) require(*scores, sizeof(uint64_t));
    return SegmentOf(count, dim);
  }
};

/// The distinct keys that the table lacks, exactly if they are no more than `room`.
template <typename Device, typename Key, typename DType>
int64_t CountDistinctNew(TableWriter<Device, Key, DType>& writer, Source<Device, Key>& source,
                         int64_t room) {
  std::vector<Key> keys;
  int64_t distinct = 0;
  const auto drop_repeats = [&] {
    std::sort(keys.begin(), keys.end());
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    return distinct = static_cast<int64_t>(keys.size());
  };
  source.ReadKeys(kEntries, [&](const Chunk& chunk) {
    if (distinct > room) return;
    const bool* present = writer.Contains(chunk.As<Key>(kKeys), chunk.count);
    for (int64_t i = 0; i < chunk.count; ++i) {
      if (!present[i]) keys.push_back(chunk.As<Key>(kKeys)[i]);
    }
    if (static_cast<int64_t>(keys.size()) > 2 * distinct) drop_repeats();
  });
  return drop_repeats();
}

}  // namespace detail::io

namespace kv {

/// Inserts the entries of `files`, in order, or those of them that `shard` owns. The last duplicate
/// wins, and nothing waits for admission or is evicted. It is one step, and it waits. Scores are
/// taken as by HashTable::Insert() of entries, so they order eviction and Expire() ignores them.
/// \throws Error with the file, if the sizes do not agree exactly or the keys do not fit. The
/// table is then as it was.
template <typename Device, typename Key, typename DType>
void ImportRaw(HashTable<Device, Key, DType>& table, const std::vector<RawFiles>& files,
               const Shard& shard = {}) {
  namespace io = detail::io;
  const char* name = "kv::ImportRaw";
  detail::TableWriter<Device, Key, DType> writer(name, table);
  detail::RequireWithin(writer.call(), "the shard", shard.index, 0, shard.count - 1);
  std::list<io::RawShard<io::InputFile, Key, DType>> opened;
  std::vector<io::Segment> segments;
  segments.reserve(files.size());
  for (const RawFiles& paths : files)
    segments.push_back(opened.emplace_back(name, paths).Contents(table.options().dim));
  io::Source<Device, Key> source(writer.call(), segments, shard, 0);
  if (source.longest_chunk() == 0) return;
  writer.LockChain();
  source.LockTable(writer);

  const int64_t before = writer.before().size();
  detail::WritePlan plan;
  plan.size = before + source.CountEntries() - io::CountPresent(writer, source, io::kEntries);
  // Only where repeats decide whether the keys fit are they worth the memory that finds them.
  if (plan.size > writer.limit())
    plan.size = before + io::CountDistinctNew(writer, source, writer.limit() - before);
  plan.longest_page = source.longest_chunk();
  plan.step = writer.before().step + 1;
  io::RequireRoom(opened.front().keys, plan.size, writer.limit());
  for (const auto& each : opened) {
    if (each.scores) writer.AcceptScores();
  }
  writer.Apply(plan, [&] {
    source.Read(io::kEntries,
                [&](const io::Chunk& chunk) { writer.Insert(io::EntriesOf<Key, DType>(chunk)); });
  });
}

/// ImportRaw() of one set of files.
template <typename Device, typename Key, typename DType>
void ImportRaw(HashTable<Device, Key, DType>& table, const RawFiles& files,
               const Shard& shard = {}) {
  ImportRaw(table, std::vector<RawFiles>{files}, shard);
}

/// Writes the table's keys, rows and, if `files` names a place for them, scores. It waits. The
/// files are of one instant, and are all replaced or none is. A kill at that moment leaves no file
/// of keys, and the old files beside their paths.
/// \throws Error with the file and the cause.
template <typename Device, typename Key, typename DType>
void ExportRaw(const HashTable<Device, Key, DType>& table, const RawFiles& files) {
  namespace io = detail::io;
  const char* name = "kv::ExportRaw";
  const auto same = [](const std::string& a, const std::string& b) {
    return io::OutputFile::Resolve(a) == io::OutputFile::Resolve(b);
  };
  detail::Require(!same(files.keys, files.values) && !same(files.keys, files.scores) &&
                      !same(files.values, files.scores),
                  name, "the files need different paths");
  detail::TableReader<Device, Key, DType> reader(name, table);
  io::RawShard<io::OutputFile, Key, DType> out(name, files);
  reader.Lock(detail::Reading::kCopy);
  std::vector<io::Segment> segments = {out.SegmentOf(reader.entries().count, table.options().dim)};
  io::WriteSegments(reader, segments);
  std::vector<io::OutputFile*> all = {&out.keys, &out.values};
  if (out.scores) all.push_back(&*out.scores);
  io::OutputFile::Commit(all);
}

}  // namespace kv
}  // namespace mshadow
