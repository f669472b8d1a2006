// The vocabulary of element-wise functions, and plain numbers beside expressions.
#include "test/support.h"

// An old client's own names, which must stay its own.
namespace client {

struct Marked {};

template <typename A, typename DType, int kind>
Marked operator<=(const mshadow::expr::Exp<A, DType, kind>& /*a*/, int /*b*/) {
  return {};
}

struct maximum {};

using namespace mshadow;
using namespace mshadow::expr;
static_assert(std::is_same_v<decltype(Tensor<cpu, 1>() <= 1), Marked>);
static_assert(std::is_empty_v<maximum> && std::is_same_v<decltype(exp(1.0)), double>);

}  // namespace client

namespace test::functions_test {
namespace {

template <typename T>
class Functions : public DeviceTest {
 protected:
  using Reference = double (*)(double);

  void Start() {
    inputs_ = Tabulate<T>(203, [&](int64_t i) {
      const double special[] = {0,   -0.,  1,   -1,       0.5,       -0.5, 1.5,
                                2.5, -2.5, 1e4, INFINITY, -INFINITY, NAN};
      return i < 13 ? special[i] : std::normal_distribution<double>(0, i % 2 + 1)(random_);
    });
    x_ = Make(inputs_);
  }

  // Computes all in one loop, which keeps the build short.
  template <typename... Es>
  void Check(const std::vector<Reference>& references, const Es&... expressions) {
    const auto out = Empty<T>(Shape2(sizeof...(Es), x_.size(0)), Layout::kPadded);
    Assign(out, std::index_sequence_for<Es...>(), expressions...);
    const auto got = Read(out);
    for (size_t i = 0; i < got.size(); ++i) {
      const double input = inputs_[i % inputs_.size()],
                   exact = references[i / inputs_.size()](input);
      const double expected = Nearest<T>(std::isfinite(exact) ? exact : 0), result = got[i];
      const double slack =
          std::ldexp(std::abs(expected) + 1e-3, (sizeof(T) == 2 ? 1 : 4) - detail::kDigits<T>);
      ASSERT_TRUE(std::isnan(exact)   ? std::isnan(result)
                  : std::isinf(exact) ? result == exact
                                      : result == expected || std::abs(result - expected) <= slack)
          << "function " << i / inputs_.size() << " of " << input << " is " << result << ", not "
          << exact;
    }
  }

  template <size_t... i, typename... Es>
  static void Assign(Tensor<xpu, 2, T> out, std::index_sequence<i...> /*rows*/, const Es&... es) {
    kv::tie(out[i]...) = kv::tuple(es...);
  }

