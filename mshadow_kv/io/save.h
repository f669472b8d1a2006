/// \file
/// Writing checkpoints.
#pragma once

#include "extract.h"
#include "header.h"

namespace mshadow {
namespace detail::io {

/// An increment that replaced one of its own ancestors could never be loaded.
inline void RequireNoAncestor(const File& file, const Lineage& lineage) {
  uint64_t there = 0;
  try {
    there = kv::Inspect(file.path()).id;
  } catch (const Error&) {
    return;
  }
  file.Require(std::count(lineage.ids.begin(), lineage.ids.end(), there) == 0,
               "this increment builds on that file, and cannot replace it");
}

template <typename Device, typename Key, typename DType>
void SaveTable(const char* name, const kv::HashTable<Device, Key, DType>& table,
               const std::string& path, const kv::Notes& notes, bool increment) {
  auto call = Insides::Gate(table).Read(name);
  auto& engine = Insides::Engine(table);
  const std::lock_guard lock(engine.lineage_mutex);
  const Census<Key> census = Await(call, &engine.header()->census);
  call.Require(!increment || table.options().incremental, "it needs TableOptions::incremental");
  call.Require(!increment || engine.lineage.exact,
               "there is no parent: Save the table first, or Load one checkpoint whole");
  OutputFile file(name, path);
  if (increment) RequireNoAncestor(file, engine.lineage);

  engine.FindChanges(call);
  Extractor<Device, Key, DType> extractor(call, engine);
  Header header(file,
                {0, increment ? engine.lineage.ids.back() : 0, TypeName<Key>(), TypeName<DType>(),
                 table.options(), census.step, extractor.CountEntries(increment),
                 increment ? extractor.CountErased() : 0, extractor.CountWaiting(), notes});
  Fields fields[] = {header.FieldsOf(kEntries), header.FieldsOf(kErased),
                     header.FieldsOf(kWaiting)};
  extractor.WriteEntries(fields[kEntries], header.count(kEntries), increment);
  extractor.WriteErased(fields[kErased], header.count(kErased));
  extractor.WriteWaiting(fields[kWaiting], header.count(kWaiting));
  for (const Section section : {kEntries, kErased, kWaiting})
    header.Record(section, fields[section]);
  header.Write();

  Lineage lineage{increment ? engine.lineage.ids : std::vector<uint64_t>(),
                  census.step,
                  census.size(),
                  {},
                  false,
                  true};
  lineage.ids.push_back(header.info().id);
  file.Flush();
  file.Commit();
  engine.StartFrom(call, std::move(lineage));
}

}  // namespace detail::io

namespace kv {

/// Writes all of `table` to a safetensors file, and returns once that is on the disk. Whatever
/// happens, `path` holds the old file or the new one, whole. Other reads of the table may run
/// meanwhile, and writes wait.
/// \param table the table
/// \param path the file; `<path>.partial` exists while it is written
/// \param notes up to 1,000 texts that Inspect() and Load() give back
/// \throws Error, naming the file and the cause.
template <typename Device, typename Key, typename DType>
void Save(const HashTable<Device, Key, DType>& table, const std::string& path,
          const Notes& notes = {}) {
  detail::io::SaveTable("kv::Save", table, path, notes, false);
}

/// As Save(), of only the entries that have changed and the keys that have gone since the table was
/// last saved or loaded. The file names that checkpoint as its parent. After a failure, the next
/// call holds those changes too.
/// \throws Error also without `TableOptions::incremental`, without such a checkpoint, or if `path`
/// is one that the increment builds on.
template <typename Device, typename Key, typename DType>
void SaveIncremental(const HashTable<Device, Key, DType>& table, const std::string& path,
                     const Notes& notes = {}) {
  detail::io::SaveTable("kv::SaveIncremental", table, path, notes, true);
}

}  // namespace kv
}  // namespace mshadow
