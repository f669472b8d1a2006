#include "test/bench/gpu.cuh"
#include "test/bench/serving.h"

namespace bench::serving_bench {
namespace {

void RegisterNearest(index_t queries, Target target) {
  for (const kv::RowType type : {kv::RowType::kFloat16, kv::RowType::kInt8}) {
    const auto time = [](const std::function<void()>& work) { return Time(work); };
    Register("Nearest/" + std::to_string(queries) + "/" + detail::NameOf(type), target,
             [=] { return Neighbours<gpu>(type, 10000000, queries, time); });
  }
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  // The musts are shares of an H100's times for PyTorch's product and topk.
  RegisterNearest(1, {1040, 880});
  RegisterNearest(16, {0.6 * 2272, 950});
  RegisterNearest(256, {0.35 * 23843, 1700});
  Register("Refresh/slowest_Find", {2000, 300}, [] { return FindDuringRefresh<gpu>(1 << 24); });
  return true;
}();

}  // namespace
}  // namespace bench::serving_bench
