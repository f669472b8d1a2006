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
  int64_t room;  ///< For records. More are a fault, unless `faults` is null and they are counted.
  int64_t* count;
  FaultSink faults{};

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t total = team.template Enumerate<kScansInFlight>(
        Min(n, lister.places() - first), [&](int64_t i) { return lister.Wanted(first + i); },
        [&](int64_t i, bool wanted, int64_t j) {
          if (wanted && j < room) lister.Put(first + i, j);
        });
    team.Once([&] {
      *count = faults.record != nullptr ? Min(total, room) : total;
      if (total > room) faults.Report(Fault::kShortOutput, total, room);
    });
  }
};

template <typename Key, typename Filter>
struct RowLister {
  Directory<Key> directory;
  Filter filter;
  Listing<Key> out;

  MSHADOW_XINLINE int64_t places() const { return directory.header->occupancy.extent; }
  MSHADOW_XINLINE bool Wanted(int64_t row) const {
    return directory.Live(row) && filter(directory, row, directory.header->occupancy.step);
  }
  MSHADOW_XINLINE void Put(int64_t row, int64_t j) const { out.Put(j, directory, row); }
};

}  // namespace mshadow::detail
