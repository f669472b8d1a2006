/// \file
/// Assignment: where an expression becomes a loop.
#pragma once

#include "../exec/map.h"
#include "elementwise.h"

namespace mshadow {

template <typename Container, typename Device, int dim, typename DType>
struct TRValue;

namespace detail {

template <typename Saver, typename Dst, typename Src>
struct AssignBody {
  Dst dst;
  Src src;

  template <int n>
  MSHADOW_XINLINE auto Load(int64_t y, int64_t x) const {
    return src.template Load<n>(y, x);
  }

  template <typename DType, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    dst.template Store<Saver>(y, x, packet);
  }
};

/// Runs the assignment in one loop and returns true, unless that would overwrite what it has yet
/// to read.
template <typename Saver, typename Device, typename Dst, typename Src>
bool AssignInPlace(const Call<Device>& call, Dst dst, Src src, int64_t rows, int64_t cols) {
  constexpr int kPacket = kPacketSize<Device, ElementOf<Dst>>;
  Binder binder(call, kPacket);
  const Access target = binder.Target(dst);
  const Access access = target & src.Bind(binder);
  if (kIsMatrix<Dst> ? access.hazard : access.reads_target) return false;
  const AssignBody<Saver, Dst, Src> body{dst, src};
  if constexpr (kMayTranspose<Src>) {
    if (access.grain.rows > 1) {
      MapTiles<kPacket>(call, rows, cols, access.grain, access.packs_rows, body);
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

/// Saves `rows` x `cols` elements of one plan into another.
template <typename Saver, typename Device, typename Dst, typename Src>
void AssignPlan(Call<Device>& call, const Dst& dst, const Src& src, int64_t rows, int64_t cols) {
  if (rows == 0 || cols == 0 || AssignInPlace<Saver>(call, dst, src, rows, cols)) return;
  // Working on a copy with the same Saver spares compiling a second loop over `src`.
  const auto copy = ScratchMatrix<ElementOf<Dst>>(call, rows, cols);
  if constexpr (!std::is_same_v<Saver, sv::saveto>) {
    AssignInPlace<sv::saveto>(call, copy, dst, rows, cols);
  }
  AssignInPlace<Saver>(call, copy, src, rows, cols);
  AssignInPlace<sv::saveto>(call, dst, copy, rows, cols);
}

/// The elements of a plan, computed into scratch.
template <typename Device, typename Src>
Matrix<ElementOf<Src>> Materialize(Call<Device>& call, const Src& src, int64_t rows, int64_t cols) {
  const auto copy = ScratchMatrix<ElementOf<Src>>(call, rows, cols);
  AssignInPlace<sv::saveto>(call, copy, src, rows, cols);
  return copy;
}

/// A node with a faster way to be a whole right side derives from this, and defines
/// `AssignWhole<Saver>(call, dst, rows, cols)`.
struct AssignsWhole {};

/// Whether `E` can be assigned to such a tensor. If not, compiling fails; callers then compile no
/// more, so that this is the only message.
template <typename Device, int dim, typename DType, typename E, typename EType>
constexpr bool Assignable() {
  constexpr int kRank = kDimOf<E> == 0 ? 0 : dim;
  CheckSameType<DType, EType>();
  CheckOperand<Device, kRank, E>();
  return std::is_same_v<DType, EType> && kDimOf<E> == kRank &&
         (kDevMaskOf<E> & Device::kDevMask) != 0;
}

template <typename Saver, typename Device, typename R, typename E>
void Assign(const R& dst, const E& src) {
  const auto shape = ShapeOf(dst);
  if constexpr (kDimOf<E> > 0) {
    const auto given = ShapeOf(src);
    Require(given == shape, "assignment", "cannot assign shape ", given, " to ", shape);
  }
  if (shape.Size() == 0) return;
  const Shape<2> flat = shape.FlatTo2D();
  Call<Device> call("assignment", expr::StreamInfo<Device, R>::Get(dst));
  if constexpr (std::is_base_of_v<AssignsWhole, E>) {
    src.template AssignWhole<Saver>(call, PlanOf(dst), flat[0], flat[1]);
  } else {
    AssignPlan<Saver>(call, PlanOf(dst), PlanOf(src), flat[0], flat[1]);
  }
  call.Finish();
}

}  // namespace detail

/// Saves `exp` into `dst` in one fused loop on `dst`'s stream, without waiting. It backs `=`, `+=`
/// and the like. If `exp` reads `dst` at other positions, the result goes through scratch.
/// \throws Error if the shapes differ. A wrong rank, device or element type does not compile.
template <typename Saver, typename R, typename Device, int dim, typename DType, typename E,
          typename EType, int kind>
void MapExp(TRValue<R, Device, dim, DType>* dst, const expr::Exp<E, EType, kind>& exp) {
  if constexpr (detail::Assignable<Device, dim, DType, E, EType>())
    detail::Assign<Saver, Device>(dst->self(), exp.self());
}

}  // namespace mshadow
