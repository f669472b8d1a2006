#include "mshadow_kv/sort.h"
#include "test/bench/sort_peers.cuh"

namespace bench::sort_bench {
namespace {

constexpr int32_t kSegmented = 1 << 24;

/// Noisy keys, with their positions as values, that can be put back after each sort.
struct Input {
  explicit Input(int64_t n)
      : original(Noisy<float>(Shape1(n))), keys(original), values(Empty<int32_t>(Shape1(n))) {}

  double Time(const std::function<void()>& sort) {
    return bench::Time(sort, [&] {
      keys = original;
      values = range<int32_t>(0, values.size(0));
    });
  }

  /// Checks that each segment holds its own pairs, in stable order.
  void CheckPairs(const std::vector<int32_t>& offsets) const {
    const auto k = Download(keys);
    const auto v = Download(values);
    for (size_t s = 1; s < offsets.size(); ++s) {
      for (int32_t i = offsets[s - 1]; i < offsets[s]; ++i) {
        Check(offsets[s - 1] <= v[i] && v[i] < offsets[s] && k[i] == Noise(v[i]));
        Check(i == offsets[s - 1] || std::pair(k[i - 1], v[i - 1]) < std::pair(k[i], v[i]));
      }
    }
  }

  TensorContainer<gpu, 1> original, keys;
  TensorContainer<gpu, 1, int32_t> values;
};

Times Flat(int32_t n) {
  Input input(n);
  const double time = input.Time([&] { SortByKey(input.keys, input.values); });
  input.CheckPairs({0, n});
  return {{"ours", time},
          {"CUB", CubSort(input.original, true)},
          {"Thrust", ThrustSort(input.original)}};
}

/// Offsets of segments of `length`; for 0, of lengths that follow a power law of exponent 1.1.
std::vector<int32_t> Offsets(int32_t length) {
  std::vector<int32_t> offsets = {0};
  while (offsets.back() < kSegmented) {
    const double tail = std::pow((Noise(-static_cast<int64_t>(offsets.size())) + 1) / 2, -1 / 1.1);
    offsets.push_back(static_cast<int32_t>(
        std::min<double>(kSegmented, offsets.back() + (length > 0 ? length : tail))));
  }
  return offsets;
}

Times Segmented(int32_t length, bool with_values, bool as_rows) {
  Input input(kSegmented);
  const auto offsets = Offsets(length);
  const auto cuts = Upload(offsets);
  const Shape<2> shape = Shape2(offsets.size() - 1, length);
  const Tensor<gpu, 2> key_rows(input.keys.dptr_, shape);
  const Tensor<gpu, 2, int32_t> value_rows(input.values.dptr_, shape);
  const auto time = [&](bool pairs) {
    return input.Time([&] {
      if (as_rows)
        return pairs ? kv::SegmentedSort(key_rows, value_rows) : kv::SegmentedSort(key_rows);
      pairs ? kv::SegmentedSort(input.keys, input.values, cuts)
            : kv::SegmentedSort(input.keys, cuts);
    });
  };
  Times times = {{"ours", time(true)}};
  input.CheckPairs(offsets);
  if (!with_values) {
    const auto sorted = Download(input.keys);
    times["ours"] = time(false);
    Check(Download(input.keys) == sorted);
  }
  if (length < 32 || length > 65536) {
    const double flat = CubSort(input.original, with_values);
    times.insert({{"CUB", flat}, {"must", (with_values ? 1.1 : 2) * flat}, {"goal", 0.92 * flat}});
  } else if (!as_rows) {
    times["CUB"] = CubSegmentedSort(input.original, cuts, with_values);
  }
  return times;
}

Times Vectorized(int32_t length, bool grouped) {
  Input input(kSegmented);
  const int32_t count = kSegmented / length;
  auto ids = Tabulate(kSegmented, [&](int32_t i) { return i / length; });
  if (!grouped) std::shuffle(ids.begin(), ids.end(), std::mt19937_64(1));
  const auto given = Upload(ids);
  const double time = Time([&] { VectorizedSort(input.keys, input.values); },
                           [&] {
                             input.keys = input.original;
                             input.values = given;
                           });
  const auto values = Download(input.keys);
  Check(Download(input.values) == Tabulate(kSegmented, [&](int32_t i) { return i / length; }));
  for (const int32_t segment : {0, count / 3, count - 1}) {
    std::vector<float> expected;
    for (int32_t i = 0; i < kSegmented; ++i) {
      if (ids[i] == segment) expected.push_back(Noise(i));
    }
    std::sort(expected.begin(), expected.end());
    Check(std::equal(expected.begin(), expected.end(), values.begin() + segment * length));
  }
  return {{"ours", time}};
}

void RegisterSegmented(int32_t length, Target keys, Target pairs) {
  for (const bool as_rows : {false, true}) {
    if (as_rows && keys.must == 0) continue;
    for (const bool with_values : {false, true}) {
      Register(std::string("SegmentedSort/") + (as_rows ? "rows/" : "offsets/") +
                   (length > 0 ? std::to_string(length) : "power_law") +
                   (with_values ? "/pairs" : "/keys"),
               with_values ? pairs : keys, [=] { return Segmented(length, with_values, as_rows); });
    }
  }
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  Register("SortByKey/1024", {13, 7}, [] { return Flat(1024); });
  Register("SortByKey/16384", {32, 18}, [] { return Flat(16384); });
  Register("SortByKey/65536", {38, 22}, [] { return Flat(65536); });
  Register("SortByKey/1048576", {98, 55}, [] { return Flat(1 << 20); });
  Register("SortByKey/2097152", {126, 100}, [] { return Flat(1 << 21); });
  Register("SortByKey/67108864", {2180, 1700}, [] { return Flat(1 << 26); });
  Register("VectorizedSort/grouped/32", {500, 200}, [] { return Vectorized(32, true); });
  Register("VectorizedSort/grouped/1024", {500, 200}, [] { return Vectorized(1024, true); });
  Register("VectorizedSort/grouped/65536", {1300, 800}, [] { return Vectorized(65536, true); });
  Register("VectorizedSort/shuffled/65536", {1300, 800}, [] { return Vectorized(65536, false); });
  RegisterSegmented(32, {70, 48}, {160, 100});
  RegisterSegmented(128, {80, 50}, {220, 130});
  RegisterSegmented(1024, {170, 100}, {380, 240});
  RegisterSegmented(4096, {300, 160}, {460, 320});
  RegisterSegmented(65536, {590, 350}, {900, 550});
  // These are held against a flat sort by CUB.
  for (const int32_t length : {kSegmented, kSegmented / 4, 1, 0}) RegisterSegmented(length, {}, {});
  // Shapes beside those that have targets, where a cliff would show.
  for (const int32_t n : {100, 10000000})
    Register("beside/SortByKey/" + std::to_string(n), {},
             [=] { return Times{{"ours", Flat(n).at("ours")}}; });
  for (const int32_t length : {7, 100, 1000}) {
    Register("beside/SegmentedSort/offsets/" + std::to_string(length) + "/pairs",
             length == 7 ? Target{150, 110} : Target{},
             [=] { return Times{{"ours", Segmented(length, true, false).at("ours")}}; });
  }
  return true;
}();

}  // namespace
}  // namespace bench::sort_bench
