#include "mshadow_kv/reduction_map.h"
#include "test/bench/sort_peers.cuh"

namespace bench::reduce_bench {
namespace {

constexpr int64_t kPairs = 100000000;

/// Pairs whose keys are drawn uniformly from `universe` scattered ones, and room for their sums.
template <typename T>
struct Problem {
  explicit Problem(int64_t count)
      : universe(count),
        keys(Empty<T>(Shape1(kPairs))),
        values(keys),
        keys_out(Empty<T>(Shape1(count))),
        sums(keys_out) {
    keys = tcast<T>(F<Below>(F<Hash>(range<int64_t>(0, kPairs)), universe) * int64_t{0x9e3779b1});
    values = tcast<T>(F<Below>(F<Hash>(range<int64_t>(-kPairs, 0)), int64_t{100}) + 1);
  }

  /// A sum that a lost, doubled or misplaced value would change.
  static uint64_t Checksum(const Tensor<gpu, 1, T>& k, const Tensor<gpu, 1, T>& v) {
    auto sum = Empty<uint64_t>(Shape1(1));
    sum = sum_rows(reshape(tcast<uint64_t>(F<Hash>(tcast<int64_t>(k))) * tcast<uint64_t>(v),
                           Shape2(k.size(0), 1)));
    return Download(sum)[0];
  }

  void CheckSums() const {
    const int64_t n = Download(distinct)[0];
    Check(Near(n, -universe * std::expm1(-1.0 * kPairs / universe), 2e-4));
    Check(Checksum(keys, values) == Checksum(keys_out.Slice(0, n), sums.Slice(0, n)));
  }

  int64_t universe;
  TensorContainer<gpu, 1, T> keys, values, keys_out, sums;
  TensorContainer<gpu, 1, int64_t> distinct{Shape1(1)};
};

template <typename T>
Times OneCall(int64_t universe) {
  const Problem<T> p(universe);
  const double time =
      Time([&] { kv::ReduceByKey(p.keys, p.values, p.keys_out, p.sums, p.distinct); });
  p.CheckSums();
  return {{"ours", time}, {"CUB", CubReduceByKey<T>(p.keys, p.values)}};
}

template <typename T>
Times InMap(int64_t universe, double load_factor) {
  const Problem<T> p(universe);
  // As full as the load factor says, though some of the universe is never drawn.
  const auto expected = std::min<int64_t>(
      universe, std::llround(-1.001 * universe * std::expm1(-1.0 * kPairs / universe)));
  kv::ReductionMap<gpu, T, T> map(expected, nullptr, load_factor);
  const double time = Time([&] {
    map.Clear();
    map.Insert(p.keys, p.values);
    map.Export(p.keys_out, p.sums, p.distinct);
  });
  p.CheckSums();
  return {{"ours", time}};
}

/// Targets are in milliseconds. The map's must is the time of cuCollections.
template <typename T>
void RegisterRow(int64_t pairs_a_key, double map_must, double must, double goal) {
  const std::string row = "/" + std::to_string(sizeof(T)) + "_bytes/" + std::to_string(pairs_a_key);
  const int64_t universe = kPairs / pairs_a_key;
  Register("ReduceByKey" + row, {1e3 * must, 1e3 * goal}, [=] { return OneCall<T>(universe); });
  Register("ReductionMap/half_full" + row, {1e3 * map_must},
           [=] { return InMap<T>(universe, 0.5); });
  Register("ReductionMap/80%_full" + row, {}, [=] { return InMap<T>(universe, 0.8); });
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  RegisterRow<int32_t>(1, 11.0, 3.8, 2.5);
  RegisterRow<int32_t>(10, 7.8, 3.9, 2.0);
  RegisterRow<int32_t>(100, 3.8, 2.8, 1.3);
  RegisterRow<int32_t>(10000, 4.6, 1.6, 0.5);
  RegisterRow<int32_t>(1000000, 0.63, 0.6, 0.3);
  RegisterRow<int64_t>(1, 14.2, 13.0, 5.0);
  RegisterRow<int64_t>(10, 9.6, 9.6, 4.0);
  RegisterRow<int64_t>(100, 4.6, 3.8, 2.0);
  RegisterRow<int64_t>(10000, 4.5, 2.3, 0.9);
  RegisterRow<int64_t>(1000000, 0.69, 0.7, 0.55);
  return true;
}();

}  // namespace
}  // namespace bench::reduce_bench
