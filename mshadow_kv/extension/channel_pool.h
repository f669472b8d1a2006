/// \file
/// Pooling over channels, the last axis but two, and its gradient.
#pragma once

#include "pooling.h"

namespace mshadow {
namespace detail {

template <int dim>
Windows<dim - 3> ChannelWindows(const char* call, const Shape<dim>& shape, int64_t size,
                                int64_t stride, int64_t pad) {
  static_assert(dim >= 3, "pooling over channels needs three axes or more");
  Windows<dim - 3> windows{{call, shape[dim - 3], size, stride, pad},
                           {call, Max<int64_t>(shape[dim - 1], 1), 1, 1}};
  windows.down.set_stops((shape[dim - 3] + 2 * pad - size + 1) / stride);
  windows.across.set_stops(shape[dim - 1]);
  return windows;
}

inline index_t CentringPad(const char* call, index_t size) {
  Require(size % 2 == 1, call, "a centred window of ", size, " channels must be odd");
  return size / 2;
}

}  // namespace detail

namespace expr {

/// Channel `c` reduces the `size` channels from `c * stride - pad` on, as far as they exist. Of C
/// channels it makes (C - `size` + 2 `pad` + 1) / `stride`.
/// \throws Error if the window does not fit, or its size or stride is below 1.
template <typename Reducer, typename E, typename DType, int kind>
auto chpool(const Exp<E, DType, kind>& src, index_t size, index_t stride, index_t pad) {
  return detail::MakePool<Reducer>(
      src.self(), detail::ChannelWindows("chpool", detail::ShapeOf(src.self()), size, stride, pad));
}

/// chpool() over the `size` channels around each one.
/// \throws Error if `size` is even.
template <typename Reducer, typename E, typename DType, int kind>
auto chpool(const Exp<E, DType, kind>& src, index_t size) {
  return chpool<Reducer>(src, size, 1, detail::CentringPad("chpool", size));
}

/// The gradient of chpool(), as unpool() is that of pool().
template <typename Reducer, typename E, typename Pooled, typename Grad, typename DType,
          typename PType, typename GType, int ke, int kp, int kg>
auto ch_unpool(const Exp<E, DType, ke>& src, const Exp<Pooled, PType, kp>& pooled,
               const Exp<Grad, GType, kg>& grad, index_t size, index_t stride, index_t pad) {
  auto windows =
      detail::ChannelWindows("ch_unpool", detail::ShapeOf(src.self()), size, stride, pad);
  windows.down.set_stops(detail::ShapeOf(pooled.self())[detail::kDimOf<Pooled> - 3]);
  return detail::MakeUnpool<Reducer>("ch_unpool", src.self(), pooled.self(), grad.self(), windows);
}

/// The gradient of chpool() over the `size` channels around each one.
template <typename Reducer, typename E, typename Pooled, typename Grad>
auto ch_unpool(const E& src, const Pooled& pooled, const Grad& grad, index_t size) {
  return ch_unpool<Reducer>(src, pooled, grad, size, 1, detail::CentringPad("ch_unpool", size));
}

}  // namespace expr
}  // namespace mshadow
