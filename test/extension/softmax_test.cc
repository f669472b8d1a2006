#include <cmath>

#include "test/array.h"

namespace test::softmax_test {
namespace {

template <typename T>
class SoftmaxOf : public ArrayTest {
 protected:
  template <int dim>
  void Check(std::initializer_list<Shape<dim>> shapes) {
    InEachLayout(shapes, [&](Shape<dim> shape) {
      constexpr int kAxis = dim == 1 ? 0 : 1;
      // The scores are far from 0, where an exponential that ignores the maximum overflows.
      const Array<dim, T> scores{shape, Integers<T>(shape.Size(), 120, 126)};
      Array<dim, double> totals{With(shape, kAxis, 1)};
      const auto power = [&](Shape<dim> at) { return std::exp(static_cast<double>(scores[at])); };
      ForEachIndex(shape, [&](auto at) { totals[With(at, kAxis, 0)] += power(at); });
      const auto src = Upload(scores), dst = layout_ == Layout::kPadded ? src : Empty<T>(shape);
      Softmax(dst, src);
      const Array<dim, T> got{shape, Read(dst)};
      double worst = 0;
      ForEachIndex(shape, [&](auto at) {
        const double expected = power(at) / totals[With(at, kAxis, 0)];
        const double error =
            std::abs(static_cast<double>(got[at]) - expected) / (expected + kSmallest);
        if (!(error <= worst) && !std::isnan(worst)) worst = error;
      });
      EXPECT_LE(worst, kTolerance);
    });
  }

  static constexpr double kTolerance = sizeof(T) == 2 ? 1e-3 : sizeof(T) == 4 ? 2e-5 : 1e-12;
  static constexpr double kSmallest = sizeof(T) == 2 ? 0x1p-14 : 0;
};
using RealTypes = testing::Types<float, double, half_t>;
TYPED_TEST_SUITE(SoftmaxOf, RealTypes);

TYPED_TEST(SoftmaxOf, RowsOfEveryLength) {
  this->Check({Shape2(0, 3), Shape2(3, 0), Shape2(5, 1), Shape2(66000, 3), Shape2(301, 16),
               Shape2(70, 10), Shape2(33, 64), Shape2(7, 1000), Shape2(3, 2049), Shape2(2, 8192),
               Shape2(2, 16384), Shape2(2, 16392), Shape2(70, 12), Shape2(33, 100),
               Shape2(2, 4100)});
  this->Check({Shape1(7)});
}

TYPED_TEST(SoftmaxOf, TheMiddleOfThreeAxes) {
  this->Check({Shape3(2, 5, 7), Shape3(3, 2000, 8), Shape3(2, 0, 4), Shape3(4, 3, 1)});
}

using SoftmaxTest = ArrayTest;

TEST_F(SoftmaxTest, MaskedScoresGetNothingAndNanSpreads) {
  const std::vector<float> scores = {-INFINITY, -INFINITY, 3, 3, 1, NAN, 1, 1};
  const auto rows = Make(Shape2(2, 4), scores);
  const auto columns = Make(Shape3(2, 4, 1), scores);
  Softmax(rows, rows);
  Softmax(columns, columns);
  const auto nan = testing::IsNan();
  EXPECT_THAT(Read(rows), ElementsAre(0, 0, 0.5, 0.5, nan, nan, nan, nan));
  EXPECT_THAT(Read(columns), ElementsAre(0, 0, 0.5, 0.5, nan, nan, nan, nan));
  EXPECT_ERROR(Softmax(rows.Slice(0, 1), rows), "(1,4), not (2,4)");
}

TEST_F(SoftmaxTest, GradientsSubtractTheLabels) {
  InEachLayout({Shape3(5, 3, 1), Shape3(3, 9, 8), Shape3(0, 5, 1)}, [&](Shape<3> shape) {
    const auto p = Some(shape);
    const auto labels = Some(Shape2(shape[0], shape[2]), -1, shape[1]);
    const auto expected = [&](float alpha, float ignored) {
      return ArrayOf(shape, [&](auto at) {
        const float label = labels[{at[0], at[2]}];
        return label == ignored ? 0 : p[at] - (label == at[1] ? 1 - alpha : alpha / (shape[1] - 1));
      });
    };
    const auto check = [&](const auto& probabilities, const auto& given) {
      const auto dst = Empty<float>(probabilities.shape_);
      SoftmaxGrad(dst, probabilities, given);
      EXPECT_EQ(Read(dst), expected(0, NAN).items);
      SoftmaxGrad(dst, probabilities, given, 1);
      EXPECT_EQ(Read(dst), expected(0, 1).items);
      SmoothSoftmaxGrad(dst, probabilities, given, 0.5F);
      EXPECT_EQ(Read(dst), expected(0.5F, NAN).items);
      SmoothSoftmaxGrad(probabilities, probabilities, given, -1, 0.5F);
      EXPECT_EQ(Read(probabilities), expected(0.5F, -1).items);
    };
    check(Upload(p), Upload(labels));
    if (shape[2] == 1)
      check(Make(Shape2(shape[0], shape[1]), p.items, layout_), Make(labels.items));
  });
  const auto p = Empty<float>(Shape2(2, 3));
  EXPECT_ERROR(SoftmaxGrad(p, p, Make<float>({0})), "labels (1,) do not both fit shape (2,3)");
}

TEST(Exponential, IsWithinTwoUnitsOfTheLastPlace) {
  for (int i = -110000; i < 88700; ++i) {
    const float x = i * 1e-3F;
    const double exact = std::exp(double{x});
    ASSERT_NEAR(kv::Exponential(x), exact, exact * 0x1p-22 + 0x1p-149) << x;
  }
  EXPECT_EQ(kv::Exponential(89.F), INFINITY);
  EXPECT_EQ(kv::Exponential(INFINITY), INFINITY);
  EXPECT_EQ(kv::Exponential(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(kv::Exponential(NAN)));
}

}  // namespace
}  // namespace test::softmax_test
