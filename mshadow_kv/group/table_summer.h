/// \file
/// SumRuns() over runs that belong to different tables.
#pragma once

#include "lookup.h"

namespace mshadow::detail {

/// A summer that makes each run's own: `sink.SummerOf<n>(&run, tree)`, which may renumber its row.
template <int n, typename Acc, typename Tables>
struct TableSummer {
  static constexpr int kPacket = n;

  Tables sink;
  Columns columns;  ///< Any that take the right number of lanes.
  PieceTree<Acc> tree;

  template <typename Term>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Tables& ready, Piece piece,
                           const Term* terms) const {
    const auto summer = ready.template SummerOf<n>(&piece.run, tree);
    summer.Sum(lanes, summer.sink, piece, terms);
  }
};

}  // namespace mshadow::detail
