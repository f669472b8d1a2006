/// \file
/// The programs that remove keys.
#pragma once

#include "filters.h"

namespace mshadow::detail {

/// Makes holes of the rows `free(i)` for the i in [0, n) that pass `test(i)`.
template <typename Team, typename Key, typename Test, typename Free>
MSHADOW_XINLINE void MakeHoles(Team& team, const Ledger<Key>& ledger, Census<Key> census, int64_t n,
                               const Test& test, const Free& free) {
  const int64_t count = team.Enumerate(n, test, [&](int64_t i, bool goes, int64_t j) {
    if (goes) ledger.spare[census.holes + j] = free(i);
  });
  census.holes += static_cast<int32_t>(count);
  if (count > 0) census.candidates = 0;
  ledger.Commit(team, census);
}

template <typename Key>
struct EraseKeys {
  Ledger<Key> ledger;
  const Key* keys;
  int64_t n;
  int32_t* rows;  ///< Scratch.

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Census<Key> census = ledger.header->census;
    const auto erase = [&](int64_t i) {
      const int32_t row = rows[i] = census.index.Remove(keys[i]);
      if (row != kNoRow) ledger.touched[row] = 0;
      return row != kNoRow;
    };
    MakeHoles(team, ledger, census, n, erase, [&](int64_t i) { return rows[i]; });
  }
};

template <typename Key, typename Filter>
struct EraseRows {
  Ledger<Key> ledger;
  Filter filter;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Census<Key> census = ledger.header->census;
    const auto erase = [&](int64_t row) {
      if (!ledger.Live(row) || !filter(ledger, row, census.step)) return false;
      census.index.Remove(ledger.keys[row]);
      ledger.touched[row] = 0;
      return true;
    };
    MakeHoles(team, ledger, census, census.extent, erase,
              [](int64_t row) { return static_cast<int32_t>(row); });
  }
};

template <typename Key>
struct EraseAll {
  Ledger<Key> ledger;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Census<Key> census = ledger.header->census;
    census.index.Clear(team);
    census.extent = census.holes = census.candidates = 0;
    ledger.Commit(team, census);
  }
};

}  // namespace mshadow::detail
