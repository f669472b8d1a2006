// Expressions that a client defines, by the protocol of mshadow.
#pragma once

#include "test/support.h"

namespace mshadow::expr {

// A client's node, written the short way: each row reversed.
template <typename Src, typename DType, int dim>
struct ReverseExp : MakeTensorExp<ReverseExp<Src, DType, dim>, Src, dim, DType> {
  const Src& src;
  explicit ReverseExp(const Src& e) : src(e) { this->shape_ = ShapeCheck<dim, Src>::Check(e); }
};

template <typename Src, typename DType, int kind>
ReverseExp<Src, DType, ExpInfo<Src>::kDim> reverse(const Exp<Src, DType, kind>& e) {
  return ReverseExp<Src, DType, ExpInfo<Src>::kDim>(e.self());
}

template <typename Src, typename DType, int dim>
class Plan<ReverseExp<Src, DType, dim>, DType> {
 public:
  explicit Plan(const ReverseExp<Src, DType, dim>& e)
      : src_(MakePlan(e.src)), cols_(e.shape_[dim - 1]) {}
  MSHADOW_XINLINE DType Eval(index_t y, index_t x) const { return src_.Eval(y, cols_ - 1 - x); }

 private:
  Plan<Src, DType> src_;
  index_t cols_;
};

// A client's node, written the long way and assignable: a matrix's diagonal.
struct DiagonalExp : TRValue<DiagonalExp, test::xpu, 1, float> {
  const Tensor<test::xpu, 2>& matrix;
  explicit DiagonalExp(const Tensor<test::xpu, 2>& m) : matrix(m) {}
};

template <>
class Plan<DiagonalExp, float> {
 public:
  explicit Plan(const Plan<Tensor<test::xpu, 2>, float>& matrix) : matrix_(matrix) {}
  MSHADOW_XINLINE float Eval(index_t /*y*/, index_t x) const { return matrix_.Eval(x, x); }
  MSHADOW_XINLINE float& REval(index_t /*y*/, index_t x) { return matrix_.REval(x, x); }

 private:
  Plan<Tensor<test::xpu, 2>, float> matrix_;
};

inline Plan<DiagonalExp, float> MakePlan(const DiagonalExp& e) {
  return Plan<DiagonalExp, float>(MakePlan(e.matrix));
}

template <>
struct ExpInfo<DiagonalExp> {
  static constexpr int kDim = 1;
  static constexpr int kDevMask = test::xpu::kDevMask;
};

template <>
struct ShapeCheck<1, DiagonalExp> {
  static Shape<1> Check(const DiagonalExp& e) { return Shape1(e.matrix.size(0)); }
};

template <>
struct StreamInfo<test::xpu, DiagonalExp> {
  static Stream<test::xpu>* Get(const DiagonalExp& e) { return e.matrix.stream_; }
};

// A client's complex expression, which runs its own code.
struct SevensExp : Exp<SevensExp, float, type::kComplex> {};

template <typename Saver, typename Dst>
struct ExpComplexEngine<Saver, Dst, SevensExp, float> {
  static void Eval(Dst* dst, const SevensExp& /*e*/) { MapExp<Saver>(dst, scalar(7.F)); }
};

}  // namespace mshadow::expr
