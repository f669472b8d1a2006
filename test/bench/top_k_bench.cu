#include "mshadow_kv/sort.h"
#include "test/bench/gpu.cuh"

namespace bench::top_k_bench {
namespace {

Times Largest(Shape<2> shape, int64_t k, bool ascending_rows) {
  auto x = Noisy<float>(shape);
  if (ascending_rows) x = repmat(range<float>(0, shape[1]), shape[0]);
  const auto values = Empty<float>(Shape2(shape[0], k));
  const auto positions = Empty<int32_t>(values.shape_);
  const double time = Time([&] { kv::TopK(values, positions, x, k); });
  for (const int64_t y : {int64_t{0}, shape[0] - 1}) {
    const auto row = Download(x[y]);
    auto order = Tabulate(row.size(), [](int32_t i) { return i; });
    std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int32_t a, int32_t b) {
      return std::pair(-row[a], a) < std::pair(-row[b], b);
    });
    order.resize(k);
    Check(Download(positions[y]) == order && Download(values[y]).back() == row[order.back()]);
  }
  return {{"ours", time}};
}

void RegisterCase(const std::string& group, Shape<2> shape, int64_t k, Target target = {},
                  bool ascending_rows = false) {
  Register(group + "/" + Name(shape) + "/" + std::to_string(k), target,
           [=] { return Largest(shape, k, ascending_rows); });
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  // The musts are shares of an H100's times for torch.topk.
  RegisterCase("TopK", Shape2(1, 1 << 24), 100, {0.35 * 347, 55});
  RegisterCase("TopK", Shape2(1024, 1 << 17), 100, {0.3 * 1667, 220});
  RegisterCase("TopK", Shape2(1024, 1 << 17), 1000, {0.4 * 1710, 300});
  RegisterCase("TopK", Shape2(65536, 1024), 10, {0.2 * 2287, 130});
  RegisterCase("beside/TopK", Shape2(1 << 20, 64), 4);
  RegisterCase("beside/TopK", Shape2(1 << 22, 16), 2);
  RegisterCase("beside/TopK_ascending", Shape2(1024, 1 << 17), 100, {}, true);
  return true;
}();

}  // namespace
}  // namespace bench::top_k_bench
