/// \file
/// The program that hands out what a table holds, a page at a time.
#pragma once

#include "filters.h"

namespace mshadow::detail {

/// Lists the wanted places among `n` from `first`. A *lister* says how many `places()` there are
/// and which are `Wanted`, and has `Put(place, j)` write one as record `j`.
template <typename Lister>
struct ListPlaces {
  Lister lister;
  int64_t first, n;
  int64_t* count;
  bool puts = true;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t total = team.template Enumerate<kScansInFlight>(
        Min(n, lister.places() - first), [&](int64_t i) { return lister.Wanted(first + i); },
        [&](int64_t i, bool wanted, int64_t j) {
          if (wanted && puts) lister.Put(first + i, j);
        });
    team.Once([&] { *count = total; });
  }
};

template <typename Key, typename Filter>
struct RowLister {
  Ledger<Key> ledger;
  Filter filter;
  Listing<Key> out{};
  uint64_t* last_steps = nullptr;

  MSHADOW_XINLINE int64_t places() const { return ledger.header->census.extent; }
  MSHADOW_XINLINE bool Wanted(int64_t row) const {
    return ledger.Live(row) && filter(ledger, row, ledger.header->census.step);
  }
  MSHADOW_XINLINE void Put(int64_t row, int64_t j) const {
    out.Put(j, ledger, row);
    if (last_steps != nullptr) last_steps[j] = ledger.touched[row];
  }
};

}  // namespace mshadow::detail
