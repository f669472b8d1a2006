#include "mshadow_kv/random.h"

#include "test/support.h"

namespace test::random_test {
namespace {

template <typename T>
std::pair<double, double> MeanAndDeviation(const std::vector<T>& items) {
  double sum = 0, squares = 0;
  for (const double item : items) sum += item, squares += item * item;
  const double mean = sum / items.size();
  return {mean, std::sqrt(squares / items.size() - mean * mean)};
}

auto AreNear(double mean, double deviation) {
  return testing::Pair(testing::DoubleNear(mean, 0.05), testing::DoubleNear(deviation, 0.05));
}

template <typename T>
using RandomOf = DeviceTest;
using Types = testing::Types<float, double, half_t>;
TYPED_TEST_SUITE(RandomOf, Types);

TYPED_TEST(RandomOf, FillsEveryLayoutAlikeAndSeedRestarts) {
  Random<xpu, TypeParam> random(7);
  std::vector<TypeParam> uniform, normal;
  for (const Layout layout : kLayouts) {
    auto out = this->template Empty<TypeParam>(Shape2(201, 101), layout);
    random.Seed(7);
    random.SampleUniform(&out, -1, 2.F);
    if (uniform.empty()) uniform = this->Read(out);
    EXPECT_EQ(this->Read(out), uniform);
    random.SampleGaussian(&out, 3, 0.5F);
    if (normal.empty()) normal = this->Read(out);
    EXPECT_EQ(this->Read(out), normal);
    random.SampleGaussian(&out, 4, 0);
    EXPECT_THAT(this->Read(out), Each(4));
    out = out.Slice(0, 0);
    random.SampleUniform(&out);
    EXPECT_ERROR(random.SampleUniform(&out, 2, 1), "is above high");
  }
  EXPECT_THAT(uniform, Each(AllOf(testing::Ge(-1), testing::Le(2))));
  EXPECT_THAT(MeanAndDeviation(uniform), AreNear(0.5, std::sqrt(0.75)));
  EXPECT_THAT(MeanAndDeviation(normal), AreNear(3, 0.5));
}

using RandomTest = DeviceTest;

TEST_F(RandomTest, ExpressionsAreIndependentValues) {
  const Shape<2> shape = Shape2(100, 300);
  auto random = std::make_unique<Random<xpu>>(1);
  EXPECT_THAT(MeanAndDeviation(Evaluate(random->uniform(shape) - random->uniform(shape))),
              AreNear(0, std::sqrt(1 / 6.)));
  const auto kept = random->gaussian(shape) * 2;
  const auto first = Evaluate(kept);
  EXPECT_THAT(MeanAndDeviation(first), AreNear(0, 2));
  EXPECT_NE(Evaluate(random->gaussian(shape) * 2), first);
  random.reset();
  EXPECT_EQ(Evaluate(kept), first);
}

TEST_F(RandomTest, DrawsAreOrderedAcrossStreams) {
  Random<xpu> random(3);
  auto expected = Empty<float>(Shape2(8, 1 << 16)), got = Empty<float>(expected.shape_);
  for (index_t i = 0; i < 8; ++i) {
    auto row = expected[i];
    random.SampleUniform(&row);
  }
  TestStream other;
  random.set_stream(other.get());
  random.Seed(3);
  for (index_t i = 0; i < 8; ++i) got[i] = random.uniform(got[i].shape_);
  EXPECT_EQ(Read(got), Read(expected));
}

TEST_F(RandomTest, BitsAreEven) {
  Random<xpu> random(0);
  const auto bits = Empty<unsigned>(Shape1(20001));
  random.GetRandInt(bits);
  EXPECT_THAT(MeanAndDeviation(Evaluate(tcast<double>(bits) * 0x1p-32)),
              AreNear(0.5, std::sqrt(1 / 12.)));
}

#ifndef __CUDACC__
TEST_F(RandomTest, SequencesAreThoseOfTheStandardLibrary) {
  Random<cpu> random(0);
  auto out = Empty<float>(Shape2(3, 3), Layout::kPadded);
  random.SampleUniform(&out);
  EXPECT_THAT(Read(out[0]),
              testing::Pointwise(testing::FloatNear(1e-6), {0.548814, 0.592845, 0.715189}));

  std::mt19937 engine = random.GetRndEngine();
  const auto next = [&](auto distribution) {
    return Tabulate<float>(9, [&](int64_t /*i*/) { return distribution(engine); });
  };
  random.SampleGaussian(&out, 0, 0.01F);
  EXPECT_EQ(Read(out), next(std::normal_distribution<float>(0, 0.01F)));
  random.SampleGamma(&out, 2, 3);
  EXPECT_EQ(Read(out), next(std::gamma_distribution<float>(2, 3)));
  random.SampleExponential(&out, 4);
  EXPECT_EQ(Read(out), next(std::exponential_distribution<float>(4)));
  random.SamplePoisson(&out, 5);
  EXPECT_EQ(Read(out), next(std::poisson_distribution<int>(5)));
  random.SampleNegativeBinomial(&out, 3, 0.25);
  EXPECT_EQ(Read(out), next(std::negative_binomial_distribution<int>(3, 0.25)));
  random.SampleGeneralizedNegativeBinomial(&out, 6, 0.5);
  std::gamma_distribution<double> mean(2, 3);
  EXPECT_EQ(Read(out),
            next([&](auto& bits) { return std::poisson_distribution<int>(mean(bits))(bits); }));
  EXPECT_EQ(random.GetRandInt(), engine());
  EXPECT_ERROR(random.SampleGamma(&out, 0, 1), "must be above 0");

  Random<cpu, int> dice(5);
  auto throws = Empty<int>(Shape1(100));
  dice.SampleUniform(&throws, 1, 2);
  EXPECT_THAT(Read(throws), AllOf(Each(testing::AnyOf(1, 2)), testing::Contains(2)));
  EXPECT_EQ(dice.GetSeed(), 5U);
}
#endif

}  // namespace
}  // namespace test::random_test
