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

}  // namespace detail

/// Saves `exp` into `dst` in one fused loop on `dst`'s stream, without waiting. It backs `=`, `+=`
/// and the like. If `exp` reads `dst` at other positions, the result goes through scratch.
/// \throws Error if the shapes differ. A wrong rank, device or element type does not compile.
template <typename Saver, typename R, typename Device, int dim, typename DType, typename E,
          typename EType, int kind>
void MapExp(TRValue<R, Device, dim, DType>* dst, const expr::Exp<E, EType, kind>& exp) {
  constexpr bool kScalar = detail::kDimOf<E> == 0;
  detail::CheckSameType<DType, EType>();
  detail::CheckOperand<Device, kScalar ? 0 : dim, E>();
  const Shape<dim> shape = detail::ShapeOf(dst->self());
  if constexpr (detail::kDimOf<E> == dim) {
    const Shape<dim> given = detail::ShapeOf(exp.self());
    detail::Require(given == shape, "assignment", "cannot assign shape ", given, " to ", shape);
  }
  if (shape.Size() == 0) return;
  const Shape<2> flat = shape.FlatTo2D();
  detail::Call<Device> call("assignment", expr::StreamInfo<Device, R>::Get(dst->self()));
  const auto target = detail::PlanOf(dst->self());
  if constexpr (std::is_base_of_v<detail::AssignsWhole, E>) {
    exp.self().template AssignWhole<Saver>(call, target, flat[0], flat[1]);
  } else {
    detail::AssignPlan<Saver>(call, target, detail::PlanOf(exp.self()), flat[0], flat[1]);
  }
  call.Finish();
}

}  // namespace mshadow
