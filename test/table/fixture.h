// The fixture of the tests that take a table of int64 keys and float rows.
#pragma once

#include <set>

#include "test/table/reference.h"

namespace test {

class HashTableTest : public DeviceTest {
 protected:
  using Table = kv::HashTable<xpu, int64_t, float>;

  Tensor<xpu, 1, int64_t> Keys(int64_t first, int64_t n, int64_t step = 1) {
    return Make(Tabulate<int64_t>(n, [&](int64_t i) { return (first + i) * step; }));
  }
  Tensor<xpu, 2> Column(int64_t n) { return Make(Shape2(n, 1), Iota<float>(n)); }

  std::vector<float> Find(const Table& table, const Table::Keys& keys) {
    const auto out = Empty<float>(Shape2(keys.size(0), table.options().dim));
    table.Find(keys, out);
    return Read(out);
  }

  std::multiset<int64_t> Exported(const Table& table, int64_t page_size = 1 << 16) {
    const auto page = Empty<int64_t>(Shape1(page_size));
    std::multiset<int64_t> keys;
    for (int64_t first = 0; first < table.capacity(); first += page_size) {
      const int64_t count = table.Export(first, page);
      const auto listed = Read(page);
      keys.insert(listed.begin(), listed.begin() + count);
    }
    return keys;
  }
};

}  // namespace test
