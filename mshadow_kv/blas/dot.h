/// \file
/// Products of tensors.
#pragma once

#include "../expr/reduce.h"
#include "../expr/scaled.h"
#include "../expr/tensor.h"
#include "libraries.h"

namespace mshadow {
namespace detail {

/// A tensor's matrices, of `rows` rows each.
template <typename DType>
struct Stack {
  Matrix<DType> all;
  int64_t rows;
  bool transposed;

  Shape<2> shape() const { return transposed ? Shape2(all.cols, rows) : Shape2(rows, all.cols); }

  /// The stack as a factor, which is a copy if `out` would overwrite it.
  template <typename Device>
  Factor<DType> Beside(Call<Device>& call, const Matrix<DType>& out) const {
    all.footprint().Check(call);
    const auto safe = all.footprint().Overlaps(out.footprint())
                          ? Materialize(call, all, all.rows, all.cols)
                          : all;
    return {safe.data, Max(safe.stride, safe.cols), transposed, rows * safe.stride};
  }
};

template <typename Device, int dim, typename DType>
Stack<DType> StackOf(const Tensor<Device, dim, DType>& tensor, bool transposed = false) {
  return {PlanOf(tensor), dim == 1 ? 1 : static_cast<int64_t>(tensor.size(dim - 2)), transposed};
}

template <typename DType, int dim, int dev_mask>
Stack<DType> StackOf(const TransposeNode<Matrix<DType>, dim, dev_mask>& node) {
  return {node.source(), node.source().rows, true};
}

template <typename E>
inline constexpr bool kIsFactor = kIsMatrix<PlanType<E>> && kDimOf<E> <= 2;

template <typename DType, int dim, int dev_mask>
inline constexpr bool kIsFactor<TransposeNode<Matrix<DType>, dim, dev_mask>> = true;

template <typename DType, int dim, int dev_mask>
class DotNode
    : public Node<DotNode<DType, dim, dev_mask>, DType, dim, dev_mask, expr::type::kComplex>,
      public Scaled<DotNode<DType, dim, dev_mask>, DType, false> {
 public:
  DotNode(const char* name, const Stack<DType>& a, const Stack<DType>& b, index_t count = 1)
      : name_(name), a_(a), b_(b) {
    Require(a.shape()[1] == b.shape()[0], name, "cannot multiply shapes ", a.shape(), " and ",
            b.shape());
    this->shape_ = Shape3(count, a.shape()[0], b.shape()[1]).template Slice<3 - dim, 3>();
  }

  template <typename Saver, typename Dst>
  void AssignTo(Dst* dst) const {
    static_assert(kIsMatrix<PlanType<Dst>>, "a product can only be assigned to a tensor");
    static_assert(std::is_same_v<Saver, sv::saveto> || std::is_same_v<Saver, sv::plusto> ||
                      std::is_same_v<Saver, sv::minusto>,
                  "a product can only be assigned by =, += or -=");
    using Real = Accumulator<DType>;
    if constexpr (Assignable<DeviceOf<kDevMaskOf<Dst>>, kDimOf<Dst>, ElementOf<PlanType<Dst>>,
                             DotNode, DType>()) {
      const Real scale = this->scale_;
      Into(*dst, Saver::AlphaBLAS() < 0 ? -scale : scale, Saver::BetaBLAS());
    }
  }

  template <typename Device>
  void Into(const Tensor<Device, dim, DType>& dst, Accumulator<DType> alpha,
            Accumulator<DType> beta) const {
    Call<Device> call(name_, dst.stream_);
    RequireShape(call, "the destination", dst, this->shape_);
    const Matrix<DType> out = PlanOf(dst);
    const int64_t m = a_.shape()[0], k = a_.shape()[1], count = dim == 3 ? dst.size(0) : 1;
    Multiply(call,
             Product<DType>{m, out.cols, k, alpha, beta, a_.Beside(call, out), b_.Beside(call, out),
                            out.data, Max(out.stride, out.cols), m * out.stride, count});
  }

 private:
  const char* name_;
  Stack<DType> a_, b_;
};

template <bool transpose_a, bool transpose_b, typename Device, typename DType>
auto MakeBatchDot(const char* name, const Tensor<Device, 3, DType>& a,
                  const Tensor<Device, 3, DType>& b) {
  Require(a.size(0) == b.size(0), name, "shapes ", a.shape_, " and ", b.shape_,
          " differ in their batch");
  return DotNode<DType, 3, Device::kDevMask>(name, StackOf(a, transpose_a), StackOf(b, transpose_b),
                                             a.size(0));
}

}  // namespace detail

namespace expr {

/// The matrix product of two tensors, either of which may be a `.T()`. A vector is a row, so
/// `dot(v, m)` is a vector and `dot(u.T(), v)` an outer product. It must be the whole right side of
/// `=`, `+=` or `-=`, optionally times a number, and runs on the destination's stream without
/// waiting. The destination may be an operand. half and bfloat16 accumulate in float.
/// \throws Error if the shapes do not fit.
template <typename A, typename B, typename DType, typename BType, int ka, int kb>
auto dot(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {
  detail::CheckSameType<DType, BType>();
  static_assert(detail::kIsFactor<A> && detail::kIsFactor<B>,
                "dot needs vectors, matrices or their T(); implicit_dot takes any expressions");
  return detail::DotNode<DType, detail::kDimOf<A>, detail::kDevMaskOf<A> & detail::kDevMaskOf<B>>(
      "dot", detail::StackOf(a.self()), detail::StackOf(b.self()));
}

/// Item `i` is the dot() of `a[i]` and `b[i]`, each transposed if its flag is set.
template <bool transpose_a, bool transpose_b, typename Device, typename DType>
auto batch_dot(const Tensor<Device, 3, DType>& a, const Tensor<Device, 3, DType>& b) {
  return detail::MakeBatchDot<transpose_a, transpose_b>("batch_dot", a, b);
}

}  // namespace expr

/// `dst = alpha * batch_dot(a, b) + beta * dst`. The last argument, a workspace, is not used.
template <bool transpose_a, bool transpose_b, typename Device, typename DType>
void BatchGEMM(Tensor<Device, 3, DType> dst, const Tensor<Device, 3, DType>& a,
               const Tensor<Device, 3, DType>& b, detail::Given<DType> alpha,
               detail::Given<DType> beta, Tensor<Device, 1, DType*> /*workspace*/ = {}) {
  detail::MakeBatchDot<transpose_a, transpose_b>("BatchGEMM", a, b).Into(dst, alpha, beta);
}

/// `dst[0]` = the sum of `a * b`, on `dst`'s stream and without waiting.
/// \throws Error if `a` and `b` differ in length, or that of `dst` is not 1.
template <typename Device, typename DType>
void VectorDot(Tensor<Device, 1, DType> dst, const Tensor<Device, 1, DType>& a,
               const Tensor<Device, 1, DType>& b) {
  using Real = detail::Accumulator<DType>;
  detail::Call<Device> call("VectorDot", dst.stream_);
  detail::RequireShape(call, "dst", dst, Shape1(1));
  detail::RequireShape(call, "b", b, a.shape_);
  detail::FoldingOf<sv::saveto, detail::FoldValues<red::sum, Real>>(
      call, detail::PlanOf(dst), 1, expr::tcast<Real>(a) * expr::tcast<Real>(b))
      .Over(a.shape_, 0);
}

}  // namespace mshadow
