// Expressions that reduce and scan, each of which is one statement.
#include "test/bench/gpu.cuh"

namespace bench::fused_bench {
namespace {

using mshadow::half::half_t;
using Row = std::vector<double>;

constexpr int64_t kSize = 1 << 26;
constexpr float kEpsilon = 1e-5F;
/// An H100's microseconds to copy, and to sum, that many floats.
constexpr double kCopy = 176, kSum = 95;

template <typename T>
Row RowOf(const Tensor<gpu, 1, T>& tensor) {
  const auto items = Download(tensor);
  return Tabulate(items.size(), [&](int i) { return double{static_cast<float>(items[i])}; });
}

template <typename Term>
double MeanOf(const Row& row, const Term& term) {
  const Row terms = Tabulate(row.size(), term);
  return std::accumulate(terms.begin(), terms.end(), 0.0) / static_cast<double>(row.size());
}

struct Standardized {
  double scale;
  Row row;

  explicit Standardized(const Row& x) {
    const double mean = MeanOf(x, [&](int i) { return x[i]; });
    scale = 1 / std::sqrt(MeanOf(x, [&](int i) { return std::pow(x[i] - mean, 2); }) + kEpsilon);
    row = Tabulate(x.size(), [&](int i) { return (x[i] - mean) * scale; });
  }
};

template <typename T>
struct Operands {
  TensorContainer<gpu, 2, T> x, other, y;
  TensorContainer<gpu, 1, T> gain, shift, bias, each;
  index_t rows;

  explicit Operands(Shape<2> shape)
      : x(Noisy<T>(shape)),
        other(Noisy<T>(shape, kSize)),
        y(Empty<T>(shape)),
        gain(Noisy<T>(Shape1(shape[1]), 2 * kSize)),
        shift(Noisy<T>(Shape1(shape[1]), 3 * kSize)),
        bias(Noisy<T>(Shape1(shape[0]), 4 * kSize)),
        each(Empty<T>(Shape1(shape[0]))),
        rows(shape[0]) {}

  /// Holds the last row of `y` to `expected(x, other)`, which are the inputs' last rows.
  template <typename Expected>
  Times CheckedRow(double time, const Expected& expected) const {
    const Row got = RowOf(y[rows - 1]), want = expected(RowOf(x[rows - 1]), RowOf(other[rows - 1]));
    double largest = 0;
    for (const double item : want) largest = std::max(largest, std::abs(item));
    for (size_t i = 0; i < got.size(); ++i)
      Check(std::abs(got[i] - want[i]) <= kTolerance * largest + (sizeof(T) == 2 ? 1e-7 : 0));
    return {{"ours", time}};
  }

  /// The same for the last element of `each`; `expected` also takes that of `bias`.
  template <typename Expected>
  Times CheckedResult(double time, const Expected& expected) const {
    const auto last = [&](const auto& vector) { return RowOf(vector.Slice(rows - 1, rows))[0]; };
    Check(Near(last(each), expected(RowOf(x[rows - 1]), RowOf(other[rows - 1]), last(bias)),
               kTolerance));
    return {{"ours", time}};
  }

  static constexpr double kTolerance = sizeof(T) == 2 ? 2e-2 : 1e-3;
};

template <typename T, bool old_spelling = false>
Times OverRowSum(Shape<2> shape) {
  Operands<T> on(shape);
  on.x = (on.x + 2) * 0.001F;
  const double time = Time([&] {
    if constexpr (old_spelling) {
      on.y = on.x / broadcast<0>(reduce_with_axis<red::sum, false>(on.x, 1), shape);
    } else {
      on.y = on.x / kv::row_sum(on.x);
    }
  });
  return on.CheckedRow(time, [](const Row& x, const Row& /*other*/) {
    const double sum = std::accumulate(x.begin(), x.end(), 0.0);
    return Tabulate(x.size(), [&](int i) { return x[i] / sum; });
  });
}

template <typename T>
Times RmsNorm(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] {
    on.y = on.x * kv::rsqrt(kv::row_mean(on.x * on.x) + kEpsilon) * repmat(on.gain, on.rows);
  });
  return on.CheckedRow(time, [gain = RowOf(on.gain)](const Row& x, const Row& /*other*/) {
    const double size = std::sqrt(MeanOf(x, [&](int i) { return x[i] * x[i]; }) + kEpsilon);
    return Tabulate(x.size(), [&](int i) { return x[i] / size * gain[i]; });
  });
}

