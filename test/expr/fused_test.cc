// Reductions inside expressions, and several results from one loop.
#include <valarray>

#include "test/array.h"
#include "test/expr/client_nodes.h"

namespace test::fused_test {
namespace {

using Row = std::valarray<double>;

template <typename T>
Row RowOf(const std::vector<T>& items, index_t y, index_t cols) {
  Row row(cols);
  for (index_t x = 0; x < cols; ++x) row[x] = items[y * cols + x];
  return row;
}

double Mean(const Row& row) { return row.sum() / static_cast<double>(row.size()); }

class Fused : public ArrayTest {
 protected:
  // Around each length at which the GPU's method changes, and a few at random.
  std::vector<Shape<2>> Shapes() {
    std::vector<Shape<2>> shapes = {Shape2(1500, 1),  Shape2(1031, 3),  Shape2(70, 4),
                                    Shape2(300, 5),   Shape2(131, 64),  Shape2(9, 1024),
                                    Shape2(2, 16384), Shape2(3, 16385), Shape2(5, 40000),
                                    Shape2(37, 100),  Shape2(2, 16388)};
    for (int i = 0; i < Rounds(12); ++i)
      shapes.push_back(Shape2(Uniform(1, 40), (1 + (Uniform(0, 2000) >> Uniform(0, 8))) << i % 4));
    return shapes;
  }

