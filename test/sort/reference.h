// The order that sorts must give, stated without the library's help.
#pragma once

#include <algorithm>
#include <cmath>

#include "mshadow_kv/sort.h"
#include "test/support.h"

namespace test {

template <typename Key>
bool Less(Key a, Key b) {
  if constexpr (std::is_integral_v<Key>) {
    return a < b;
  } else {
    const double x = a, y = b;
    return std::isnan(y) ? !std::isnan(x) : x < y;
  }
}

// Stably sorts positions [begin, end) of `order` by their keys.
template <typename Key>
void SortPositions(const std::vector<Key>& keys, bool ascending, int64_t begin, int64_t end,
                   std::vector<int64_t>* order) {
  std::stable_sort(order->begin() + begin, order->begin() + end, [&](int64_t a, int64_t b) {
    return ascending ? Less(keys[a], keys[b]) : Less(keys[b], keys[a]);
  });
}

template <typename Key>
std::vector<int64_t> SortedOrder(const std::vector<Key>& keys, bool ascending = true) {
  auto order = Iota<int64_t>(keys.size());
  SortPositions(keys, ascending, 0, keys.size(), &order);
  return order;
}

template <typename T>
std::vector<T> Permuted(const std::vector<T>& items, const std::vector<int64_t>& order) {
  return Tabulate<T>(order.size(), [&](int64_t i) { return items[order[i]]; });
}

class SortTest : public DeviceTest {
 protected:
  // Any bit pattern, mixed with many ties, and with both zeros and both NaNs where there are such.
  template <typename Key>
  std::vector<Key> HardKeys(int64_t n) {
    return Tabulate<Key>(n, [&](int64_t /*i*/) {
      if (Uniform(0, 1) == 0)
        return detail::BitCast<Key>(static_cast<detail::BitsOf<Key>>(random_()));
      if constexpr (std::is_integral_v<Key>) {
        return static_cast<Key>(Uniform(-3, 3));
      } else {
        const float special[] = {0.F, -0.F, NAN, -NAN, INFINITY, -INFINITY, 1.F, -1.F};
        return static_cast<Key>(special[Uniform(0, 7)]);
      }
    });
  }
};

}  // namespace test
