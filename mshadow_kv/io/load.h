/// \file
/// Reading checkpoints into a kv::HashTable.
#pragma once

#include "../table/table_writer.h"
#include "header.h"
#include "pages.h"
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
  /// The keys must be of this shard too. If it is that of the worker which wrote the file, copies
  /// that it kept of other workers' keys are passed over.
  Shard within{};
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
void RequireParent(const File& file, uint64_t parent, const CheckpointChain& chain,
                   const Occupancy<Key>& table, const kv::Shard& shard) {
  file.Require(!chain.ids.empty() && chain.ids.back() == parent,
               "it is an increment, and its parent is not the checkpoint that the table last "
               "loaded or saved");
  file.Require(chain.step == table.step && chain.size == table.size(),
               "it is an increment, and the table has changed since its parent");
  file.Require(chain.shard.index == shard.index && chain.shard.count == shard.count,
               "it is an increment, and its parent was loaded for another shard");
}

/// How many of a section's keys the writer's table has.
template <typename Device, typename Key, typename DType>
int64_t CountPresent(TableWriter<Device, Key, DType>& writer, Source<Device, Key>& source,
                     Section section) {
  int64_t count = 0;
  if (writer.before().size() == 0) return count;
  source.ReadKeys(section, [&](const Chunk& chunk) {
    const bool* present = writer.Contains(chunk.As<Key>(kKeys), chunk.count);
    count += std::count(present, present + chunk.count, true);
  });
  return count;
}

/// The chain of a table that has loaded `info`.
inline CheckpointChain ChainAfter(CheckpointChain chain, const kv::CheckpointInfo& info,
                                  const kv::LoadOptions& options) {
  if (info.parent == 0) {
    chain = {};
    chain.shard = options.shard;
    chain.merged = options.merge;
    chain.exact = !options.merge && options.shard.count == 1;
  }
  chain.ids.push_back(info.id);
  chain.exact = chain.exact && !options.rows_only && options.within.count == 1 && info.id != 0;
  return chain;
}

template <typename Device, typename Key, typename DType>
void LoadTable(const char* name, kv::HashTable<Device, Key, DType>& table, const File& file,
               const kv::CheckpointInfo& info, std::vector<Segment> segments,
               const kv::LoadOptions& options) {
  TableWriter<Device, Key, DType> writer(name, table);
  Source<Device, Key> source(writer.call(), std::move(segments), options.shard, info.step,
                             options.within);
  RequireSameTypes<Key, DType>(file, info, table.options().dim);
  if (!options.rows_only) RequireSameKind(file, info.options, table.options());
  const CheckpointChain& parents = writer.LockChain();
  source.LockTable(writer);

  const Occupancy<Key>& before = writer.before();
  const bool increment = info.parent != 0, keeps = increment || options.merge;
  if (increment) RequireParent(file, info.parent, parents, before, options.shard);
  const CheckpointChain chain = ChainAfter(parents, info, options);
  WritePlan plan;
  plan.size = source.CountEntries();
  if (keeps) {
    plan.size += before.size() - CountPresent(writer, source, kEntries) -
                 CountPresent(writer, source, kErased);
  }
  plan.waiting = info.waiting;
  plan.longest_page = source.longest_chunk();
  plan.step = keeps ? Max(before.step, info.step) : info.step;
  RequireRoom(file, plan.size, writer.limit());
  const auto accept_scores = [&] {
    if (!options.rows_only && source.has_other_scores()) writer.AcceptScores();
  };
  accept_scores();

  writer.Apply(plan, [&] {
    if (!keeps) writer.Clear();
    source.Read(kErased,
                [&](const Chunk& chunk) { writer.Erase(chunk.As<Key>(kKeys), chunk.count); });
    source.Read(kEntries, [&](Chunk chunk) {
      if (options.rows_only) chunk.fields[kState] = chunk.fields[kScores] = nullptr;
      accept_scores();  // Of a file that was not checked first, it learns only now.
      writer.Insert(EntriesOf<Key, DType>(chunk));
    });
    file.Require(before.size() > 0 || writer.size() == plan.size, "it is damaged: a key repeats");
    if (!chain.merged) writer.ClearWaiting();
    source.Read(kWaiting, [&](const Chunk& chunk) { writer.Insert(WaitingOf<Key>(chunk)); });
  });
  writer.Commit(chain, increment);
}

}  // namespace detail::io

namespace kv {

/// Makes `table` what a checkpoint from either device holds or, given an increment, brings it from
/// that one's parent up to date. The table keeps its own options, grows as needed, and evicts
/// nothing. Row numbers change. It waits. Other threads' calls go on while the file is read and
/// checked, and see the table as it was or as it becomes. For that it may hold the file in memory;
/// if there is too little, they wait while it is read a second time.
/// \return the file's header, notes included
/// \throws Error with the file and the cause, if it is damaged, of a newer format, out of
/// order, of other types or widths, or has too many keys; or if memory runs out. The table is then
/// as it was, unless a file that was checked fails to read again, which the message says.
template <typename Device, typename Key, typename DType>
CheckpointInfo Load(HashTable<Device, Key, DType>& table, const std::string& path,
                    const LoadOptions& options = {}) {
  const detail::io::InputFile file("kv::Load", path);
  const detail::io::Header header(file);
  detail::io::LoadTable("kv::Load", table, file, header.info(), header.Segments(), options);
  return header.info();
}

}  // namespace kv
}  // namespace mshadow
