// Expressions on one CPU thread beside Eigen's, and products beside OpenBLAS called directly.
#include <Eigen/Core>

#include "mshadow_kv/blas.h"
#include "test/bench/cpu.h"

namespace bench {
namespace {

using mshadow::half::half_t;

struct Sigmoid {
  MSHADOW_XINLINE static float Map(float x) { return 1 / (1 + kv::Exponential(-x)); }
};

template <typename T = float>
TensorContainer<cpu, 2, T> Noisy(const Shape<2>& shape, int64_t first = 0) {
  TensorContainer<cpu, 2, T> tensor(false);
  tensor.Resize(shape);
  tensor = NoiseFrom<T>(first, shape);
  return tensor;
}

template <typename T>
auto InEigen(const Tensor<cpu, 2, T>& tensor) {
  using Scalar = std::conditional_t<std::is_same_v<T, half_t>, Eigen::half, T>;
  using Array = Eigen::Array<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<Array, Eigen::Aligned16>(reinterpret_cast<Scalar*>(tensor.dptr_),
                                             tensor.size(0), tensor.size(1));
}

auto AsRow(const Tensor<cpu, 1>& tensor) {
  return Eigen::Map<Eigen::Array<float, 1, Eigen::Dynamic>, Eigen::Aligned16>(tensor.dptr_,
                                                                              tensor.size(0));
}

/// Times two ways to fill `out` from `elements` elements, and checks that they agree. Short runs
/// repeat within a sample, and the ways take turns, so that both meet the same noise.
template <typename T>
Times Compare(const Tensor<cpu, 2, T>& out, int64_t elements, const std::function<void()>& ours,
              const std::string& peer_name, const std::function<void()>& peer,
              Target ratios = {0.9, 1.2}) {
  peer();
  TensorContainer<cpu, 2, T> expected(out.shape_);
  expected = out;
  out.FlatTo1D() = 0;
  ours();
  for (const int64_t i : Samples(out.shape_.Size()))
    Check(Near(out.dptr_[i], expected[i / out.size(1)][i % out.size(1)], 2e-2));

  const int64_t runs = std::max<int64_t>(1, (1 << 22) / elements);
  const auto time = [&](const std::function<void()>& work) {
    return Elapsed([&] {
             for (int64_t run = 0; run < runs; ++run) work();
           }) /
           static_cast<double>(runs);
  };
  std::vector<double> peer_times;
  const double alone = OnOneThread([&] {
    return Median(Repeat([&] {
      peer_times.push_back(time(peer));
      return time(ours);
    }));
  });
  const double peer_time = Median(peer_times);
  return {{"ours", alone},
          {"all_cores", Median(Repeat([&] { return time(ours); }))},
          {peer_name, peer_time},
          {"must", peer_time / ratios.must},
          {"goal", peer_time / ratios.goal}};
}

template <typename T>
Times MultiplyAdd(Shape<2> shape) {
  auto a = Noisy<T>(shape);
  const auto b = Noisy<T>(shape, 1), c = Noisy<T>(shape, 2), d = Noisy<T>(shape, 3);
  return Compare(
      a, shape.Size(), [&] { a = b * c + d; }, "Eigen",
      [&] { InEigen(a) = InEigen(b) * InEigen(c) + InEigen(d); });
}

Times BiasSigmoid(Shape<2> shape) {
  auto a = Noisy(shape);
  const auto b = Noisy(shape, 1), bias = Noisy(Shape2(1, shape[1]), 2);
  return Compare(
      a, shape.Size(), [&] { a = F<Sigmoid>(b + repmat(bias[0], shape[0])); }, "Eigen",
      [&] { InEigen(a) = 1 / (1 + (-(InEigen(b).rowwise() + AsRow(bias[0]))).exp()); });
}

Times Transpose(Shape<2> shape) {
  auto a = Noisy(Shape2(shape[1], shape[0]));
  const auto b = Noisy(shape, 1);
  return Compare(
      a, shape.Size(), [&] { a = b.T(); }, "Eigen", [&] { InEigen(a) = InEigen(b).transpose(); });
}

template <int axis>
Times Sum(Shape<2> shape) {
  const auto sums = Noisy(Shape2(1, shape[1 - axis])), b = Noisy(shape, 1);
  return Compare(
      sums, shape.Size(), [&] { sums[0] = sumall_except_dim<1 - axis>(b); }, "Eigen",
      [&] {
        if constexpr (axis == 0) {
          AsRow(sums[0]) = InEigen(b).colwise().sum();
        } else {
          AsRow(sums[0]) = InEigen(b).rowwise().sum().transpose();
        }
      });
}

Times SoftmaxRows(Shape<2> shape) {
  const auto a = Noisy(shape), b = Noisy(shape, 1);
  return Compare(
      a, shape.Size(), [&] { Softmax(a, b); }, "Eigen",
      [&] {
        for (index_t y = 0; y < shape[0]; ++y) {
          auto row = InEigen(a).row(y);
          row = (InEigen(b).row(y) - InEigen(b).row(y).maxCoeff()).exp();
          row *= 1 / row.sum();
        }
      });
}

#if MSHADOW_USE_CBLAS && defined(OPENBLAS_VERSION)
Times Product(int side) {
  auto c = Noisy(Shape2(side, side));
  const auto a = Noisy(c.shape_, 1), b = Noisy(c.shape_, 2);
  openblas_set_num_threads(1);
  Times times = Compare(
      c, int64_t{side} * side * side / 64, [&] { c = dot(a, b); }, "OpenBLAS",
      [&] {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, side, side, side, 1, a.dptr_, side,
                    b.dptr_, side, 0, c.dptr_, side);
      },
      {0.97, 1});
  openblas_set_num_threads(openblas_get_num_procs());
  times["all_cores"] = HostTime([&] { c = dot(a, b); }, [] {});
  return times;
}
#endif

[[maybe_unused]] const bool kRegistered = [] {
  for (const index_t side : {128, 4096}) {
    const auto add = [&](const std::string& name, Times (*measure)(Shape<2>),
                         std::initializer_list<index_t> widths) {
      for (const index_t cols : widths) {
        const Shape<2> shape = Shape2(side * side / cols, cols);
        Register("cpu/expr/" + name + "/" + Name(shape), {}, [=] { return measure(shape); });
      }
    };
    add("multiply_add/float", MultiplyAdd<float>, {side});
    add("multiply_add/half", MultiplyAdd<half_t>, {side});
    add("bias_sigmoid", BiasSigmoid, {side});
    add("transpose", Transpose, {side, 64, 3});
    add("sum0", Sum<0>, {side, 64, 3});
    add("sum1", Sum<1>, {side, 64, 3});
    add("softmax", SoftmaxRows, {side, 64, 3});
  }
#if MSHADOW_USE_CBLAS && defined(OPENBLAS_VERSION)
  for (const int side : {128, 1024})
    Register("cpu/dot/" + std::to_string(side), {}, [=] { return Product(side); });
#endif
  return true;
}();

}  // namespace
}  // namespace bench
