#include <array>

#include "test/bench/gpu.cuh"

namespace bench::expr_bench {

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

template <typename T>
double Stored(int64_t i) {
  return static_cast<float>(T(Noise(i)));
}

template <typename T = float>
Times Transpose(Shape<2> shape) {
  auto a = Empty<T>(Shape2(shape[1], shape[0]));
  const auto b = Noisy<T>(shape);
  const double time = Time([&] { a = b.T(); });
  for (const int64_t i : Samples(shape.Size()))
    Check(Download(a.FlatTo1D().Slice(i, i + 1))[0] ==
          T(Noise(i % shape[0] * shape[1] + i / shape[0])));
  return {{"ours", time}};
}

template <int axis, typename T = float>
Times Sum(Shape<2> shape) {
  auto sums = Empty<T>(Shape1(shape[1 - axis]));
  const auto b = Noisy<T>(shape);
  const double time = Time([&] { sums = sumall_except_dim<1 - axis>(b); });
  for (const int64_t i : {int64_t{0}, sums.size(0) / 2, sums.size(0) - 1}) {
    double expected = 0;
    for (int64_t j = 0; j < shape[axis]; ++j)
      expected += Stored<T>(axis == 0 ? j * shape[1] + i : i * shape[1] + j);
    Check(Near(Download(sums.Slice(i, i + 1))[0], expected, 1e-3));
  }
  return {{"ours", time}};
}

template <typename T = float>
Times SoftmaxRows(Shape<2> shape) {
  const auto a = Empty<T>(shape), b = Noisy<T>(shape);
  const double time = Time([&] { Softmax(a, b); });
  for (const int64_t y : Samples(shape[0])) {
    const auto powers =
        Tabulate(shape[1], [&](int64_t x) { return std::exp(Stored<T>(y * shape[1] + x)); });
    const double total = std::accumulate(powers.begin(), powers.end(), 0.0);
    const auto row = Download(a[y]);
    for (int64_t x = 0; x < shape[1]; ++x)
      Check(Near(static_cast<float>(row[x]) * total, powers[x], sizeof(T) == 2 ? 1e-3 : 1e-4));
  }
  return {{"ours", time}};
}

void RegisterShapes(const std::string& name, Times (*measure)(Shape<2>),
                    std::array<double, 3> musts, double goal) {
  const int64_t widths[] = {kSide, 64, 3};
  for (int i = 0; i < 3; ++i) {
    const Shape<2> shape = Shape2(kSize / widths[i], widths[i]);
    Register("expr/" + name + "/" + Name(shape), {musts[i], goal}, [=] { return measure(shape); });
  }
}

/// Shapes beside those that have targets, where a cliff would show.
template <typename T>
void RegisterBeside(const std::string& type) {
  const std::pair<std::string, Times (*)(Shape<2>)> calls[] = {{"transpose", Transpose<T>},
                                                               {"sum0", Sum<0, T>},
                                                               {"sum1", Sum<1, T>},
                                                               {"softmax", SoftmaxRows<T>}};
  for (const auto& call : calls) {
    for (const int64_t width : {1, 7, 100, 127, 1000}) {
      const Shape<2> shape = Shape2(kSize / width, width);
      const bool has_target = call.first == "transpose" && sizeof(T) == 2 && width == 7;
      Register("beside/" + call.first + "/" + type + "/" + Name(shape),
               has_target ? Target{115, 95} : Target{}, [=] { return call.second(shape); });
    }
  }
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  Register("expr/copy", {}, DeviceCopy);
  Register("expr/multiply_add/float", {350, 350}, MultiplyAdd<float>);
  Register("expr/multiply_add/half", {185, 175}, MultiplyAdd<mshadow::half::half_t>);
  Register("expr/bias_sigmoid", {185, 175}, BiasSigmoid);
  RegisterShapes("transpose", Transpose<>, {200, 200, 250}, 175);
  RegisterShapes("sum0", Sum<0>, {100, 100, 110}, 88);
  RegisterShapes("sum1", Sum<1>, {100, 100, 135}, 88);
  RegisterShapes("softmax", SoftmaxRows<>, {200, 185, 220}, 175);
  RegisterBeside<float>("float");
  RegisterBeside<mshadow::half::half_t>("half");
  return true;
}();

}  // namespace
}  // namespace bench::expr_bench
