#include <chrono>

#include "mshadow_kv/sort.h"
#include "test/bench/bench.h"

namespace bench {
namespace {

/// The median microseconds of `work`, with `prepare` before each run.
double HostTime(const std::function<void()>& work, const std::function<void()>& prepare) {
  return Median([&] {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
        .count();
  });
}

/// `measure()` with OpenMP held to one thread.
double OnOneThread(const std::function<double()>& measure) {
#ifdef _OPENMP
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const double time = measure();
  omp_set_num_threads(threads);
  return time;
#else
  return measure();
#endif
}

Times SortPairs() {
  constexpr int32_t kSize = 1 << 22;
  const auto original = Tabulate(kSize, Noise);
  std::vector<std::pair<float, int32_t>> pairs;
  const double peer = HostTime(
      [&] {
        std::stable_sort(pairs.begin(), pairs.end(),
                         [](auto a, auto b) { return a.first < b.first; });
      },
      [&] { pairs = Tabulate(kSize, [&](int32_t i) { return std::pair(original[i], i); }); });

  std::vector<float> keys(kSize);
  std::vector<int32_t> values(kSize);
  const auto ours = [&] {
    const double time = HostTime(
        [&] {
          SortByKey(Tensor<cpu, 1>(keys.data(), Shape1(kSize)),
                    Tensor<cpu, 1, int32_t>(values.data(), Shape1(kSize)));
        },
        [&] {
          keys = original;
          std::iota(values.begin(), values.end(), 0);
        });
    for (int32_t i = 0; i < kSize; ++i) Check(pairs[i] == std::pair(keys[i], values[i]));
    return time;
  };
  return {{"ours", OnOneThread(ours)},
          {"all_cores", ours()},
          {"stable_sort", peer},
          {"must", peer / 4},
          {"goal", peer / 8}};
}

[[maybe_unused]] const bool kRegistered = [] {
  Register("cpu/SortByKey/4194304", {}, SortPairs);
  return true;
}();

}  // namespace
}  // namespace bench
