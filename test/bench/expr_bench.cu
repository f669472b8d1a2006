#include "test/bench/gpu.cuh"

namespace bench {

struct Sigmoid {
  MSHADOW_XINLINE static float Map(float x) { return 1 / (1 + expf(-x)); }
};

namespace {

constexpr int64_t kSide = 8192, kSize = kSide * kSide;

template <typename T, typename Expected>
void CheckElements(const Tensor<gpu, 2, T>& a, double tolerance, const Expected& expected) {
  for (const int64_t y : Samples(kSide)) {
    const auto row = Download(a[y]);
    for (int64_t x = 0; x < kSide; ++x) Check(Near(row[x], expected(y * kSide + x), tolerance));
  }
}

Times DeviceCopy() {
  const auto a = Empty<float>(Shape2(kSide, kSide)), b = Noisy<float>(a.shape_);
  const double time = Time([&] { Copy(a, b, DefaultStream<gpu>()); });
  CheckElements(a, 0, Noise);
  return {{"ours", time}};
}

template <typename T>
Times MultiplyAdd() {
  auto a = Empty<T>(Shape2(kSide, kSide));
  const auto b = Noisy<T>(a.shape_), c = Noisy<T>(a.shape_, kSize),
             d = Noisy<T>(a.shape_, 2 * kSize);
  const double time = Time([&] { a = b * c + d; });
  CheckElements(a, sizeof(T) == 2 ? 3e-3 : 1e-6,
                [](int64_t i) { return Noise(i) * Noise(kSize + i) + Noise(2 * kSize + i); });
  return {{"ours", time}};
}

Times BiasSigmoid() {
  auto a = Empty<float>(Shape2(kSide, kSide));
  const auto b = Noisy<float>(a.shape_);
  const auto bias = Noisy<float>(Shape1(kSide), kSize);
  const double time = Time([&] { a = F<Sigmoid>(b + repmat(bias, kSide)); });
  CheckElements(a, 1e-6,
                [](int64_t i) { return Sigmoid::Map(Noise(i) + Noise(kSize + i % kSide)); });
  return {{"ours", time}};
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  Register("expr/copy", {}, DeviceCopy);
  Register("expr/multiply_add/float", {350, 350}, MultiplyAdd<float>);
  Register("expr/multiply_add/half", {185, 175}, MultiplyAdd<mshadow::half::half_t>);
  Register("expr/bias_sigmoid", {185, 175}, BiasSigmoid);
  return true;
}();

}  // namespace
}  // namespace bench
