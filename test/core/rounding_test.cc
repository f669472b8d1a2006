// What the library computes in float and stores in 16 bits goes to the nearest number.
#include "mshadow_kv/blas.h"
#include "mshadow_kv/random.h"
#include "test/table/reference.h"

namespace test::rounding_test {
namespace {

template <typename T>
using Rounding = DeviceTest;
using Narrow = testing::Types<half_t, bf16_t>;
TYPED_TEST_SUITE(Rounding, Narrow);

TYPED_TEST(Rounding, SumsOfEveryKindGoToTheNearest) {
  using T = TypeParam;
  constexpr index_t kCols = 500;
  const auto terms = this->template Reals<T>(2 * kCols);
  const auto pairs = this->Make(Shape2(2, kCols), terms);
  const auto expected = [&](float scale) {
    return Bits(Tabulate<T>(kCols, [&](int64_t x) {
      return Nearest<T>((static_cast<float>(terms[x]) + static_cast<float>(terms[kCols + x])) *
                        scale);
    }));
  };
  const auto zeros = this->template Make<int32_t>({0, 0});
  auto out = this->template Empty<T>(Shape2(1, kCols));
  const auto expect_sums = [&](const char* call) {
    EXPECT_EQ(Bits(this->Read(out)), expected(1)) << call;
    out = 0;
  };
  out[0] = sum_rows(pairs);
  expect_sums("sum_rows");
  AddTakeGrad(out, zeros, pairs);
  expect_sums("AddTakeGrad");
  AddTakeGrad(out, this->template Empty<float>(out.shape_), zeros, pairs);
  expect_sums("AddTakeGrad through float");
  out = take_grad(zeros, pairs, 1);
  expect_sums("take_grad");
  out = dot(this->Filled(Shape2(1, 2), T(1)), pairs);
  expect_sums("dot");
  out[0] = reduce_with_axis<red::sum, false>(pairs, 0) * 1;
  expect_sums("a nested sum");

  kv::HashTable<xpu, int32_t, T> table(Options(kCols), this->stream());
  for (const index_t i : {0, 1}) table.Accumulate(zeros.Slice(0, 1), pairs.Slice(i, i + 1));
  table.Find(zeros.Slice(0, 1), out);
  expect_sums("Accumulate");
  kv::Bags<xpu, int32_t> bag(this->template Make<int32_t>({0, 1}), 2);
  bag.pooling = kv::Pooling::kMean;
  kv::PoolBags(out, pairs, bag);
  EXPECT_EQ(Bits(this->Read(out)), expected(0.5F));
}

TYPED_TEST(Rounding, NewRowsSoftmaxAndRandomNumbersDoNotDrift) {
  using T = TypeParam;
  kv::TableOptions options = Options(3);
  options.initializer = kv::Initializer::Constant(0.9999F);
  kv::HashTable<xpu, int32_t, T> table(options, this->stream());
  const auto row = this->template Empty<T>(Shape2(1, 3));
  table.FindOrInsert(this->template Make<int32_t>({7}), row);
  EXPECT_THAT(this->Read(row), Each(T(1)));
  Softmax(row, row);
  EXPECT_THAT(this->Read(row), Each(Nearest<T>(1 / 3.F)));

  auto drawn = this->template Empty<T>(Shape1(20000));
  Random<xpu, T>(1).SampleGaussian(&drawn, 1.5F, 0.02F);
  const auto items = this->Read(drawn);
  EXPECT_NEAR(std::accumulate(items.begin(), items.end(), 0.0,
                              [](double sum, T item) { return sum + static_cast<float>(item); }) /
                  20000,
              1.5, 0.001);
  Random<xpu, T>(1).SampleUniform(&drawn);
  EXPECT_THAT(this->Read(drawn), Each(testing::Lt(xpu::kDevCPU ? 1 : 1.001F)));
}

}  // namespace
}  // namespace test::rounding_test
