#include <cmath>

#include "test/array.h"

namespace test::reduce_test {
namespace {

using Reduce = ArrayTest;

TEST_F(Reduce, SumsOverEachAxisAgreeWithALoop) {
  for (const Shape<3> shape : {Shape3(2, 3, 4), Shape3(3, 0, 2), Shape3(70, 1, 33),
                               Shape3(2, 1100, 5), Shape3(1, 3, 70000), Shape3(70000, 3, 1),
                               Shape3(3, 900, 64), Shape3(2, 5, 9000), Shape3(0, 2, 4)}) {
    const auto items = Integers<int>(shape.Size(), -9, 9);
    const auto src = Make(shape, items, kLayouts[shape[2] % 4 == 0 ? shape[0] % 2 : 2]);
    std::vector<int> over[3], except[3];
    for (int axis = 0; axis < 3; ++axis) {
      over[axis].resize(shape[(axis + 1) % 3] * shape[(axis + 2) % 3]);
      except[axis].resize(shape[axis]);
    }
    for (index_t n = 0; n < shape.Size(); ++n) {
      const index_t i = n / shape[2] / shape[1], j = n / shape[2] % shape[1], k = n % shape[2];
      for (int* sum : {&over[0][j * shape[2] + k], &over[1][i * shape[2] + k],
                       &over[2][i * shape[1] + j], &except[0][i], &except[1][j], &except[2][k]}) {
        *sum += items[n];
      }
    }
    for (int axis = 0; axis < 3; ++axis) {
      EXPECT_EQ(Evaluate(reduce_with_axis<red::sum, false>(src, axis)), over[axis]) << shape;
      EXPECT_EQ(Evaluate(reduce_keepdim<red::sum, false>(src, axis) + 0), over[axis]) << shape;
    }
    EXPECT_EQ(Evaluate(sumall_except_dim<0>(src)), except[0]) << shape;
    EXPECT_EQ(Evaluate(sumall_except_dim<1>(src)), except[1]) << shape;
    EXPECT_EQ(Evaluate(sumall_except_dim<2>(src)), except[2]) << shape;
  }
}

TEST_F(Reduce, HalvesSumAlikeInPacketsOfEachSize) {
  for (const Shape<2> shape : {Shape2(300, 4), Shape2(70, 100), Shape2(70, 127), Shape2(70, 128),
                               Shape2(3, 9004), Shape2(9000, 12)}) {
    const auto items = Integers<half_t>(shape.Size(), -1, 1);
    std::vector<float> sums[] = {std::vector<float>(shape[1]), std::vector<float>(shape[0])};
    for (index_t n = 0; n < shape.Size(); ++n)
      sums[0][n % shape[1]] += items[n], sums[1][n / shape[1]] += items[n];
    for (const Layout layout : kLayouts) {
      for (const int axis : {0, 1}) {
        EXPECT_THAT(Evaluate(reduce_with_axis<red::sum, false>(Make(shape, items, layout), axis)),
                    testing::ElementsAreArray(sums[axis]))
            << shape;
      }
    }
  }
}

TEST_F(Reduce, SumsFuseScaleAndAccumulate) {
  const auto ones = Filled(Shape2(70000, 3), 1.F);
  auto out = Filled(Shape1(3), 1.F);
  out += 2 * sum_rows(ones) * 0.25;
  EXPECT_THAT(Read(out), Each(35001));
  out = reduce_with_axis<red::sum, false>(ones.T(), 1);
  EXPECT_THAT(Read(out), Each(70000));
  EXPECT_THAT(Evaluate(sum_rows(Filled(Shape2(4096, 2), half_t(1)))), Each(4096));
  EXPECT_ERROR(out = sumall_except_dim<0>(ones), "cannot assign shape (70000,) to (3,)");
  EXPECT_ERROR((reduce_with_axis<red::sum, false>(ones, 2)), "has no axis 2");
}

TEST_F(Reduce, ExtremesStartFromTheRightIdentity) {
  EXPECT_THAT(
      Evaluate(reduce_except_dim<0, red::maximum>(Make<half_t>(Shape2(1, 2), {-3.F, -2.F}))),
      ElementsAre(-2));
  EXPECT_THAT(Evaluate(reduce_except_dim<0, red::minimum>(Make<int>(Shape2(1, 2), {5, 7}))),
              ElementsAre(5));
  const auto rows = Make<float>(Shape2(2, 4), {1, 7, 7, 2, 1, 9, NAN, NAN});
  EXPECT_THAT(Evaluate(reduce_with_axis<red::maximum, true>(rows, 1)), ElementsAre(1, 2));
}

TEST_F(Reduce, PositionsAreThoseOfTheFirstExtreme) {
  InEachLayout({Shape2(5, 3), Shape2(9, 20000), Shape2(5000, 12)}, [&](Shape<2> shape) {
    const auto a = Some(shape, -500, 500);
    for (const int axis : {0, 1}) {
      Array<2> first{With(shape, axis, 1)};
      ForEachIndex(shape, [&](auto at) {
        float& best = first[With(at, axis, 0)];
        if (a[at] < a[With(at, axis, best)]) best = at[axis];
      });
      EXPECT_TRUE(Gives(reduce_keepdim<red::minimum, true>(Upload(a), axis), first));
    }
  });
}

TEST_F(Reduce, ManyColumnsAndOverlap) {
  EXPECT_THAT(Evaluate(sum_rows(Filled(Shape2(2, 1 << 21), 1.F))), Each(2));
  EXPECT_THAT(Evaluate(sum_rows(Empty<float>(Shape2(0, 2)))), ElementsAre(0, 0));
  const auto a = Filled(Shape2(600, 600), 1.F);
  a[0] = sumall_except_dim<0>(a);
  EXPECT_THAT(Read(a[0]), Each(600));
}

TEST_F(Reduce, BitsRepeat) {
  const auto a = Make(Shape2(3000, 100), Reals<float>(300000));
  for (const int axis : {0, 1}) {
    const auto sums = reduce_with_axis<red::sum, false>(a, axis);
    const auto first = Bits(Evaluate(sums));
    for (int run = 0; run < Rounds(20); ++run) EXPECT_EQ(Bits(Evaluate(sums)), first);
  }
}

TEST(Reducers, AResidualKeepsWhatASumRoundsAway) {
  volatile float sum = 0, residual = 0;
  red::sum::SetInitValue(sum, residual);
  red::sum::Reduce(sum, 0x1p24F, residual);
  for (int i = 0; i < 10; ++i) red::sum::Reduce(sum, 1, residual);
  EXPECT_EQ(sum, 0x1p24F + 10);
  red::sum::Merge(sum, residual, 1, -1);
  EXPECT_EQ(sum, 0x1p24F + 12);
}

}  // namespace
}  // namespace test::reduce_test
