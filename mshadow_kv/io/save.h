/// \file
/// Writing checkpoints.
#pragma once

#include "header.h"
#include "pages.h"

namespace mshadow {
namespace detail::io {

/// An increment that replaced one of its own ancestors could never be loaded.
inline void RequireNoAncestor(const File& file, const CheckpointChain& chain) {
  uint64_t there = 0;
  try {
    there = kv::Inspect(file.path()).id;
  } catch (const Error&) {
    return;
  }
  file.Require(std::count(chain.ids.begin(), chain.ids.end(), there) == 0,
               "this increment builds on that file, and cannot replace it");
}

template <typename Device, typename Key, typename DType>
void SaveTable(const char* name, const kv::HashTable<Device, Key, DType>& table,
               const std::string& path, const kv::Notes& notes, Reading reading,
               const std::function<void()>& unlocked = {}) {
  TableReader<Device, Key, DType> reader(name, table);
  const CheckpointChain& chain = reader.LockChain();
  const bool increment = reading == Reading::kIncrement;
  Require(!increment || table.options().incremental, name, "it needs TableOptions::incremental");
  Require(!increment || chain.exact, name,
          "there is no parent: Save the table first, or Load one checkpoint whole");
  OutputFile file(name, path);
  if (increment) RequireNoAncestor(file, chain);

  reader.Lock(reading);
  kv::CheckpointInfo info = InfoFor<Key, DType>(table.options(), reader.step());
  info.parent = increment ? chain.ids.back() : 0;
  info.entries = reader.entries().count;
  info.erased = reader.erased().count;
  info.waiting = reader.waiting().count;
  info.notes = notes;
  Header header(file, std::move(info));
  std::vector<Segment> segments = header.Segments();
  WriteSegments(reader, segments, unlocked);
  header.Record(segments);
  header.Write();
  file.Commit();
  reader.Commit(header.info().id);
}

}  // namespace detail::io

namespace kv {

/// Writes all of `table` to a safetensors file, and returns once that is on the disk. Whatever
/// happens, `path` holds the old file or the new one, whole. The file is of one instant. A write
/// from another thread waits only until the rest of the table has been copied to host memory, if
/// there is memory to spare, and goes into the next increment.
/// \param table the table
/// \param path the file; `<path>.partial` exists while it is written
/// \param notes up to 1,000 texts that Inspect() and Load() give back
/// \throws Error with the file and the cause.
template <typename Device, typename Key, typename DType>
void Save(const HashTable<Device, Key, DType>& table, const std::string& path,
          const Notes& notes = {}) {
  detail::io::SaveTable("kv::Save", table, path, notes, detail::Reading::kCheckpoint);
}

/// Save() on a thread of its own. It returns once the table has been copied to host memory, so that
/// nothing done afterwards is in the file, a graph's replays included. Where memory is short, part
/// of that wait is for the disk. The table must outlive the result, whose destructor waits.
/// \return what waits for the file, and throws what went wrong with it
/// \throws Error if it fails before the copy is made.
template <typename Device, typename Key, typename DType>
[[nodiscard]] std::future<void> SaveInBackground(const HashTable<Device, Key, DType>& table,
                                                 const std::string& path, const Notes& notes = {}) {
  std::promise<void> promise;
  std::future<void> copied = promise.get_future();
  const auto save = [&table, path, notes](std::promise<void> own) {
    detail::io::SaveTable("kv::SaveInBackground", table, path, notes, detail::Reading::kCheckpoint,
                          [&] { own.set_value(); });
  };
  std::future<void> saved = std::async(std::launch::async, save, std::move(promise));
  try {
    copied.get();
  } catch (const std::future_error&) {
    saved.get();  // It broke its promise, and this throws the cause.
  }
  return saved;
}

/// As Save(), of only the entries that have changed and the keys that have gone since the table was
/// last saved or loaded. The file names that checkpoint as its parent. After a failure, the next
/// call holds those changes too.
/// \throws Error also without `TableOptions::incremental`, without such a checkpoint, or if `path`
/// is one that the increment builds on.
template <typename Device, typename Key, typename DType>
void SaveIncremental(const HashTable<Device, Key, DType>& table, const std::string& path,
                     const Notes& notes = {}) {
  detail::io::SaveTable("kv::SaveIncremental", table, path, notes, detail::Reading::kIncrement);
}

}  // namespace kv
}  // namespace mshadow