  std::vector<T> inputs_;
  Tensor<xpu, 1, T> x_;
};

using Types = testing::Types<float, double, half_t, bf16_t>;
TYPED_TEST_SUITE(Functions, Types);

#define PLAIN(formula) [](double x) -> double { return formula; }

TYPED_TEST(Functions, AgreeWithTheCLibrary) {
  this->Start();
  const auto x = this->x_;
  this->Check({std::exp, std::exp2, std::expm1, std::log, std::log2, std::log10, std::log1p,
               std::sqrt, std::cbrt, std::erf, std::erfc, PLAIN(1 / std::sqrt(x)),
               PLAIN(1 / (1 + std::exp(-x))), PLAIN(std::pow(x, 3)), PLAIN(std::pow(0.5, x))},
              kv::exp(x), kv::exp2(x), kv::expm1(x), kv::log(x), kv::log2(x), kv::log10(x),
              kv::log1p(x), kv::sqrt(x), kv::cbrt(x), kv::erf(x), kv::erfc(x), kv::rsqrt(x),
              kv::sigmoid(x), kv::pow(x, 3), kv::pow(0.5F, x));
  this->Check({std::floor, std::ceil, std::trunc, std::round, std::rint, std::fabs, std::tanh,
               PLAIN(std::isnan(x)), PLAIN(std::isinf(x)), PLAIN(std::isfinite(x)),
               PLAIN(std::copysign(2, x)), PLAIN(-x)},
              kv::floor(x), kv::ceil(x), kv::trunc(x), kv::round(x), kv::rint(x), kv::abs(x),
              kv::tanh(x), kv::isnan(x), kv::isinf(x), kv::isfinite(x), kv::copysign(2, x), -x);
}

TYPED_TEST(Functions, CompareAndChoose) {
  this->Start();
  const auto x = this->x_;
  this->Check({PLAIN(x < 1), PLAIN(x >= 0.5), PLAIN(x != x), PLAIN(x > -1 && x <= 1),
               PLAIN(x == 0 || !(x < 2)), PLAIN(x > 0 ? std::log(x) : -7),
               PLAIN(std::isnan(x) ? x : std::min(std::max(x, -1.), 2.))},
              (x < 1), 0.5 <= x, x != x, x > -1 && x <= 1, x == 0 || !(x < 2),
              kv::where(x > 0, kv::log(x), -7), kv::clamp(x, -1, 2));
}

using FunctionsOfFloats = Functions<float>;

TEST_F(FunctionsOfFloats, TheRarerOnesAgreeToo) {
  Start();
  const auto x = x_;
  Check(
      {std::sin, std::cos, std::tan, std::asin, std::acos, std::atan, std::sinh, std::cosh,
       std::asinh, std::acosh, std::atanh, PLAIN(std::atan2(x, 2)), PLAIN(std::hypot(x, x)),
       PLAIN(std::fmod(x, 0.75)), PLAIN(x * x), PLAIN(std::fmin(std::fmax(std::fabs(x), 0.5), 2))},
      kv::sin(x), kv::cos(x), kv::tan(x), kv::asin(x), kv::acos(x), kv::atan(x), kv::sinh(x),
      kv::cosh(x), kv::asinh(x), kv::acosh(x), kv::atanh(x), kv::atan2(x, 2), kv::hypot(x, x),
      kv::fmod(x, 0.75F), kv::square(x), kv::fmin(kv::fmax(kv::fabs(x), 0.5F), 2));
  const auto five = Make<float>({5});
  EXPECT_NEAR(Evaluate(kv::tgamma(five) + kv::exp(kv::lgamma(five)))[0], 48, 1e-4);
}

using Numbers = DeviceTest;

TEST_F(Numbers, KeepTheirValueBesideNarrowReals) {
  auto x = Make<half_t>({1024.F});
  EXPECT_THAT(Evaluate(x / 65536.F), ElementsAre(0.015625));
  EXPECT_THAT(Evaluate(70000 - x * 8), ElementsAre(61824));
  x *= 0x1p-30;
  EXPECT_THAT(Read(x), ElementsAre(0x1p-20));
  const auto large = Make<float>({0x1p120F});
  EXPECT_THAT(Evaluate(large * 0x1p-200), ElementsAre(0x1p-80));
  EXPECT_THAT(Evaluate(large * 0.1), ElementsAre(0x1p120F * 0.1F));
  EXPECT_THAT(Evaluate(sum_rows(Filled(Shape2(4096, 1), half_t(1024))) * 0x1p-30),
              ElementsAre(0x1p-8));
}

TEST_F(Numbers, KeepTheirValueBesideIntegers) {
  auto x = Make<int>({3, -5, 2000000000});
  EXPECT_THAT(Evaluate(x / 0.5), ElementsAre(6, -10, 2147483647));
  EXPECT_THAT(Evaluate(x > -4.5), ElementsAre(1, 0, 1));
  EXPECT_THAT(Evaluate(kv::where(x < 0, 0.5F * kv::abs(x), 1)), ElementsAre(1, 2, 1));
  x *= 1.0 / 4;
  EXPECT_THAT(Read(x), ElementsAre(0, -1, 500000000));
  const auto bytes = Make<uint8_t>({200});
  EXPECT_THAT(Evaluate(bytes / 256 + (bytes < 300) + (bytes + -1)), ElementsAre(200));
  EXPECT_THAT(Evaluate(Make<int64_t>({(1LL << 60) + 1}) * 2.0), ElementsAre((1LL << 61) + 2));
}

struct First {
  template <typename T>
  MSHADOW_XINLINE static T Map(T a, T /*b*/) {
    return a;
  }
};

TEST_F(Numbers, ThatHaveNoResultAreRefused) {
  auto x = Make<int>({3});
  EXPECT_ERROR(x / 0, "no result for a division by 0");
  EXPECT_ERROR(x /= 0.0, "no result for a division by 0");
  EXPECT_ERROR(x + NAN, "no result for arithmetic with nan");
  EXPECT_ERROR(F<First>(x, 0.5), "cannot hold 0.5");
  EXPECT_ERROR(F<First>(Make<half_t>({1.F}), 1e6), "cannot hold 1e+06");
  EXPECT_THAT(Evaluate(F<First>(2.0, x)), ElementsAre(2));
}

}  // namespace
}  // namespace test::functions_test