template <typename T>
Times LayerNorm(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] {
    const auto centred = on.x - kv::row_mean(on.x);
    const auto scale = kv::rsqrt(kv::row_mean(centred * centred) + kEpsilon);
    on.y = centred * scale * repmat(on.gain, on.rows) + repmat(on.shift, on.rows);
  });
  const Row gain = RowOf(on.gain), shift = RowOf(on.shift);
  return on.CheckedRow(time, [&](const Row& x, const Row& /*other*/) {
    const Standardized unit(x);
    return Tabulate(x.size(), [&](int i) { return unit.row[i] * gain[i] + shift[i]; });
  });
}

/// It works out the mean and the variance again.
template <typename T>
Times LayerNormBackward(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] {
    const auto centred = on.x - kv::row_mean(on.x);
    const auto scale = kv::rsqrt(kv::row_mean(centred * centred) + kEpsilon);
    const auto unit = centred * scale;
    const auto grad = on.other * repmat(on.gain, on.rows);
    on.y = (grad - kv::row_mean(grad) - unit * kv::row_mean(grad * unit)) * scale;
  });
  return on.CheckedRow(time, [gain = RowOf(on.gain)](const Row& x, const Row& dy) {
    const Standardized unit(x);
    const double mean = MeanOf(x, [&](int i) { return dy[i] * gain[i]; });
    const double along = MeanOf(x, [&](int i) { return dy[i] * gain[i] * unit.row[i]; });
    return Tabulate(x.size(), [&](int i) {
      return (dy[i] * gain[i] - mean - unit.row[i] * along) * unit.scale;
    });
  });
}

template <typename T>
Times LogSumExp(Shape<2> shape) {
  Operands<T> on(shape);
  on.x *= sizeof(T) == 2 && shape[1] > 65504 ? 64 : 1;  // So that a half holds the sum.
  const double time = Time([&] {
    on.each = kv::row_max(on.x) + kv::log(kv::row_sum(kv::exp(on.x - kv::row_max(on.x))));
  });
  return on.CheckedResult(time, [](const Row& x, const Row& /*other*/, double /*bias*/) {
    return std::log(MeanOf(x, [&](int i) { return std::exp(x[i]); }) * x.size());
  });
}

template <typename T>
Times BiasAndDot(Shape<2> shape) {
  Operands<T> on(shape);
  const double time =
      Time([&] { on.each = on.bias + reduce_with_axis<red::sum, false>(on.x * on.other, 1); });
  return on.CheckedResult(time, [](const Row& x, const Row& other, double bias) {
    return bias + MeanOf(x, [&](int i) { return x[i] * other[i]; }) * x.size();
  });
}

template <typename T>
Times BiasAndSum(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] { on.each = on.bias + reduce_with_axis<red::sum, false>(on.x, 1); });
  return on.CheckedResult(time, [](const Row& x, const Row& /*other*/, double bias) {
    return std::accumulate(x.begin(), x.end(), bias);
  });
}

template <typename T>
Times ScanRows(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] { on.y = kv::scan<red::sum>(on.x, 1); });
  return on.CheckedRow(time, [](Row x, const Row& /*other*/) {
    std::partial_sum(x.begin(), x.end(), x.begin());
    return x;
  });
}

template <typename T>
Times SoftmaxExpression(Shape<2> shape) {
  Operands<T> on(shape);
  const double time = Time([&] {
    const auto powers = kv::exp(tcast<float>(on.x - kv::row_max(on.x)));
    on.y = tcast<T>(powers * (1 / kv::row_sum(powers)));
  });
  return on.CheckedRow(time, [](const Row& x, const Row& /*other*/) {
    const double sum = MeanOf(x, [&](int i) { return std::exp(x[i]); }) * x.size();
    return Tabulate(x.size(), [&](int i) { return std::exp(x[i]) / sum; });
  });
}

