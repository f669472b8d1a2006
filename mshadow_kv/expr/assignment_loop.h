/// \file
/// Chooses and runs the one loop of an assignment, or of several that are tied.
#pragma once

#include "../exec/map_rows.h"
#include "lowering.h"

namespace mshadow::detail {

/// Saves `src` into `dst`, whose rows have `cols` elements. With Indexing::kOneARow both have an
/// element for each row of the loop.
template <typename Saver, typename Dst, typename Src, Indexing indexing = Indexing::kAlongRows>
struct Assignment {
  static constexpr bool kOneARow = indexing == Indexing::kOneARow;
  static constexpr bool kTransposes = kMayTranspose<Src>;
  template <typename Device>
  static constexpr int kPacket = kPacketSize<Device, ElementOf<Dst>>;
  template <Indexing as>
  static constexpr int kSteps = kStepsOf < Src,
                       kOneARow ? indexing : as > ;

  Dst dst;
  Src src;
  int64_t cols;

  template <int n>
  MSHADOW_XINLINE auto Load([[maybe_unused]] int64_t y, [[maybe_unused]] int64_t x) const {
    if constexpr (kOneARow) {
      return Packet<char, 1>{};
    } else {
      return src.template Load<n>(y, x);
    }
  }

  template <typename DType, int n>
  MSHADOW_XINLINE void Store([[maybe_unused]] int64_t y, [[maybe_unused]] int64_t x,
                             [[maybe_unused]] const Packet<DType, n>& packet) const {
    if constexpr (!kOneARow) dst.template Store<Saver>(y, x, packet);
  }

  MSHADOW_XINLINE void StoreRow([[maybe_unused]] int64_t y) const {
    if constexpr (kOneARow) dst.template Store<Saver>(y, src.Eval(y, 0));
  }

  template <typename Device>
  Access BindTarget(Binder<Device>& binder) {
    return binder.Target(dst, kIsMatrix<Dst>);
  }

  /// This in a loop whose own rows are read `as` says.
  template <Indexing as, typename Lowering>
  auto Lower(Lowering& lowering) const {
    if constexpr (kOneARow || as == Indexing::kOneARow) {
      auto lowered = lowering.OneARow(src, cols);
      return Assignment<Saver, ElementOfRow<Dst>, decltype(lowered), Indexing::kOneARow>{
          {dst, Divider(cols)}, lowered, cols};
    } else {
      auto lowered = Hoisted(lowering.AlongRows(src));
      return Assignment<Saver, Dst, decltype(lowered)>{dst, lowered, cols};
    }
  }
};

/// The body of several assignments, which loads for all before it stores for any.
template <typename Positions, typename... Parts>
struct AssignmentList;

template <size_t... i, typename... Parts>
struct AssignmentList<std::index_sequence<i...>, Parts...> : Operand<i, Parts>... {
  template <int n>
  MSHADOW_XINLINE auto Load(int64_t y, int64_t x) const {
    return Operands<decltype(At<i>(*this).template Load<n>(y, x))...>{
        {At<i>(*this).template Load<n>(y, x)}...};
  }

  template <typename Packets>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packets& packets) const {
    (At<i>(*this).Store(y, x, At<i>(packets)), ...);
  }

  MSHADOW_XINLINE void StoreRow(int64_t y) const { (At<i>(*this).StoreRow(y), ...); }

  template <typename Visit>
  MSHADOW_XINLINE void ForOuterSteps(const Visit& visit) {
    (detail::ForOuterSteps(At<i>(*this).src, visit), ...);
  }

  template <typename Team>
  MSHADOW_XINLINE void FoldRow(Team& team, int64_t y) {
    ForOuterSteps(RunStep<AssignmentList, Team>{*this, team, y});
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    const Access targets = (At<i>(*this).BindTarget(binder) & ...);
    return targets & (At<i>(*this).src.Bind(binder) & ...);
  }
};

template <typename... Parts>
AssignmentList<std::index_sequence_for<Parts...>, Parts...> ListOf(const Parts&... parts) {
  return {{parts}...};
}

template <typename Device, typename... Parts>
constexpr int PacketOf() {
  int least = kPacketBytes<Device>;
  ((least = Min(least, Parts::template kPacket<Device>)), ...);
  return least;
}

template <typename Device, typename... Parts>
bool AssignElements(Call<Device>& call, int64_t rows, int64_t cols, const Parts&... parts) {
  constexpr int kPacket = PacketOf<Device, Parts...>();
  auto body = ListOf(parts...);
  Binder binder(call, kPacket);
  const Access access = body.Bind(binder);
  if (access.hazard) return false;
  if constexpr (sizeof...(Parts) == 1 && (Parts::kTransposes && ...)) {
    if (access.grain.rows > 1) {
      if constexpr (kHasHalfPackets<Device, kPacket>) {
        if (TakesHalfPackets<Device, kPacket>(cols)) {
          Binder halved(call, kPacket / 2);
          const bool packs = body.Bind(halved).packs_rows;
          return MapTiles<kPacket / 2, 1>(call, rows, cols, access.grain, packs, At<0>(body)), true;
        }
      }
      MapTiles<kPacket>(call, rows, cols, access.grain, access.packs_rows, At<0>(body));
      return true;
    }
  }
  if (access.flat) {
    Map<kPacket>(call, 1, rows * cols, access.packs_flat, body);
  } else {
    Map<kPacket>(call, rows, cols, access.packs_rows, body);
  }
  return true;
}

/// Runs the assignments in one loop over `rows` x `cols` and returns true, unless that would
/// overwrite what it has yet to read.
template <int steps = kAllSteps, typename Device, typename... Parts>
bool AssignTogether(Call<Device>& call, int64_t rows, int64_t cols, const Parts&... parts) {
  constexpr int kAlong = (Parts::template kSteps<Indexing::kAlongRows> | ...) & steps;
  constexpr int kOne = (Parts::template kSteps<Indexing::kOneARow> | ...) & steps;
  constexpr bool kKeepsRows = kAlong != 0 || (Parts::kOneARow || ...);
  if constexpr (kKeepsRows || kOne != 0) {
    // Otherwise each element of the destination is a row of the loop.
    constexpr Indexing kAs = kKeepsRows ? Indexing::kAlongRows : Indexing::kOneARow;
    Lowering<steps> lowering(kKeepsRows ? rows : rows * cols, kKeepsRows ? cols : 0);
    auto body = ListOf(parts.template Lower<kAs>(lowering)...);
    if constexpr (((kKeepsRows ? kAlong : kOne) & kPossibleSteps) != 0) {
      if (!lowering.fits()) return AssignTogether<kSureSteps>(call, rows, cols, parts...);
    }
    RowJob job = lowering.job();
    job.folds = NumberSteps(body);
    return WithPacketFor<Device, PacketOf<Device, Parts...>()>(job.widest, [&](auto width) {
      constexpr int kPacket = decltype(width)::kItems;
      Binder binder(call, kPacket);
      const Access access = body.Bind(binder);
      if (!access.hazard) MapRows<kPacket>(call, job, access.packs_rows, body);
      return !access.hazard;
    });
  } else {
    return AssignElements(call, rows, cols, parts...);
  }
}

}  // namespace mshadow::detail
