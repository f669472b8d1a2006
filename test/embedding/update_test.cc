#include <cmath>

#include "test/embedding/reference.h"

namespace test::update_test {

// A user's own rule.
struct Momentum : kv::Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 1;

  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    state[0] = 0.5F * state[0] + grad;
    return weight - rate * state[0];
  }
};

namespace {

// Each rule as its paper has it, in double, with the settings of Configured().
struct Element {
  double w = 0, a = 0, b = 0;
};
constexpr double kRate = 0.125, kDecay = 0.0625, kScale = 0.75;

void Step(const kv::Sgd& /*rule*/, Element& e, double g, double /*mean_square*/, int /*t*/) {
  e.w -= kRate * g;
}
void Step(const Momentum& /*rule*/, Element& e, double g, double /*mean_square*/, int /*t*/) {
  e.a = 0.5 * e.a + g;
  e.w -= kRate * e.a;
}
void Step(const kv::Adagrad& /*rule*/, Element& e, double g, double /*mean_square*/, int /*t*/) {
  e.a += g * g;
  e.w -= kRate * g / (std::sqrt(e.a) + 1e-8);
}
void Step(const kv::RowWiseAdagrad& /*rule*/, Element& e, double g, double mean_square, int /*t*/) {
  e.a += mean_square;
  e.w -= kRate * g / (std::sqrt(e.a) + 1e-8);
}
void Step(const kv::Adam& /*rule*/, Element& e, double g, double /*mean_square*/, int t) {
  e.a = 0.9 * e.a + 0.1 * g;
  e.b = 0.999 * e.b + 0.001 * g * g;
  e.w -= kRate * std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * e.a /
         (std::sqrt(e.b) + 1e-8);
}
void Step(const kv::Ftrl& /*rule*/, Element& e, double g, double /*mean_square*/, int /*t*/) {
  e.a += g - (std::sqrt(e.b + g * g) - std::sqrt(e.b)) / kRate * e.w;
  e.b += g * g;
  e.w = std::abs(e.a) <= 0.5
            ? 0
            : -(e.a - std::copysign(0.5, e.a)) / ((1 + std::sqrt(e.b)) / kRate + 2);
}

template <typename Rule>
Rule Configured(int step) {
  Rule rule(kRate);
  rule.weight_decay = kDecay;
  rule.grad_scale = kScale;
  rule.step = step;
  if constexpr (std::is_same_v<Rule, kv::Ftrl>) {
    rule.l1 = 0.5;
    rule.l2 = 2;
  }
  return rule;
}

template <typename Pair>
using UpdateOf = DeviceTest;
using Cases = testing::Types<std::pair<kv::Sgd, float>, std::pair<kv::Adagrad, float>,
                             std::pair<kv::Adagrad, double>, std::pair<kv::RowWiseAdagrad, float>,
                             std::pair<kv::Adam, float>, std::pair<kv::Adam, half_t>,
                             std::pair<kv::Ftrl, float>, std::pair<Momentum, float>>;
TYPED_TEST_SUITE(UpdateOf, Cases);

TYPED_TEST(UpdateOf, AgreesWithDoublePrecision) {
  using Rule = typename TypeParam::first_type;
  using T = typename TypeParam::second_type;
  constexpr index_t kRows = 200, kIds = 300;
  for (const index_t dim : {1, 8, 19, 100, 160}) {
    const Layout layout = kLayouts[this->Uniform(0, dim == 160 ? 1 : 2)];
    const auto start = this->template Reals<T>(kRows * dim);
    const auto weights = this->Make(Shape2(kRows, dim), start, layout);
    const auto state = this->Filled(Shape2(kRows, kv::StateDim<Rule>(dim)), 0.F, layout);
    auto model = Tabulate<Element>(kRows * dim, [&](int64_t i) { return Element{start[i]}; });
    for (int t = 1; t <= 4; ++t) {
      auto ids = this->template SkewedIds<int32_t>(kIds, kRows);
      ids[t] = -1;
      // Away from 0, where a step that is scaled by the gradient's size turns on its sign.
      const auto grad = Tabulate<float>(
          kIds * dim, [&](int64_t i) { return (i % dim % 2 * 2 - 1) * this->Uniform(4, 16) / 8.; });
      kv::Update(Configured<Rule>(t), weights, state, this->Make(ids),
                 this->Make(Shape2(kIds, dim), grad, layout));
      for (auto [id, g] : SumsById<double>(ids, grad, dim)) {
        for (index_t x = 0; x < dim; ++x) g[x] = kScale * g[x] + kDecay * model[id * dim + x].w;
        const double mean_square = std::inner_product(g.begin(), g.end(), g.begin(), 0.0) / dim;
        for (index_t x = 0; x < dim; ++x) Step(Rule(0), model[id * dim + x], g[x], mean_square, t);
      }
    }
    const double tolerance = sizeof(T) == 2 ? 4e-3 : 2e-5;
    ExpectNear(this->Read(weights),
               Tabulate<double>(kRows * dim, [&](int64_t i) { return model[i].w; }), tolerance);
    const index_t width = state.size(1);
    ExpectNear(this->Read(state),
               Tabulate<double>(kRows * width,
                                [&](int64_t i) {
                                  const Element& e = model[i / width * dim + i % width % dim];
                                  return i % width < dim ? e.a : e.b;
                                }),
               10 * tolerance);
  }
}

using UpdateTest = DeviceTest;

TEST_F(UpdateTest, AdamKeepsItsMomentsSideBySide) {
  for (const index_t dim : {8, 16}) {
    const auto state = Filled(Shape2(3, 2 * dim), 0.F);
    kv::Update(kv::Adam(0.1), Filled(Shape2(3, dim), 0.F), state, Make<int32_t>({0, 1, 2}),
               Filled(Shape2(3, dim), 1.F));
    EXPECT_EQ(Read(state),
              Tabulate<float>(6 * dim, [&](int64_t i) { return i / dim % 2 == 0 ? 0.1 : 0.001; }));
  }
}

TEST_F(UpdateTest, FtrlFollowsItsRateAndStaysFinite) {
  // The weight after a step with each rate, from 1.
  const auto run = [&](kv::Ftrl rule, float grad, const std::vector<float>& rates) {
    const auto weight = Filled(Shape2(1, 1), 1.F), state = Filled(Shape2(1, 2), 0.F);
    for (const float rate : rates) {
      rule.rate = rate;
      kv::Update(rule, weight, state, Make<int32_t>({0}), Filled(Shape2(1, 1), grad));
    }
    return Read(weight)[0];
  };
  kv::Ftrl cold(0), warm(0), without_beta(0);
  warm.warm_start = true;
  without_beta.beta = 0;
  EXPECT_NEAR(run(cold, 3, {2}), (3 - 2 * 3) / 4., 1e-6);
  EXPECT_NEAR(run(warm, 3, {2, 0.1}), 1 - 2 * 3 / 4. - 0.1 * 3 / (1 + std::sqrt(18)), 1e-6);
  EXPECT_EQ(run(without_beta, 1e-30, {1, 1}), 1);
}

TEST_F(UpdateTest, AReplayReadsItsNumbersFromTheDevice) {
  const auto ids = Make<int32_t>({0});
  const auto grad = Filled(Shape2(1, 1), 1.F), weight = Filled(Shape2(1, 1), 0.F),
             state = Filled(Shape2(1, 2), 0.F);
  auto rate = Make<float>({1});
  auto step = Make<int64_t>({0});
  kv::Adam adam(rate);
  adam.step = step;
  adam.grad_scale = Make<float>({-2});
  const Recording update(stream(), [&] {
    step += 1;
    kv::Update(adam, weight, state, ids, grad);
    rate /= 2;
  });
  for (int i = 0; i < 3; ++i) update.Replay();
  // With a constant gradient, each corrected step is as large as the rate.
  EXPECT_NEAR(Read(weight)[0], 1.75, 1e-5);
}

template <typename T>
using RoundingOf = DeviceTest;
using Narrow = testing::Types<half_t, bf16_t>;
TYPED_TEST_SUITE(RoundingOf, Narrow);

TYPED_TEST(RoundingOf, IsUnbiasedAndIgnoresRowNumbers) {
  using T = TypeParam;
  constexpr index_t kRows = 500, kDim = 40;
  const float ulp = std::is_same_v<T, half_t> ? 0x1p-10F : 0x1p-7F;
  const auto run = [&](float start, float ulps, uint64_t seed, int step, bool reversed) {
    const auto rows = this->Make(
        Tabulate<int32_t>(kRows, [&](int64_t i) { return reversed ? kRows - 1 - i : i; }));
    const auto weights = this->Filled(Shape2(kRows, kDim), T(start)),
               out = this->template Empty<T>(weights.shape_);
    kv::Sgd sgd(ulp);
    sgd.seed = seed;
    sgd.step = step;
    kv::Update(sgd, weights, rows, this->Filled(weights.shape_, -ulps));
    kv::Gather(out, weights, rows);
    return this->Read(out);
  };
  for (const float start : {1.5F, -1.5F}) {
    for (const float ulps : {0.25F, -0.125F, 0.75F}) {
      const auto got = run(start, ulps, 1, 1, false);
      const float moved = start + std::copysign(ulp, ulps);
      EXPECT_THAT(got, Each(testing::AnyOf(start, moved)));
      EXPECT_NEAR(std::count(got.begin(), got.end(), moved) / double{kRows * kDim}, std::abs(ulps),
                  0.012);
    }
  }
  const auto first = run(1.5F, 0.25F, 1, 1, false);
  EXPECT_EQ(first, run(1.5F, 0.25F, 1, 1, true));
  EXPECT_NE(first, run(1.5F, 0.25F, 2, 1, false));
  EXPECT_NE(first, run(1.5F, 0.25F, 1, 2, false));
  EXPECT_THAT(run(0, 0, 1, 1, false), Each(0));
  EXPECT_THAT(run(INFINITY, 1, 1, 1, false), Each(INFINITY));
}

TEST_F(UpdateTest, MistakesThrow) {
  const auto weights = Filled(Shape2(4, 2), 1.F), grad = Filled(Shape2(1, 2), 1.F);
  const auto ids = Make<int32_t>({4});
  EXPECT_ERROR(kv::Update(kv::Adam(1), weights, Empty<float>(Shape2(4, 2)), ids, grad),
               "kv::Update: state has shape (4,2), not (4,4)");
  EXPECT_ERROR(kv::Update(kv::Sgd(1), weights, ids, weights),
               "the source has shape (4,2), not (1,2)");
  EXPECT_ERROR(kv::Update(kv::Sgd(1), weights, ids, grad);
               Wait(), "id 4 is out of range for 4 rows");
  EXPECT_ERROR(kv::Sgd(Make<float>({1, 2})), "(2,) is not (1,)");
  kv::Update(kv::Sgd(1), weights, ids.Slice(0, 0), grad.Slice(0, 0));
  EXPECT_THAT(Read(weights), Each(1));
}

TEST_F(UpdateTest, AGroupingServesSeveralGradients) {
  kv::Grouping<xpu> grouping;
  for (const index_t n : {20000, 0, 700}) {
    auto ids = SkewedIds<int32_t>(n, 500);
    if (n > 0) ids[0] = -1;
    grouping.Build(Make(ids), 500);
    for (const index_t dim : {3, 32}) {
      const auto old = Reals<float>(600 * dim), grad = Reals<float>(n * dim);
      const auto added = Make(Shape2(600, dim), old), stepped = Make(Shape2(600, dim), old);
      kv::AddTakeGrad(added, grouping, Make(Shape2(n, dim), grad));
      kv::Update(kv::Sgd(-1), stepped, grouping, Make(Shape2(n, dim), grad));
      EXPECT_EQ(Read(added), AddedById(old, ids, grad, dim));
      EXPECT_EQ(Read(stepped), Read(added));
    }
  }
  EXPECT_ERROR(
      kv::AddTakeGrad(Empty<float>(Shape2(499, 1)), grouping, Empty<float>(Shape2(700, 1))),
      "for 500 rows, not 499");
}

TEST_F(UpdateTest, ScratchFollowsTheBatchAndNotTheTable) {
  auto weights = Empty<float>(Shape2(4000000, 2));
  kv::Update(kv::Sgd(1), weights = 0, Make(SkewedIds<int32_t>(10000, 4000000)),
             Filled(Shape2(10000, 2), 1.F));
  EXPECT_LE(stream()->ScratchBytes(), 1U << 20);
}

}  // namespace
}  // namespace test::update_test
