/// \file
/// Assignment: where an expression becomes a loop.
#pragma once

#include "assignment_loop.h"
#include "elementwise.h"

namespace mshadow {

template <typename Container, typename Device, int dim, typename DType>
struct TRValue;

namespace detail {

/// Runs one assignment as AssignTogether() does.
template <typename Saver, typename Device, typename Dst, typename Src>
bool AssignInPlace(Call<Device>& call, const Dst& dst, const Src& src, int64_t rows, int64_t cols) {
  return AssignTogether(call, rows, cols, Assignment<Saver, Dst, Src>{dst, src, cols});
}

/// An assignment like `part`, in a loop over `rows`, to a copy of its destination in scratch. With
/// the same Saver, it spares compiling a second loop over the source.
template <typename Device, typename Saver, typename Dst, typename Src, Indexing indexing>
auto ToCopy(Call<Device>& call, int64_t rows, const Assignment<Saver, Dst, Src, indexing>& part) {
  const int64_t own_rows = indexing == Indexing::kOneARow ? rows / part.cols : rows;
  const auto copy = ScratchMatrix<ElementOf<Dst>>(call, own_rows, part.cols);
  if constexpr (!std::is_same_v<Saver, sv::saveto>) {
    AssignInPlace<sv::saveto>(call, copy, part.dst, copy.rows, copy.cols);
  }
  return Assignment<Saver, Matrix<ElementOf<Dst>>, Src, indexing>{copy, part.src, part.cols};
}

/// Runs the assignments in one loop, by way of scratch if they read what they write.
template <typename Device, typename... Parts>
void AssignSafely(Call<Device>& call, int64_t rows, int64_t cols, const Parts&... parts) {
  if (AssignTogether(call, rows, cols, parts...)) return;
  const auto finish = [&](const auto&... copies) {
    AssignTogether(call, rows, cols, copies...);
    (AssignInPlace<sv::saveto>(call, parts.dst, copies.dst, copies.dst.rows, parts.cols), ...);
  };
  finish(ToCopy(call, rows, parts)...);
}

/// Saves `rows` x `cols` elements of one plan into another.
template <typename Saver, typename Device, typename Dst, typename Src>
void AssignPlan(Call<Device>& call, const Dst& dst, const Src& src, int64_t rows, int64_t cols) {
  if (rows > 0 && cols > 0)
    AssignSafely(call, rows, cols, Assignment<Saver, Dst, Src>{dst, src, cols});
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

template <int dim, typename E>
void RequireAssignable(const Shape<dim>& shape, const E& src) {
  const Fit<dim> given = FitOf<dim>(src);
  Require(given.Fits(shape), "assignment", "cannot assign shape ", given.shape, " to ", shape);
}

template <typename Saver, typename Device, typename R, typename E>
void Assign(const R& dst, const E& src) {
  const auto shape = ShapeOf(dst);
  RequireAssignable(shape, src);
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
  if constexpr (detail::Assignable<Device, dim, DType, detail::InRankType<dim, E>, EType>())
    detail::Assign<Saver, Device>(dst->self(), detail::InRank<dim>(exp.self()));
}

}  // namespace mshadow
