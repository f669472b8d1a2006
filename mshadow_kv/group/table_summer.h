/// \file
/// SumRuns() over runs that belong to different tables.
#pragma once

#include "lookup.h"

namespace mshadow::detail {

/// A summer whose sink makes a RunSummer for each piece, from the table of its run.
template <int n, typename Acc, typename Tables>
struct TableSummer {
  static constexpr int kPacket = n;

  Tables sink;
  Columns columns;  ///< Any that take the right number of lanes.
  PieceTree<Acc> tree;

  template <typename Term>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Tables& ready, const Piece& piece,
                           const Term* terms) const {
    ready.template Sum<n>(lanes, piece, terms, tree);
  }
};

}  // namespace mshadow::detail
