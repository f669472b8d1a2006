#include "test/embedding/reference.h"

namespace test::bags_test {
namespace {

template <typename T>
using BagsOf = DeviceTest;
using Types = testing::Types<float, half_t>;
TYPED_TEST_SUITE(BagsOf, Types);

TYPED_TEST(BagsOf, ForwardAndBackwardAgreeWithALoop) {
  using T = TypeParam;
  constexpr index_t kRows = 60;
  for (int trial = 0; trial < 32; ++trial) {
    const bool fixed = (trial & 1) != 0, mean = (trial & 2) != 0, weighted = (trial & 4) != 0,
               padded = (trial & 8) != 0;
    const index_t dim = trial < 16 ? 4 * this->Uniform(1, 40) : this->Uniform(1, 70);
    const index_t count = this->Uniform(0, 40), length = this->Uniform(1, 70);
    std::vector<int64_t> offsets = {fixed ? 0 : this->Uniform(0, 3)};
    for (index_t b = 0; b < count; ++b) {
      offsets.push_back(offsets.back() +
                        (fixed ? length : this->Uniform(0, 1500) >> this->Uniform(0, 14)));
    }
    const index_t n = offsets.back() + (fixed ? 0 : this->Uniform(0, 3));
    const auto ids = this->template Integers<int32_t>(n, -1, kRows - 1);
    const auto weights = weighted ? this->template Reals<float>(n) : std::vector<float>(n, 1);
    const auto table = this->template Reals<T>(kRows * dim),
               grad = this->template Reals<T>(count * dim);
    const int32_t padding = trial < 16 ? 7 : -1;

    std::vector<double> pooled(count * dim), table_grad(kRows * dim), weight_grad(n);
    for (index_t b = 0; b < count; ++b) {
      const auto counts = [&](int32_t id) { return !padded || id != padding; };
      const double divisor =
          mean ? std::count_if(ids.begin() + offsets[b], ids.begin() + offsets[b + 1], counts) : 1;
      for (int64_t i = offsets[b]; i < offsets[b + 1]; ++i) {
        for (index_t x = 0; x < dim && ids[i] >= 0 && counts(ids[i]); ++x) {
          const double row = table[ids[i] * dim + x], upstream = grad[b * dim + x];
          pooled[b * dim + x] += weights[i] * row / divisor;
          table_grad[ids[i] * dim + x] += weights[i] * upstream / divisor;
          weight_grad[i] += row * upstream / divisor;
        }
      }
    }

    auto bags =
        fixed ? kv::Bags(this->Make(ids), length) : kv::Bags(this->Make(ids), this->Make(offsets));
    bags.pooling = mean ? kv::Pooling::kMean : kv::Pooling::kSum;
    if (weighted) bags.weights = this->Make(weights);
    if (padded) bags.padding = padding;
    const Layout layout = kLayouts[trial % 3];
    const auto rows = this->Make(Shape2(kRows, dim), table, layout),
               dst = this->Filled(rows.shape_, T(0), layout);
    const auto upstream = this->Make(Shape2(count, dim), grad, layout),
               out = this->template Empty<T>(upstream.shape_, layout);
    const auto dots = this->template Empty<float>(Shape1(n));
    kv::PoolBags(out, rows, bags);
    kv::AddTakeGrad(dst, bags.ids, bags.Grad(upstream));
    kv::BagWeightGrad(dots, rows, bags, upstream);
    SCOPED_TRACE(trial);
    ExpectNear(this->Read(out), pooled, sizeof(T) == 2 ? 1e-3 : 1e-4);
    ExpectNear(this->Read(dst), table_grad, sizeof(T) == 2 ? 1e-3 : 1e-4);
    ExpectNear(this->Read(dots), weight_grad, 1e-4);
  }
}

class BagsTest : public DeviceTest {
 protected:
  Tensor<xpu, 2> Table() { return Make<float>(Shape2(3, 1), {10, 20, 40}); }
};

TEST_F(BagsTest, ShortBagsAreSummedLeftToRight) {
  constexpr index_t kRows = 50;
  for (const index_t dim : {1, 7, 16, 127, 132}) {
    const auto table = Reals<float>(kRows * dim);
    const auto rows = Make(Shape2(kRows, dim), table);
    for (const index_t length : {1, 7, 8, 9, 16, 19, 25, 31, 32}) {
      const index_t count = Uniform(1, 300);
      const auto ids = Integers<int32_t>(count * length, -1, kRows - 1);
      std::vector<float> expected(count * dim);
      for (index_t i = 0; i < count * length; ++i) {
        for (index_t x = 0; x < dim && ids[i] >= 0; ++x)
          expected[i / length * dim + x] += table[ids[i] * dim + x];
      }
      const auto out = Empty<float>(Shape2(count, dim));
      kv::PoolBags(out, rows, kv::Bags(Make(ids), length));
      EXPECT_EQ(Bits(Read(out)), Bits(expected)) << "dim " << dim << ", length " << length;
    }
  }
}

TEST_F(BagsTest, EmptyBagsAreZero) {
  kv::Bags bags(Make<int32_t>({0, 2}), Make<int64_t>({0, 0, 2, 2}));
  bags.pooling = kv::Pooling::kMean;
  const auto out = Empty<float>(Shape2(3, 1));
  kv::PoolBags(out, Table(), bags);
  EXPECT_THAT(Read(out), ElementsAre(0, 25, 0));
  kv::PoolBags(out, Table(), kv::Bags(bags.ids.Slice(0, 0), Make<int64_t>({0, 0, 0, 0})));
  EXPECT_THAT(Read(out), Each(0));
}

TEST_F(BagsTest, AnOptimizerLeavesThePaddingRow) {
  kv::Bags bags(Make<int32_t>({0, 1, 1, 1}), 2);
  bags.padding = 1;
  kv::Sgd sgd(1);
  sgd.weight_decay = 0.5;
  const auto table = Table();
  kv::Update(sgd, table, bags.ids, bags.Grad(Make<float>(Shape2(2, 1), {1, 2})));
  EXPECT_THAT(Read(table), ElementsAre(4, 20, 40));
}

TEST_F(BagsTest, TheGradientIsNeverExpanded) {
  constexpr index_t kIds = 32768, kDim = 256;
  const kv::Bags bags(Make(SkewedIds<int32_t>(kIds, 100)), 32);
  kv::AddTakeGrad(Filled(Shape2(100, kDim), 0.F), bags.ids,
                  bags.Grad(Filled(Shape2(kIds / 32, kDim), 1.F)));
  EXPECT_LT(stream()->ScratchBytes(), kIds * kDim * sizeof(float) / 8);
}

TEST_F(BagsTest, MistakesThrow) {
  const auto ids = Make<int32_t>({0, 1, 2});
  const auto out = Filled(Shape2(2, 1), 1.F);
  for (const auto& offsets : {std::vector<int64_t>{0, 3, 2}, {0, 1, 4}, {0, 1, INT64_MAX}}) {
    const kv::Bags bags(ids, Make(offsets));
    EXPECT_ERROR(kv::PoolBags(out, Table(), bags);
                 Wait(), "kv::PoolBags: offsets[2] decreases or lies outside [0, 3]");
    EXPECT_ERROR(kv::AddTakeGrad(Table(), ids, bags.Grad(out)); Wait(), "offsets[2]");
  }
  EXPECT_ERROR(kv::PoolBags(out, Table(), kv::Bags(Make<int32_t>({1, 3}), 1));
               Wait(), "id 3 is out of range");
  EXPECT_THAT(Read(out), ElementsAre(20, 0));
  EXPECT_ERROR(kv::Bags(ids, 2), "3 ids do not make bags of 2");
  kv::Bags bags(ids, 1);
  EXPECT_ERROR(kv::PoolBags(out, Table(), bags), "out has shape (2,1), not (3,1)");
  EXPECT_ERROR(kv::AddTakeGrad(Table(), ids, bags.Grad(out)),
               "gradient has shape (2,1), not (3,1)");
  bags.weights = Make<float>({1});
  EXPECT_ERROR(kv::PoolBags(Table(), Table(), bags), "weights has shape (1,)");
}

TEST_F(BagsTest, UniqueTakeGradSumsRawIds) {
  for (const index_t n : {0, 1, 900, 40000}) {
    auto ids = SkewedIds<int64_t>(n, 5000);
    for (int64_t& id : ids) id = static_cast<int64_t>(id * 0x9e3779b97f4a7c15ULL);
    const auto grad = Reals<float>(n * 5);
    std::vector<int64_t> distinct;
    std::vector<float> expected;
    for (const auto& [id, sum] : SumsById<float>(ids, grad, 5)) {
      distinct.push_back(id);
      expected.insert(expected.end(), sum.begin(), sum.end());
    }
    const auto unique = Empty<int64_t>(Shape1(n));
    const auto sums = Empty<float>(Shape2(n, 5));
    const int64_t count = kv::UniqueTakeGrad(Make(ids), Make(Shape2(n, 5), grad), unique, sums);
    EXPECT_EQ(Read(unique.Slice(0, count)), distinct);
    EXPECT_EQ(Bits(Read(sums.Slice(0, count))), Bits(expected));
  }
  kv::Bags bags(Make<int64_t>({-1, 1, 9, -1}), 2);
  bags.padding = 1;
  const auto sums = Empty<float>(Shape2(4, 1));
  EXPECT_EQ(kv::UniqueTakeGrad(bags.ids, bags.Grad(Make<float>(Shape2(2, 1), {1, 2})),
                               Empty<int64_t>(Shape1(4)), sums),
            3);
  EXPECT_THAT(Read(sums.Slice(0, 3)), ElementsAre(3, 0, 2));
}

}  // namespace
}  // namespace test::bags_test
