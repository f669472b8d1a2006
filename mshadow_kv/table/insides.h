/// \file
/// How the library's own calls reach into a table.
#pragma once

namespace mshadow::detail {

struct Insides {
  template <typename Table>
  static const auto& Gate(const Table& table) {
    return table.gate_;
  }

  template <typename Table>
  static auto& Engine(const Table& table) {
    return *table.engine_;
  }
};

}  // namespace mshadow::detail
