/// \file
/// Reading checkpoints into a kv::HashTable.
#pragma once

#include "restore.h"
#include "source.h"

namespace mshadow {
namespace kv {

/// How a checkpoint is loaded.
struct LoadOptions {
  /// Only the keys of this shard are taken.
  Shard shard{};
  /// Whether the table keeps the keys that it has. A key of both takes the file's entry.
  bool merge = false;
  /// Whether the file's optimizer state and scores are passed over, so that the table may have
  /// another `state_dim` or `eviction`. New keys then start from zeros.
  bool rows_only = false;
};

}  // namespace kv

namespace detail::io {

inline void RequireSameKind(const File& file, const kv::TableOptions& saved,
                            const kv::TableOptions& own) {
  const char* hint = "; LoadOptions::rows_only loads it all the same";
  const auto scored_as = [](kv::Eviction eviction) {
    return eviction == kv::Eviction::kNone ? kv::Eviction::kLru : eviction;
  };
  file.Require(saved.state_dim == own.state_dim, "its state_dim is ", saved.state_dim,
               ", and the table's ", own.state_dim, hint);
  file.Require(scored_as(saved.eviction) == scored_as(own.eviction), "its eviction is ",
               EvictionName(saved.eviction), ", and the table's ", EvictionName(own.eviction),
               hint);
}

template <typename Key>
void RequireParent(const File& file, uint64_t parent, const Lineage& lineage,
                   const Census<Key>& census, const kv::Shard& shard) {
  file.Require(!lineage.ids.empty() && lineage.ids.back() == parent,
               "it is an increment, and its parent is not the checkpoint that the table last "
               "loaded or saved");
  file.Require(lineage.step == census.step && lineage.size == census.size(),
               "it is an increment, and the table has changed since its parent");
  file.Require(lineage.shard.index == shard.index && lineage.shard.count == shard.count,
               "it is an increment, and its parent was loaded for another shard");
}

template <typename Device, typename Key, typename DType, typename Layout>
void LoadTable(Call<Device>& call, TableEngine<Device, Key, DType>& engine, const Layout& layout,
               const kv::LoadOptions& options) {
  Source<Device, Key, DType, Layout> source(call, layout, engine.options().dim, options.shard);
  const kv::CheckpointInfo& info = source.info();
  if (!options.rows_only) RequireSameKind(source.file(), info.options, engine.options());
  Restorer<Device, Key, DType> restorer(call, engine, source.longest_chunk());
  const auto& before = restorer.before();
  const bool increment = info.parent != 0, keeps = increment || options.merge;
  const bool appends = before.size() == 0 && !increment;
  if (increment) RequireParent(source.file(), info.parent, engine.lineage, before, options.shard);

  const auto present = [&](const Chunk& chunk) { return keeps ? restorer.CountPresent(chunk) : 0; };
  int64_t size = (keeps ? before.size() : 0) + source.Survey(before.size() > 0, present);
  source.Read(kErased, false, [&](const Chunk& chunk) { size -= present(chunk); });
  source.Read(kWaiting, false, [](const Chunk& /*chunk*/) {});

  Lineage lineage =
      increment
          ? engine.lineage
          : Lineage{
                {}, 0, 0, options.shard, options.merge, !options.merge && options.shard.count == 1};
  lineage.ids.push_back(info.id);
  lineage.exact = lineage.exact && !options.rows_only && info.id != 0;
  lineage.step = keeps ? std::max(before.step, info.step) : info.step;
  restorer.Apply(source.file(), std::max<int64_t>(size, 0), [&] {
    if (!keeps || appends) restorer.Clear();
    if (appends)
      source.Aim(engine.values().data, options.rows_only ? nullptr : engine.state().data);
    source.Read(kErased, false, [&](const Chunk& chunk) { restorer.Erase(chunk); });
    source.Read(kEntries, false, [&](Chunk chunk) {
      if (options.rows_only) chunk.fields[kState] = chunk.fields[kScores] = nullptr;
      appends ? restorer.Append(chunk) : restorer.Put(chunk, lineage.step);
    });
    source.file().Require(!appends || !restorer.KeysRepeat(), "it is damaged: a key repeats");
    if (!lineage.merged) engine.ClearWaiting(call);
    source.Read(kWaiting, false,
                [&](const Chunk& chunk) { restorer.PutWaiting(chunk, lineage.step); });
    return lineage.step;
  });
  lineage.size = engine.Size(call);
  engine.FindChanges(call);
  engine.StartFrom(call, std::move(lineage));
}

}  // namespace detail::io

namespace kv {

/// Makes `table` what a checkpoint from either device holds or, given an increment, brings it from
/// that one's parent up to date. The table keeps its own options, grows as needed, and evicts
/// nothing. Row numbers change. It waits. A table that has keys reads the file twice, first to
/// check it.
/// \return the file's header, notes included
/// \throws Error, naming the file and the cause, if it is damaged, of a newer format, out of order,
/// of other types or widths, or has too many keys; or if memory runs out. The table is then as it
/// was, unless a file that was checked fails to read again, which the message says.
template <typename Device, typename Key, typename DType>
CheckpointInfo Load(HashTable<Device, Key, DType>& table, const std::string& path,
                    const LoadOptions& options = {}) {
  auto call = detail::Insides::Gate(table).Write("kv::Load");
  const detail::io::InputFile file(call.name(), path);
  const detail::io::Header header(file);
  detail::io::LoadTable(call, detail::Insides::Engine(table), header, options);
  return header.info();
}

}  // namespace kv
}  // namespace mshadow
