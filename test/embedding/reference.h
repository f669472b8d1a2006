// Sums by row, stated without the library's help.
#pragma once

#include <algorithm>
#include <map>

#include "mshadow_kv/embedding.h"
#include "test/support.h"

namespace test {

// The documented order: 32 terms at a time from zero, left to right, and the same over those sums.
template <typename Acc>
Acc OrderedSum(std::vector<Acc> terms) {
  do {
    std::vector<Acc> sums((terms.size() + 31) / 32);
    for (size_t i = 0; i < terms.size(); ++i) sums[i / 32] += terms[i];
    terms = sums;
  } while (terms.size() > 1);
  return terms.empty() ? 0 : terms[0];
}

// For each id but -1, the ordered sum of its rows of `src`.
template <typename Acc, typename Id, typename T>
std::map<int64_t, std::vector<Acc>> SumsById(const std::vector<Id>& ids, const std::vector<T>& src,
                                             int64_t cols) {
  std::map<int64_t, std::vector<int64_t>> positions;
  for (size_t i = 0; i < ids.size(); ++i) positions[static_cast<int64_t>(ids[i])].push_back(i);
  positions.erase(-1);
  std::map<int64_t, std::vector<Acc>> sums;
  for (const auto& entry : positions) {
    sums[entry.first] = Tabulate<Acc>(cols, [&](int64_t x) {
      return OrderedSum(Tabulate<Acc>(entry.second.size(),
                                      [&](int64_t k) { return src[entry.second[k] * cols + x]; }));
    });
  }
  return sums;
}

template <typename T, typename Id>
std::vector<T> AddedById(std::vector<T> dst, const std::vector<Id>& ids, const std::vector<T>& src,
                         int64_t cols) {
  using Acc = std::conditional_t<sizeof(T) == 2, float, T>;
  for (const auto& [id, sum] : SumsById<Acc>(ids, src, cols)) {
    for (int64_t x = 0; x < cols; ++x)
      dst[id * cols + x] = Nearest<T>(sum[x] + static_cast<Acc>(dst[id * cols + x]));
  }
  return dst;
}

template <typename T>
void ExpectNear(const std::vector<T>& got, const std::vector<double>& expected, double tolerance) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_NEAR(got[i], expected[i], tolerance * (1 + std::abs(expected[i]))) << "element " << i;
  }
}

}  // namespace test
