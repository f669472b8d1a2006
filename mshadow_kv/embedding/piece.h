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

/// The row of a term that is zero.
inline constexpr uint32_t kNoTerm = 0xffffffffU;

/// A term that is a source row, or zero. A plain term is just the row's number.
struct MaybeRow {
  uint32_t row;
};

/// A term that is a multiple of a source row, or zero.
template <typename Real>
struct alignas(2 * sizeof(Real)) ScaledRow {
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

  /// For a list of `n` items. `zeros` is null if no run is longer than a piece.
  template <typename Device>
  static PieceTree InScratch(Call<Device>& call, uint32_t* zeros, int64_t n, int64_t cols) {
    return {ScratchMatrix<Acc>(call, zeros != nullptr ? 2 * ArrivalsFor(n) : 0, cols), zeros};
  }

  /// Among kPieceTerms items in a row, long runs begin one first piece at most, and one other.
  MSHADOW_XINLINE static int64_t Slot(const Run& run, uint32_t piece) {
    return int64_t{run.begin / kPieceTerms + piece} * 2 + (piece == 0);
  }
};

/// Loads that a lane has in flight: as many as fit its 64 registers without a spill.
inline constexpr int kTermsInFlight = 8;
inline constexpr int kScaledTermsInFlight = 4;

/// Rows that allow no packets load a register at a time, and so need more loads in flight.
template <typename Column>
inline constexpr int kInFlightFrom =
    sizeof(std::invoke_result_t<Column, uint32_t>) <= 4 ? 2 * kTermsInFlight : kTermsInFlight;

/// Adds `widen(k, fetch(k))` to `sum` for 1 to `most` k from `first`, with all loads in flight at
/// once.
template <int most, typename Sum, typename Fetch, typename Widen>
MSHADOW_XINLINE void AddAtOnce(Sum* sum, int first, int count, const Fetch& fetch,
                               const Widen& widen) {
  decltype(fetch(0)) fetched[most];
  // Past the end, repeat the last load: that costs less than a branch.
  MSHADOW_UNROLL
  for (int u = 0; u < most; ++u) fetched[u] = fetch(first + (u == 0 ? 0 : Min(u, count - 1)));
  MSHADOW_UNROLL
  for (int u = 0; u < most; ++u) {
    if (u == 0 || u < count) *sum += widen(first + u, fetched[u]);
  }
}

/// `widen(k, fetch(k))` summed for k in [0, count), from zero and left to right.
template <int in_flight = kTermsInFlight, typename Fetch, typename Widen>
MSHADOW_XINLINE auto SumInOrder(int count, const Fetch& fetch, const Widen& widen) {
  decltype(widen(0, fetch(0))) sum{};
#ifdef __CUDA_ARCH__
  // Instructions bound a sum of cached rows. So whole batches have no tests, and the one or two
  // terms of most runs have few.
  int first = 0;
  MSHADOW_ROLLED
  for (; first + in_flight <= count; first += in_flight)
    AddAtOnce<in_flight>(&sum, first, in_flight, fetch, widen);
  if (first == count) return sum;
  if (__any_sync(__activemask(), count - first > 2)) {
    // A larger batch would repeat too many loads for a short rest.
    constexpr int kRest = Min(in_flight - 1, kTermsInFlight);
    MSHADOW_ROLLED
    do {
      AddAtOnce<kRest>(&sum, first, count - first, fetch, widen);
    } while (kRest < in_flight - 1 && (first += kRest) < count);
  } else {
    AddAtOnce<2>(&sum, first, count - first, fetch, widen);
  }
#else
  for (int k = 0; k < count; ++k) sum += widen(k, fetch(k));
#endif
  return sum;
}

/// What loads the packet at column `x` of any row of `src`.
template <int n, typename Src>
MSHADOW_XINLINE auto ColumnOf(const Src& src, int64_t x) {
  if constexpr (kIsMatrix<Src>) {
    using T = ElementOf<Src>;
    // In bytes, an address is one multiply-add.
    return [top = Opaque(reinterpret_cast<uintptr_t>(src.data + x)),
            pitch = src.stride * sizeof(T)](uint32_t row) {
      return LoadPacket<n>(AtGlobalAddress<const T>(top + row * pitch));
    };
  } else {
    return [&src, x](uint32_t row) { return src.template Load<n>(row, x); };
  }
}

/// `body(src)`. A source whose loads depend on a setting overloads it, to test that just once.
MSHADOW_ANY_CALLEE
template <typename Src, typename Body>
MSHADOW_XINLINE auto Specialized(const Src& src, const Body& body) {
  return body(src);
}

template <typename Acc, typename Column>
MSHADOW_XINLINE auto SumTerms(const Column& column, const uint32_t* terms, int count) {
  return SumInOrder<kInFlightFrom<Column>>(
      count, [&](int k) { return column(terms[k]); },
      [](int /*k*/, const auto& packet) { return CastPacket<Acc>(packet); });
}

/// A column that tests its rows by itself overloads it.
template <typename Column>
MSHADOW_XINLINE auto PacketOrZeros(const Column& column, uint32_t row) {
  return row != kNoTerm ? column(row) : decltype(column(0)){};
}

template <typename Acc, typename Column>
MSHADOW_XINLINE auto SumTerms(const Column& column, const MaybeRow* terms, int count) {
  return SumInOrder<kInFlightFrom<Column>>(
      count, [&](int k) { return PacketOrZeros(column, terms[k].row); },
      [](int /*k*/, const auto& packet) { return CastPacket<Acc>(packet); });
}

template <typename Acc, typename Column>
MSHADOW_XINLINE auto SumTerms(const Column& column, const ScaledRow<Acc>* terms, int count) {
  return SumInOrder<kScaledTermsInFlight>(
      count, [&](int k) { return PacketOrZeros(column, terms[k].row); },
      [&](int k, const auto& packet) { return CastPacket<Acc>(packet) * terms[k].scale; });
}

/// Sums runs of rows of `src`, in packets of `n`, and hands each total to `sink`.
///
/// A sink has `Finish<n>(lanes, columns, run, sum)`, where `sum(x, width)` computes a packet of the
/// total; it can thus start its own loads first. `Ready()` gives the sink that a thread uses.
template <int n, typename Src, typename Sink>
struct RunSummer {
  using Acc = Accumulator<ElementOf<Src>>;
  static constexpr int kPacket = n;

  Src src;
  Sink sink;
  Columns columns;
  PieceTree<Acc> tree;

  /// The `sum(x, width)` of a piece's `count` terms.
  template <typename Term>
  MSHADOW_XINLINE auto SumOf(const Term* terms, uint32_t count) const {
    return [this, terms, count](int64_t x, auto width) {
      return Specialized(src, [&](const auto& rows) {
        return SumTerms<Acc>(ColumnOf<decltype(width)::kItems>(rows, x), terms,
                             static_cast<int>(count));
      });
    };
  }

  /// Does one piece, whose terms start at `terms`, and whatever of the tree it is the last to
  /// reach.
  template <typename Term>
  MSHADOW_XINLINE void Sum(const Lanes& lanes, const Sink& ready, const Piece& piece,
                           const Term* terms) const {
    const Run& run = piece.run;
    const auto own = SumOf(terms, Min(uint32_t{kPieceTerms}, run.end - piece.begin));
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
