/// \file
/// The programs that remove keys.
#pragma once

#include "filters.h"

namespace mshadow::detail {

template <typename Key>
struct EraseKeys {
  Directory<Key> directory;
  const Key* keys;
  int64_t n;
  int32_t* rows;  ///< Scratch.

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Occupancy<Key> occupancy = directory.header->occupancy;
    directory.MakeHoles(
        team, &occupancy, n,
        [&](int64_t i) { return (rows[i] = directory.Remove(occupancy.index, keys[i])) != kNoRow; },
        [&](int64_t i) { return rows[i]; });
    directory.Commit(team, occupancy);
  }
};

template <typename Key, typename Filter>
struct EraseRows {
  Directory<Key> directory;
  Filter filter;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Occupancy<Key> occupancy = directory.header->occupancy;
    directory.RemoveIf(team, &occupancy,
                       [&](int64_t row) { return filter(directory, row, occupancy.step); });
    directory.Commit(team, occupancy);
  }
};

template <typename Key>
struct EraseAll {
  Directory<Key> directory;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Occupancy<Key> occupancy = directory.header->occupancy;
    if (directory.changes.active())
      team.ForEach(occupancy.extent, [&](int64_t row) { directory.changes.Mark(row); });
    occupancy.index.Clear(team);
    occupancy.extent = occupancy.holes = occupancy.candidates = 0;
    team.Once([&] { directory.header->score_offset = 0; });
    directory.Commit(team, occupancy);
  }
};

}  // namespace mshadow::detail
