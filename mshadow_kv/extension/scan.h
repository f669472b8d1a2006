/// \file
/// Running reductions.
#pragma once

#include "../exec/scan.h"
#include "../expr/reduce.h"

namespace mshadow {
namespace detail {

template <typename DType>
struct StoreRounded {
  Matrix<DType> dst;

  template <typename State, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<State, n>& states) const {
    dst.Store(y, x, CastPacket<DType>(states));
  }
};

template <typename Reducer, typename Src, int dim, int dev_mask>
class ScanNode
    : public ComputedNode<ScanNode<Reducer, Src, dim, dev_mask>, ElementOf<Src>, dim, dev_mask> {
  using DType = ElementOf<Src>;
  using Folder = FoldValues<Reducer, DType>;

 public:
  /// `shape` has that axis.
  ScanNode(const Src& src, const Shape<dim>& shape, int axis, bool exclusive)
      : src_(src),
        lines_{axis < dim - 1 ? SplitRows(shape, axis) : AllRows(shape), shape[dim - 1],
               axis < dim - 1},
        exclusive_(exclusive) {
    this->shape_ = shape;
  }

  MSHADOW_XINLINE DType EvalAlone(int64_t y, int64_t x) const {
    const int64_t down = lines_.across ? lines_.split.inner.divisor() : 0;
    const int64_t index = lines_.across ? y / down % lines_.split.extent : x;
    return Round<DType>::Map(FoldSerially<Folder, true>(
        index + (exclusive_ ? 0 : 1),
        [&](int64_t k) { return src_.Eval(y + (k - index) * down, lines_.across ? x : k); }));
  }

  template <typename Saver, typename Device, typename Dst>
  void AssignWhole(Call<Device>& call, const Dst& dst, int64_t rows, int64_t cols) const {
    if constexpr (std::is_same_v<Saver, sv::saveto> && kIsMatrix<Dst>) {
      if (ScanInto(call, dst)) return;
    }
    const auto scratch = ScratchMatrix<DType>(call, rows, cols);
    ScanInto(call, scratch);
    AssignInPlace<Saver>(call, dst, scratch, rows, cols);
  }

 private:
  /// Returns false, with nothing written, if that would overwrite what it has yet to read.
  template <typename Device>
  bool ScanInto(Call<Device>& call, Matrix<DType> dst) const {
    constexpr int kPacket = kPacketSize<Device, DType>;
    Binder binder(call, kPacket);
    Src src = src_;
    const Access target = binder.Target(dst);
    const Access access = target & src.Bind(binder);
    if (access.hazard) return false;
    Scan<Folder, kPacket>(call, src, StoreRounded<DType>{dst}, lines_, access.packs_rows,
                          exclusive_);
    return true;
  }

  Src src_;
  Lines lines_;
  bool exclusive_;
};

template <typename Reducer, typename E>
auto MakeScan(const char* name, const E& src, int axis, bool exclusive) {
  static_assert(kDimOf<E> >= 1, "a scan needs an expression with a shape");
  const auto shape = ShapeOf(src);
  Require(0 <= axis && axis < kDimOf<E>, name, "shape ", shape, " has no axis ", axis);
  return ScanNode<Reducer, PlanType<E>, Max(kDimOf<E>, 1), kDevMaskOf<E>>(PlanOf(src), shape, axis,
                                                                          exclusive);
}

}  // namespace detail

namespace kv {

/// An expression of the shape of `src`, whose element at index `i` of `axis` is the reduction of
/// those at 0 to `i`. A `Reducer` has `SetInitValue(dst)` and `Reduce(dst, src)`, which also merges
/// partial results. It must be associative, but need not be commutative. half and bfloat16
/// accumulate in float, and every run gives the same bits. Inside another expression it is computed
/// first. The destination may be the source.
/// \throws Error if there is no such axis.
template <typename Reducer, typename E, typename DType, int kind>
auto scan(const expr::Exp<E, DType, kind>& src, int axis) {
  return detail::MakeScan<Reducer>("kv::scan", src.self(), axis, false);
}

/// As scan(), of the elements before `i`. The first is the reducer's initial value.
template <typename Reducer, typename E, typename DType, int kind>
auto exclusive_scan(const expr::Exp<E, DType, kind>& src, int axis) {
  return detail::MakeScan<Reducer>("kv::exclusive_scan", src.self(), axis, true);
}

}  // namespace kv
}  // namespace mshadow
