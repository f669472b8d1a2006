/// \file
/// Pooling over the last two axes, and its gradient.
#pragma once

#include "pooling.h"

namespace mshadow {
namespace detail {

template <int dim>
Windows<dim - 2> ImageWindows(const char* call, const Shape<dim>& shape, int64_t size_y,
                              int64_t size_x, int64_t stride_y, int64_t stride_x) {
  static_assert(dim >= 2, "pooling needs two axes or more");
  return {{call, shape[dim - 2], size_y, stride_y}, {call, shape[dim - 1], size_x, stride_x}};
}

}  // namespace detail

namespace expr {

/// Element (y, x) of each image reduces the window of `size_y` x `size_x` at (y * `stride_y`,
/// x * `stride_x`), clipped to the image. The last two axes of the result are `out`.
/// \throws Error if the window is larger than the image, or a size or stride is below 1.
template <typename Reducer, typename E, typename DType, int kind>
auto pool(const Exp<E, DType, kind>& src, const Shape<2>& out, index_t size_y, index_t size_x,
          index_t stride_y, index_t stride_x) {
  auto windows =
      detail::ImageWindows("pool", detail::ShapeOf(src.self()), size_y, size_x, stride_y, stride_x);
  windows.down.set_stops(out[0]);
  windows.across.set_stops(out[1]);
  return detail::MakePool<Reducer>(src.self(), windows);
}

/// pool() with as many windows as fit wholly.
template <typename Reducer, typename E, typename DType, int kind>
auto pool(const Exp<E, DType, kind>& src, index_t size_y, index_t size_x, index_t stride_y,
          index_t stride_x) {
  return detail::MakePool<Reducer>(
      src.self(), detail::ImageWindows("pool", detail::ShapeOf(src.self()), size_y, size_x,
                                       stride_y, stride_x));
}

/// pool() with one stride.
template <typename Reducer, typename E, typename DType, int kind>
auto pool(const Exp<E, DType, kind>& src, const Shape<2>& out, index_t size_y, index_t size_x,
          index_t stride) {
  return pool<Reducer>(src, out, size_y, size_x, stride, stride);
}

/// pool() with one stride, and as many windows as fit wholly.
template <typename Reducer, typename E, typename DType, int kind>
auto pool(const Exp<E, DType, kind>& src, index_t size_y, index_t size_x, index_t stride) {
  return pool<Reducer>(src, size_y, size_x, stride, stride);
}

/// The gradient of pool() with respect to `src`, given its result `pooled` and that result's
/// gradient `grad`. Elements that tie for an extreme all receive it.
/// \throws Error as pool() does, or if the shapes do not fit each other.
template <typename Reducer, typename E, typename Pooled, typename Grad, typename DType,
          typename PType, typename GType, int ke, int kp, int kg>
auto unpool(const Exp<E, DType, ke>& src, const Exp<Pooled, PType, kp>& pooled,
            const Exp<Grad, GType, kg>& grad, index_t size_y, index_t size_x, index_t stride_y,
            index_t stride_x) {
  auto windows = detail::ImageWindows("unpool", detail::ShapeOf(src.self()), size_y, size_x,
                                      stride_y, stride_x);
  const auto out = detail::ShapeOf(pooled.self());
  windows.down.set_stops(out[out.kDimension - 2]);
  windows.across.set_stops(out[out.kDimension - 1]);
  return detail::MakeUnpool<Reducer>("unpool", src.self(), pooled.self(), grad.self(), windows);
}

/// unpool() with one stride.
template <typename Reducer, typename E, typename Pooled, typename Grad>
auto unpool(const E& src, const Pooled& pooled, const Grad& grad, index_t size_y, index_t size_x,
            index_t stride) {
  return unpool<Reducer>(src, pooled, grad, size_y, size_x, stride, stride);
}

}  // namespace expr
}  // namespace mshadow
