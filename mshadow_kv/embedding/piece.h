/// \file
/// The order in which a run of terms is summed, on both devices.
///
/// A run is cut into pieces of kPieceTerms terms, counted from its own start. Each piece is summed
/// from zero, left to right. Those sums are added up in the same way, kPieceTerms at a time, and so
/// on until one is left. The result thus depends on the run's own terms alone, while a long run
/// spreads over the whole device.
#pragma once

#include "../exec/lanes.h"
#include "../expr/elementwise.h"

namespace mshadow::detail {

/// Part of the results' bits, so it must never change. Partial sums add 2/32 to the traffic, and
/// the longest chain of loads stays short.
inline constexpr uint32_t kPieceTerms = 32;

/// Items [begin, end) of a list, whose sum belongs to `row`.
struct Run {
  uint32_t row, begin, end;
};

struct alignas(16) Piece {
  Run run;
  uint32_t begin;
};

/// A term that is a multiple of a source row. A plain term is just the row's number.
template <typename Real>
struct alignas(2 * sizeof(Real)) ScaledRow {
  static constexpr uint32_t kNone = 0xffffffffU;  ///< The row of a term that is zero.

  uint32_t row;
  Real scale;
};

/// The counters that a PieceTree needs for a list of `n` items.
inline int64_t ArrivalsFor(int64_t n) { return CeilDiv(n, kPieceTerms); }

/// Where the pieces of long runs meet. Everything is indexed by where a piece begins in the list.
template <typename Acc>
struct PieceTree {
  Matrix<Acc> partials;
  uint32_t* arrivals;  ///< Zeros, ArrivalsFor() of them.

  /// Among kPieceTerms items in a row, long runs begin one first piece at most, and one other.
  MSHADOW_XINLINE static int64_t Slot(const Run& run, uint32_t piece) {
    return int64_t{run.begin / kPieceTerms + piece} * 2 + (piece == 0);
  }
};

#ifndef TUNE_SUM_U
#define TUNE_SUM_U 8
#endif
/// `widen(k, fetch(k))` summed for k in [0, count), from zero and left to right.
template <typename Fetch, typename Widen>
MSHADOW_XINLINE auto SumInOrder(int count, const Fetch& fetch, const Widen& widen) {
#ifdef __CUDA_ARCH__
  constexpr int kInFlight = TUNE_SUM_U;
#else
  constexpr int kInFlight = 1;
#endif
  decltype(widen(0, fetch(0))) sum{};
  MSHADOW_ROLLED
  for (int first = 0; first < count; first += kInFlight) {
    // Left unset, these would hold their registers through the whole kernel.
    decltype(fetch(0)) fetched[kInFlight] = {};
    MSHADOW_UNROLL
    for (int u = 0; u < kInFlight; ++u) {
      if (first + u < count) fetched[u] = fetch(first + u);
    }
    MSHADOW_UNROLL
    for (int u = 0; u < kInFlight; ++u) {
      if (first + u < count) sum += widen(first + u, fetched[u]);
    }
  }
  return sum;
}

template <typename Acc, int n, typename Src>
MSHADOW_XINLINE Packet<Acc, n> SumTerms(const Src& src, const uint32_t* terms, int count,
                                        int64_t x) {
  return SumInOrder(
      count, [&](int k) { return src.template Load<n>(terms[k], x); },
      [](int /*k*/, const auto& packet) { return CastPacket<Acc>(packet); });
}

template <typename Acc, int n, typename Src>
MSHADOW_XINLINE Packet<Acc, n> SumTerms(const Src& src, const ScaledRow<Acc>* terms, int count,
                                        int64_t x) {
  return SumInOrder(
      count,
      [&](int k) {
        Packet<ElementOf<Src>, n> packet{};
        if (terms[k].row != ScaledRow<Acc>::kNone) packet = src.template Load<n>(terms[k].row, x);
        return packet;
      },
      [&](int k, const auto& packet) { return CastPacket<Acc>(packet) * terms[k].scale; });
}

/// Sums runs of rows of `src`, in packets of `n`, and hands each total to `sink`.
///
/// A sink has `Finish<n>(lanes, columns, run, sum)`, where `sum(x, width)` computes a packet of the
/// total; it can thus start its own loads first. `Ready()` gives the sink that a thread uses.
template <int n, typename Src, typename Sink>
struct RunSummer {
  using Acc = Accumulator<ElementOf<Src>>;

  Src src;
  Sink sink;
  Columns columns;
  PieceTree<Acc> tree;

  /// Does one piece, whose terms start at `terms`, and whatever of the tree it is the last to
  /// reach.
  template <typename Term>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Sink& ready, const Piece& piece,
                           const Term* terms) const {
    const Run& run = piece.run;
    const auto own = [&](int64_t x, auto width) {
      const auto count = static_cast<int>(Min(uint32_t{kPieceTerms}, run.end - piece.begin));
      return SumTerms<Acc, decltype(width)::kItems>(src, terms, count, x);
    };
    const uint32_t pieces = (run.end - run.begin - 1) / kPieceTerms + 1;
    if (pieces == 1) return ready.template Finish<n>(lanes, columns, run, own);

    uint32_t node = (piece.begin - run.begin) / kPieceTerms;
    Keep(lanes, tree.Slot(run, node), own);
    for (uint32_t spacing = 1;; spacing *= kPieceTerms) {
      // A parent takes the slot of its first child, and counts arrivals at its second.
      node &= ~(spacing * kPieceTerms - 1);
      const uint32_t children = Min(uint32_t{kPieceTerms}, (pieces - node - 1) / spacing + 1);
      if (children == 1) continue;
      if (!lanes.ArriveLast(tree.arrivals + tree.Slot(run, node + spacing) / 2, children)) return;
      const auto joined = [&](int64_t x, auto width) {
        return SumInOrder(
            static_cast<int>(children),
            [&](int k) {
              return tree.partials.template Load<decltype(width)::kItems>(
                  tree.Slot(run, node + k * spacing), x);
            },
            [](int /*k*/, const auto& packet) { return packet; });
      };
      if (spacing * kPieceTerms >= pieces)
        return ready.template Finish<n>(lanes, columns, run, joined);
      Keep(lanes, tree.Slot(run, node), joined);
    }
  }

  template <typename Total>
  MSHADOW_XINLINE void Keep(const Lanes& lanes, int64_t slot, const Total& total) const {
    lanes.ForEachPacket<n>(
        columns, [&](int64_t x, auto width) { tree.partials.Store(slot, x, total(x, width)); });
  }
};

}  // namespace mshadow::detail