  // The sum of `array` over `axis`, which keeps an extent of 1.
  static Array<3> Sum(const Array<3>& array, int axis) {
    Array<3> sums{With(array.shape, axis, 1)};
    ForEachIndex(array.shape, [&](Shape<3> at) { sums[With(at, axis, 0)] += array[at]; });
    return sums;
  }
};

template <typename T>
using FusedOf = Fused;
using Types = testing::Types<float, double, half_t, bf16_t>;
TYPED_TEST_SUITE(FusedOf, Types);

TYPED_TEST(FusedOf, NestedReductionsAgreeWithLoopsAndRepeatTheirBits) {
  using T = TypeParam;
  const double tolerance =
      16 * std::ldexp(1, -std::min(detail::kDigits<T>, 44)) * (sizeof(T) > 2 ? 4 : 1);
  int turn = 0;
  for (const Shape<2> shape : this->Shapes()) {
    const Layout layout = kLayouts[turn++ % 3];
    SCOPED_TRACE(testing::Message() << shape << " in layout " << static_cast<int>(layout));
    const auto items = this->template Reals<T>(shape.Size());
    const auto gains = this->template Reals<T>(shape[1]);
    const auto x = this->Make(shape, items, layout), y = this->template Empty<T>(shape, layout);
    const auto gain = this->Make(gains), spread = this->template Empty<T>(Shape1(shape[0]));
    const auto centred = x - kv::row_mean(x);
    const auto run = [&] {
      kv::tie(y, spread) = kv::tuple(
          centred * kv::rsqrt(kv::row_mean(centred * centred) + 1) * repmat(gain, shape[0]),
          kv::row_max(centred) - kv::row_min(x));
      return std::pair(this->Read(y), this->Read(spread));
    };
    const auto [got, spreads] = run();
    for (index_t i = 0; i < shape[0]; ++i) {
      const Row row = RowOf(items, i, shape[1]), less = row - Mean(row);
      const Row expected = less / std::sqrt(Mean(less * less) + 1) * RowOf(gains, 0, shape[1]);
      const Row error = std::abs(RowOf(got, i, shape[1]) - expected) / (1. + std::abs(expected));
      ASSERT_TRUE(!std::isnan(error.sum()) && error.max() < tolerance) << "row " << i;
      ASSERT_NEAR(spreads[i], less.max() - row.min(), 2 * tolerance) << "row " << i;
    }
    EXPECT_EQ(Bits(run().first), Bits(got));
    this->FreeTensors();
  }
}

struct BitwiseOr {
  template <typename T>
  MSHADOW_XINLINE static void SetInitValue(T& state) {
    state = 0;
  }
  template <typename T>
  MSHADOW_XINLINE static void Reduce(T& state, T term) {
    state |= term;
  }
};

TEST_F(Fused, RowsOfAnyLengthAreExactInPlace) {
  auto shapes = Shapes();
  // The GPU takes several rows for a team of blocks, and then a launch for each pass.
  if (!RunBriefly()) shapes.insert(shapes.end(), {Shape2(7, 1 << 20), Shape2(2, (1 << 21) + 4)});
  for (const Shape<2> shape : shapes) {
    auto items = Integers<int>(shape.Size(), -99, 99);
    auto x = Make(shape, items, kLayouts[shape[0] % 3]);
    x += kv::row_reduce<BitwiseOr>(x == 99) - kv::row_sum(kv::row_max(x) - x > 50);
    for (int* row = items.data(); row < items.data() + items.size(); row += shape[1]) {
      const int peak = *std::max_element(row, row + shape[1]);
      const auto far =
          std::count_if(row, row + shape[1], [&](int item) { return peak - item > 50; });
      for (index_t i = 0; i < shape[1]; ++i) row[i] += (peak == 99 ? 1 : 0) - static_cast<int>(far);
    }
    ASSERT_EQ(Read(x), items) << shape;
    FreeTensors();
  }
}

TEST_F(Fused, OldSpellingsNestOverEveryAxis) {
  InEachLayout<3>(
      {Shape3(2, 3, 4), Shape3(8, 8, 8), Shape3(1, 70, 132), Shape3(3, 1, 20000)},
      [&](Shape<3> shape) {
        const auto array = Some(shape);
        const auto x = Upload(array);
        for (int axis = 0; axis < 3; ++axis) {
          const auto sums = Sum(array, axis);
          const auto kept = reduce_keepdim<red::sum, false>(x, axis);
          const auto doubled = ArrayOf(sums.shape, [&](Shape<3> at) { return 2 * sums[at]; });
          const auto less =
              ArrayOf(shape, [&](Shape<3> at) { return array[at] - sums[With(at, axis, 0)]; });
          EXPECT_TRUE(Gives(Upload(sums) + kept, doubled)) << axis;
          EXPECT_TRUE(Gives(x - broadcast_keepdim(kept, axis, shape[axis]), less)) << axis;
        }
      });
}

TEST_F(Fused, ABroadcastJoinsTheLoopOnlyIfItRepeatsEachRowsOwnResult) {
  const auto x = Make<float>(Shape2(2, 2), {1, 2, 10, 30});
  for (const int axis : {0, 1}) {
    const auto sums = reduce_with_axis<red::sum, false>(x, axis);
    const float first = axis == 0 ? 11 : 3, second = axis == 0 ? 32 : 40;
    EXPECT_THAT(Evaluate(broadcast<0>(sums, x.shape_)), ElementsAre(first, first, second, second));
    EXPECT_THAT(Evaluate(repmat(sums, 2)), ElementsAre(first, second, first, second));
    for (const int after : {-1, 0}) {
      EXPECT_THAT(
          Evaluate(broadcast_with_axis(sums, after, 2)),
          ElementsAre(first, after == 0 ? first : second, after == 0 ? second : first, second));
    }
  }
  EXPECT_THAT(Evaluate(x - broadcast<0>(sumall_except_dim<0>(x) * 0.5, x.shape_)),
              ElementsAre(-0.5, 0.5, -10, 10));
  EXPECT_THAT(Evaluate(sum_rows(x - kv::row_mean(x)) + 1), ElementsAre(-9.5, 11.5));
}

TEST_F(Fused, ARowsValueFitsOneElementARow) {
  const auto x = Make<float>(Shape3(2, 2, 3), Iota<float>(12), Layout::kPadded);
  auto each = Filled(Shape2(2, 2), 100.F, Layout::kPadded);
  each = each + kv::row_sum(x);
  EXPECT_THAT(Read(each), ElementsAre(103, 112, 121, 130));
  auto column = Empty<float>(Shape3(2, 2, 1));
  column = kv::row_sum(x) + kv::row_sum(Filled(Shape3(2, 2, 9), 1.F));
  EXPECT_THAT(Read(column), ElementsAre(12, 21, 30, 39));
  EXPECT_EQ((each = each + kv::row_sum(Empty<float>(Shape3(2, 2, 0))), Read(each)[3]), 130);

  EXPECT_ERROR(Empty<float>(Shape2(2, 3)) + kv::row_sum(x), "shapes (2,3) and (2,2) differ");
  EXPECT_ERROR(Empty<float>(Shape3(2, 2, 4)) + kv::row_sum(x), "(2,2,4) and (2,2,3) differ");
}

TEST_F(Fused, ANestedSumIsAsAccurateAsAWholeOne) {
  const index_t n = RunBriefly() ? 40000 : 40000000;
  const auto ones = broadcast_scalar(Make<float>({1}), Shape2(1, n));
  const auto mean = reduce_with_axis<red::sum, false>(ones, 1) / static_cast<float>(n);
  EXPECT_NEAR(Evaluate(mean)[0], 1, 2e-5);
  EXPECT_NEAR(Evaluate(reshape(mean, Shape1(1)))[0], 1, 2e-5);  // Which is computed first.
}

// A reducer that cannot merge partial results, as mshadow allowed.
struct SumOfSquares {
  MSHADOW_XINLINE static void SetInitValue(float& state) { state = 0; }
  MSHADOW_XINLINE static void Reduce(float& state, float term) { state += term * term; }
};

TEST_F(Fused, ClientsNodesAndReducersNestWithOurs) {
  const auto twos = Filled(Shape2(2, 20000), 2.F);
  EXPECT_THAT(Evaluate(reduce_with_axis<SumOfSquares, false>(twos, 1) + 1), Each(80001));
  const auto x = Make<float>(Shape2(2, 2), {1, 2, 10, 30});
  EXPECT_THAT(Evaluate(reverse(x * kv::row_sum(x) + kv::scan<red::sum>(x, 0))),
              ElementsAre(8, 4, 1232, 411));
  EXPECT_THAT(Evaluate(reverse(sum_rows(x))), ElementsAre(32, 11));
  const auto y = Empty<float>(x.shape_);
  kv::tie(y) = kv::tuple(reverse(x));
  EXPECT_THAT(Read(y), ElementsAre(2, 1, 30, 10));
}

TEST_F(Fused, TiedRightSidesReadTheOldValues) {
  InEachLayout<2>({Shape2(1, 1), Shape2(33, 33), Shape2(128, 128)}, [&](Shape<2> shape) {
    const auto old_a = Some(shape), old_b = Some(shape);
    const auto a = Upload(old_a), b = Upload(old_b);
    const auto count = Filled(shape, int64_t{5}, layout_);
    kv::tie(a, b, count) = kv::tuple(b, a, count + 1);
    EXPECT_TRUE(Holds(a, old_b) && Holds(b, old_a));
    EXPECT_THAT(Read(count), Each(6));
    kv::tie(a, b) -= kv::tuple(1, a.T());
    EXPECT_TRUE(Holds(a, ArrayOf(shape, [&](Shape<2> at) { return old_b[at] - 1; })));
    EXPECT_TRUE(Holds(
        b, ArrayOf(shape, [&](Shape<2> at) { return old_a[at] - old_b[Shape2(at[1], at[0])]; })));
  });
}

TEST_F(Fused, TiedTensorsMayLieInTheirSourceButNotInEachOther) {
  const auto x = Make<float>(Shape2(2, 2), {1, 2, 10, 30}), y = Empty<float>(Shape2(2, 2));
  const auto run = [&](Tensor<xpu, 2> wide, Tensor<xpu, 1> each) {
    kv::tie(wide, each) = kv::tuple(x, kv::row_sum(x));
  };
  run(y, x[1]);
  EXPECT_THAT(Read(y), ElementsAre(1, 2, 10, 30));
  EXPECT_THAT(Read(x), ElementsAre(1, 2, 3, 40));
  EXPECT_ERROR(run(y, y[1]), "tensors 0 and 1 overlap");
  EXPECT_ERROR(run(y, Empty<float>(Shape1(3))), "shapes (2,2) and (3,) differ");
  EXPECT_ERROR(run(y.Slice(0, 1), Empty<float>(Shape1(1))), "cannot assign shape (2,");

  const Tensor<xpu, 2> left(y.dptr_, Shape2(2, 1), 2, stream()),
      right(y.dptr_ + 1, Shape2(2, 1), 2, stream());
  kv::tie(left, right) -= kv::tuple(1, 2);
  EXPECT_THAT(Read(y), ElementsAre(0, 0, 9, 28));
  kv::tie(slice<1>(y, 0, 1), slice<1>(y, 1, 2)) = kv::tuple(right, left);
  EXPECT_THAT(Read(y), ElementsAre(0, 0, 28, 9));
}

TEST_F(Fused, ReplaysFromAGraph) {
  for (const index_t cols : {8, 40000}) {
    auto x = Filled(Shape2(3, cols), 1);
    const Recording step(stream(), [&] {
      x += kv::row_reduce<BitwiseOr>(x == 99) - kv::row_sum(kv::row_max(x) - x > 50);
    });
    x = 99;
    step.Replay();
    step.Replay();
    EXPECT_THAT(Read(x), Each(100));
  }
}

}  // namespace
}  // namespace test::fused_test