template <typename T>
Times Adam() {
  const Shape<1> shape = Shape1(kSize);
  auto w = Noisy<T>(shape), m = Empty<T>(shape), v = Empty<T>(shape);
  const auto g = Noisy<T>(shape, kSize);
  const auto step = [&] {
    const auto new_m = 0.9F * m + 0.1F * g;
    const auto new_v = 0.999F * v + 0.001F * g * g;
    kv::tie(m, v, w) = kv::tuple(new_m, new_v, w - 0.01F * new_m / (kv::sqrt(new_v) + 1e-4F));
  };
  kv::tie(m, v) = kv::tuple(0, 0);
  const double time = Time(step);
  kv::tie(m, v, w) = kv::tuple(0.5, 0.25, 1);
  step();
  for (const int64_t i : Samples(kSize)) {
    const double grad = Noise(kSize + i), root = std::sqrt(0.24975 + 0.001 * grad * grad);
    Check(Near(RowOf(w.Slice(i, i + 1))[0], 1 - 0.01 * (0.45 + 0.1 * grad) / (root + 1e-4), 1e-3));
  }
  return {{"ours", time}};
}

constexpr double kSlack = 1.15, kHalfShare = 0.6;

Times BesideFloats(const Times& of_halves, const Times& of_floats) {
  return {{"ours", of_halves.at("ours")}, {"must", kHalfShare * of_floats.at("ours")}};
}

void RegisterWidths(const std::string& name, double floor, Times (*of_floats)(Shape<2>),
                    Times (*of_halves)(Shape<2>), const std::vector<int64_t>& widths) {
  for (const int64_t width : widths) {
    const Shape<2> shape = Shape2(kSize / width, width);
    const double must = floor * (width == 3 || width == 1 << 22 ? 2 : kSlack);
    Register("fused/" + name + "/float/" + Name(shape), {must, floor},
             [=] { return of_floats(shape); });
    if (of_halves == nullptr) continue;
    Register("fused/" + name + "/half/" + Name(shape), {0, floor / 2},
             [=] { return BesideFloats(of_halves(shape), of_floats(shape)); });
  }
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  const std::vector<int64_t> widths = {64, 1024, 8192, 3, 1 << 22};
  RegisterWidths("over_sum", kCopy, OverRowSum<float>, OverRowSum<half_t>, widths);
  RegisterWidths("over_broadcast_sum", kCopy, OverRowSum<float, true>, nullptr, {64, 1024, 8192});
  RegisterWidths("rms_norm", kCopy, RmsNorm<float>, RmsNorm<half_t>, widths);
  RegisterWidths("layer_norm", kCopy, LayerNorm<float>, LayerNorm<half_t>, widths);
  RegisterWidths("layer_norm_backward", 260, LayerNormBackward<float>, LayerNormBackward<half_t>,
                 widths);
  RegisterWidths("logsumexp", kSum, LogSumExp<float>, LogSumExp<half_t>, widths);
  RegisterWidths("bias_dot", kCopy, BiasAndDot<float>, BiasAndDot<half_t>, widths);
  RegisterWidths("bias_sum", kSum, BiasAndSum<float>, BiasAndSum<half_t>, {1 << 22});
  RegisterWidths("scan", kCopy, ScanRows<float>, ScanRows<half_t>, widths);
  RegisterWidths("softmax", kCopy, SoftmaxExpression<float>, nullptr, widths);
  Register("fused/scan/float/1x67108864", {254, 190},
           [] { return ScanRows<float>(Shape2(1, kSize)); });
  // Rows that blocks share, of which one has the odd length of a vocabulary.
  for (const int64_t width : {1 << 15, 50257, 1 << 20}) {
    const Shape<2> shape = Shape2(kSize / width, width);
    Register("beside/layer_norm/float/" + Name(shape), {}, [=] { return LayerNorm<float>(shape); });
    Register("beside/logsumexp/float/" + Name(shape), {}, [=] { return LogSumExp<float>(shape); });
  }
  // To set beside Softmax(), which is not an expression.
  for (const int64_t width : {7, 100, 127, 1000}) {
    const Shape<2> shape = Shape2(kSize / width, width);
    Register("beside/softmax_expression/float/" + Name(shape), {},
             [=] { return SoftmaxExpression<float>(shape); });
    Register("beside/softmax_expression/half/" + Name(shape), {},
             [=] { return SoftmaxExpression<half_t>(shape); });
  }
  Register("fused/adam/float", {615 * kSlack, 615}, Adam<float>);
  Register("fused/adam/half", {0, 615.0 / 2},
           [] { return BesideFloats(Adam<half_t>(), Adam<float>()); });
  return true;
}();

}  // namespace
}  // namespace bench::fused_bench
