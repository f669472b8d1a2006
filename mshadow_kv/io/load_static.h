/// \file
/// Reading checkpoints into a kv::StaticTable.
#pragma once

#include "../table/static_table.h"
#include "source.h"

namespace mshadow {
namespace detail::io {

/// Indexes keys that are distinct and absent, as the rows from `first` on.
template <typename Key>
struct IndexRows {
  Index<Key> index;
  const Key* keys;
  int64_t first, n;
  int64_t* size;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    index.Add(keys[i], static_cast<int32_t>(first + i));
    if (i == 0) *size = first + n;
  }
};

struct StaticLoader {
  template <typename Device, typename Key, typename DType>
  static kv::CheckpointInfo Load(kv::StaticTable<Device, Key, DType>& table,
                                 const std::string& path, const kv::Shard& shard) {
    auto call = table.gate_.Write("kv::Load");
    auto* size = table.size_.template As<int64_t>();
    const int64_t dim = table.dim();
    const InputFile file(call.name(), path);
    const Header header(file);
    Source<Device, Key, DType> source(call, header, dim, shard);
    kv::CheckpointInfo info = source.info();
    source.file().Require(info.parent == 0,
                          "it is an increment: load it into a HashTable, and save that whole");
    const int64_t count =
        source.Survey(Await(call, size) > 0, [](const Chunk& /*chunk*/) { return 0; });
    source.Read(kWaiting, false, [](const Chunk& /*chunk*/) {});
    const auto require_room = [&](int64_t keys) {
      source.file().Require(keys <= table.capacity(), "the table would have ", keys,
                            " keys, and can hold ", table.capacity());
    };
    require_room(count);

    table.Empty(call);
    try {
      int64_t first = 0;
      source.Read(kEntries, false, [&](const Chunk& chunk) {
        const int64_t n = chunk.count;
        require_room(first + n);
        ForEach(call, n, IndexRows<Key>{table.index(), chunk.As<Key>(kKeys), first, n, size});
        AssignPlan<sv::saveto>(
            call, Matrix<DType>{table.rows_.template As<DType>() + first * dim, n, dim, dim},
            Matrix<DType>{chunk.As<DType>(kValues), n, dim, dim}, n, dim);
        first += n;
      });
    } catch (...) {
      table.Empty(call);
      throw;
    }
    call.stream()->Wait();
    return info;
  }
};

}  // namespace detail::io

namespace kv {

/// Makes the entries of `table` the keys and rows of a full checkpoint, or of one `shard` of it.
/// `Inspect(path).entries` is a capacity that will do. It waits, returns and throws as the Load()
/// of a HashTable does; should a file that was checked fail to read again, the table is left empty.
template <typename Device, typename Key, typename DType>
CheckpointInfo Load(StaticTable<Device, Key, DType>& table, const std::string& path,
                    const Shard& shard = {}) {
  return detail::io::StaticLoader::Load(table, path, shard);
}

}  // namespace kv
}  // namespace mshadow
