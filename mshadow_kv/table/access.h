/// \file
/// How the library's other parts reach into a table.
#pragma once

#include "../exec/lock.h"
#include "engine.h"
#include "view.h"

namespace mshadow::detail {

/// None of these takes the table's lock.
template <typename Table>
struct TableAccess {
  static auto& Engine(const Table& table) { return *table.engine_; }
  static auto& Lock(const Table& table) { return table.lock_; }
  static int64_t Dim(const Table& table) { return table.options().dim; }

  /// Unlike HashTable::view(), it promises not to write the rows.
  static auto View(const Table& table) {
    const auto& engine = Engine(table);
    return kv::TableView(&engine.directory().header()->occupancy, engine.values().data, Dim(table));
  }
};

}  // namespace mshadow::detail
