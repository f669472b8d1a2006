#include "mshadow_kv/blas.h"
#include "test/array.h"

namespace test::dot_test {
namespace {

Array<2> Transposed(const Array<2>& a) {
  return ArrayOf(Shape2(a.shape[1], a.shape[0]), [&](auto at) { return a[{at[1], at[0]}]; });
}

// `alpha * a * b + beta * c`.
Array<2> PlainProduct(float alpha, const Array<2>& a, const Array<2>& b, float beta,
                      const Array<2>& c) {
  return ArrayOf(c.shape, [&](auto at) {
    float sum = 0;
    for (index_t i = 0; i < a.shape[1]; ++i) sum += a[{at[0], i}] * b[{i, at[1]}];
    return alpha * sum + beta * c[at];
  });
}

// Rows, columns, and the length of each sum.
const std::initializer_list<Shape<3>> kSizes = {
    Shape3(2, 3, 4), Shape3(67, 35, 70), Shape3(1, 9, 5), Shape3(9, 1, 5), Shape3(3, 4, 1),
    Shape3(1, 1, 6), Shape3(3, 2, 0),    Shape3(0, 2, 3), Shape3(2, 0, 3)};

template <typename T>
class DotOf : public ArrayTest {
 protected:
  static std::vector<T> Items(const Array<2>& a) {
    return Tabulate<T>(a.shape.Size(), [&](int64_t i) { return a.items[i]; });
  }
  Tensor<xpu, 2, T> Matrix(const Array<2>& a) { return Make(a.shape, Items(a), layout_); }
};
using Types = testing::Types<float, double, half_t, int>;
TYPED_TEST_SUITE(DotOf, Types);

TYPED_TEST(DotOf, AgreesWithALoopForEveryTransposition) {
  this->InEachLayout(kSizes, [&](Shape<3> size) {
    const auto a = this->Some(Shape2(size[0], size[2]), -2, 2),
               b = this->Some(Shape2(size[2], size[1]), -2, 2),
               c = this->Some(Shape2(size[0], size[1]));
    const auto ta = this->Matrix(a), tb = this->Matrix(b), at = this->Matrix(Transposed(a)),
               bt = this->Matrix(Transposed(b));
    auto out = this->template Empty<TypeParam>(c.shape, this->layout_);
    EXPECT_EQ(this->Read(out = dot(ta, tb)), this->Items(PlainProduct(1, a, b, 0, c)));
    EXPECT_EQ(this->Read(out = dot(at.T(), bt.T()) * 2), this->Items(PlainProduct(2, a, b, 0, c)));
    EXPECT_EQ(this->Read(this->Matrix(c) += 3 * dot(at.T(), tb)),
              this->Items(PlainProduct(3, a, b, 1, c)));
    EXPECT_EQ(this->Read(this->Matrix(c) -= dot(ta, bt.T())),
              this->Items(PlainProduct(-1, a, b, 1, c)));
  });
}

using Dot = ArrayTest;

TEST_F(Dot, VectorsAreRows) {
  const auto u = Make<float>({1, 2}), v = Make<float>({3, 4});
  auto c = Filled(Shape2(2, 2), 1.F, Layout::kPadded);
  EXPECT_THAT(Read(c = dot(u.T(), v)), ElementsAre(3, 4, 6, 8));
  EXPECT_THAT(Evaluate(dot(u, c)), ElementsAre(15, 20));
  EXPECT_THAT(Evaluate(dot(u, c.T()) * scalar(2.F)), ElementsAre(22, 44));
  const auto sum = Empty<float>(Shape1(1));
  VectorDot(sum, u, v);
  EXPECT_THAT(Read(sum), ElementsAre(11));
  VectorDot(sum, u.Slice(0, 0), v.Slice(0, 0));
  EXPECT_THAT(Read(sum), ElementsAre(0));
  EXPECT_ERROR(VectorDot(sum, u, sum), "(1,), not (2,)");
}

TEST_F(Dot, TheDestinationMayBeAnOperand) {
  auto a = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  EXPECT_THAT(Read(a += dot(a, a.T())), ElementsAre(6, 13, 14, 29));
  EXPECT_ERROR(dot(a, a.Slice(0, 1)), "cannot multiply shapes (2,2) and (1,2)");
  EXPECT_ERROR(a = dot(a.Slice(0, 1), a), "(2,2), not (1,2)");
}

TEST_F(Dot, HalfAccumulatesInFloat) {
  const auto ones = Filled(Shape2(2, 8192), half_t(1));
  EXPECT_THAT(Evaluate(dot(ones, ones.T())), Each(8192));
  const auto sum = Empty<half_t>(Shape1(1));
  VectorDot(sum, ones[0], ones[1]);
  EXPECT_THAT(Read(sum), Each(8192));
}

TEST_F(Dot, Batches) {
  InEachLayout(kSizes, [&](Shape<3> size) {
    const auto a = Some(Shape3(3, size[2], size[0])), b = Some(Shape3(3, size[2], size[1])),
               c = Some(Shape3(3, size[0], size[1]));
    Array<3> product{c.shape};
    ForEachIndex(Shape4(3, size[0], size[1], size[2]), [&](auto at) {
      product[{at[0], at[1], at[2]}] += a[{at[0], at[3], at[1]}] * b[{at[0], at[3], at[2]}];
    });
    EXPECT_TRUE(Gives(batch_dot<true, false>(Upload(a), Upload(b)), product));
    const auto dst = Upload(c);
    BatchGEMM<true, false>(dst, Upload(a), Upload(b), 2, -3, Tensor<xpu, 1, float*>());
    EXPECT_TRUE(Holds(dst, ArrayOf(c.shape, [&](auto at) { return 2 * product[at] - 3 * c[at]; })));
    EXPECT_ERROR((batch_dot<true, false>(Upload(a), Upload(b).Slice(0, 2))),
                 "differ in their batch");
  });
}

TEST_F(Dot, TheEngineIsColumnMajor) {
  using Engine = BLASEngine<xpu, float>;
  Engine::SetStream(stream());
  // The columns are 1 2, 3 4 and 5 6.
  const float* a = Make<float>({1, 2, 3, 4, 5, 6}).dptr_;
  const float* x = Make<float>({1, 0, 10, 0, 100}).dptr_;
  const auto out = Filled(Shape1(4), 1.F);
  Engine::gemm(stream(), false, true, 2, 2, 3, 1, a, 2, a, 2, 1, out.dptr_, 2);
  EXPECT_THAT(Read(out), ElementsAre(36, 45, 45, 57));
  Engine::gemv(stream(), false, 2, 3, 1, a, 2, x, 2, 0, out.dptr_, 3);
  EXPECT_THAT(Read(out), ElementsAre(531, 45, 45, 642));
  Engine::gemv(stream(), true, 2, 3, 2, a, 2, x, 2, 0, out.dptr_, 1);
  EXPECT_THAT(Read(out), ElementsAre(42, 86, 130, 642));
  Engine::batched_gemm(stream(), false, false, 2, 1, 1, 1, a, 2, a, 1, 0, out.dptr_, 2, 2, nullptr);
  EXPECT_THAT(Read(out), ElementsAre(1, 2, 6, 8));
  Engine::ger(stream(), 2, 2, 1, a, 1, x, 2, out.dptr_, 2);
  EXPECT_THAT(Read(out), ElementsAre(2, 4, 16, 28));
  Engine::dot(stream(), 3, a, 1, x, 2, out.dptr_);
  EXPECT_EQ(Read(out)[0], 321);
  EXPECT_ERROR(Engine::dot(stream(), 3, a, 0, x, 2, out.dptr_), "too small");
}

TEST_F(Dot, CanBeCaptured) {
  auto a = Filled(Shape2(2, 2), 1.F), c = Filled(Shape2(2, 2), 0.F);
  c += dot(a, a);
  const Recording recording(stream(), [&] { c += dot(a, a); });
  a = 2;
  recording.Replay();
  EXPECT_THAT(Read(c), Each(10));
}

#ifdef __CUDACC__
TEST_F(Dot, NewStreamHasHandlesAndProperties) {
  Stream<gpu>* made = NewStream<gpu>(true, false, 0);
  cudaStream_t attached = nullptr;
  cublasGetStream(Stream<gpu>::GetBlasHandle(made), &attached);
  EXPECT_EQ(attached, Stream<gpu>::GetStream(made));
  EXPECT_EQ(made->prop.warpSize, 32);
  EXPECT_ERROR(Stream<gpu>::GetDnnHandle(made), "no cuDNN handle");
  made->DestroyBlasHandle();
  EXPECT_ERROR(Stream<gpu>::GetBlasHandle(made), "no cuBLAS handle");
  EXPECT_EQ(Stream<gpu>::GetBlasHandle(nullptr), nullptr);
  DeleteStream(made);
}
#endif

}  // namespace
}  // namespace test::dot_test
