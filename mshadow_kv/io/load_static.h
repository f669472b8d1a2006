/// \file
/// Reading checkpoints into a kv::StaticTable.
#pragma once

#include "../table/static_writer.h"
#include "header.h"
#include "source.h"

namespace mshadow::kv {

/// Makes the entries of `table` the keys and rows of a full checkpoint, or of one `shard` of it.
/// `Inspect(path).entries` is a capacity that will do. It waits, returns and throws as the Load()
/// of a HashTable does; should a file that was checked fail to read again, the table is left empty.
template <typename Device, typename Key, typename DType>
CheckpointInfo Load(StaticTable<Device, Key, DType>& table, const std::string& path,
                    const Shard& shard = {}) {
  namespace io = detail::io;
  const io::InputFile file("kv::Load", path);
  const io::Header header(file);
  detail::StaticTableWriter<Device, Key, DType> writer("kv::Load", table);
  io::Source<Device, Key> source(writer.call(), header.Segments(), shard, header.info().step);
  io::RequireSameTypes<Key, DType>(file, header.info(), table.dim());
  file.Require(header.info().parent == 0,
               "it is an increment: load it into a HashTable, and save that whole");
  source.LockTable(writer);
  io::RequireRoom(file, source.CountEntries(), table.capacity());
  writer.Clear();
  try {
    source.Read(io::kEntries, [&](const io::Chunk& chunk) {
      writer.Append(chunk.As<Key>(io::kKeys), chunk.As<DType>(io::kValues), chunk.count);
    });
    source.Read(io::kWaiting, [](const io::Chunk& /*chunk*/) {});
  } catch (...) {
    writer.Clear();
    throw;
  }
  return header.info();
}

}  // namespace mshadow::kv
