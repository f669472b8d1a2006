#if __has_include(<absl/container/flat_hash_map.h>)
#include <absl/container/flat_hash_map.h>
#endif

#include "mshadow_kv/sort.h"
#include "test/bench/checkpoint.h"

namespace bench {
namespace {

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

Times Find() {
  constexpr int32_t kKeys = 1 << 24, kBatch = 1 << 20, kDim = 16;
  kv::TableOptions options;
  options.dim = kDim;
  kv::HashTable<cpu, int64_t> table(options);
  table.Reserve(kKeys);
  TensorContainer<cpu, 1, int64_t> numbers(Shape1(kBatch)), keys(numbers);
  TensorContainer<cpu, 2> out(Shape2(kBatch, kDim));
  for (int64_t first = 0; first < kKeys; first += kBatch) {
    keys = F<Hash>(range<int64_t>(first, first + kBatch));
    table.Insert(keys, out = NoiseFrom<float>(first * kDim, out.shape_));
  }
  int64_t drawn = 0;
  const auto time = [&](const std::function<void()>& find) {
    const double taken = HostTime(find, [&] {
      drawn -= kBatch;
      keys = F<Hash>(numbers =
                         F<Below>(F<Hash>(range<int64_t>(drawn, drawn + kBatch)), int64_t{kKeys}));
    });
    for (const int64_t i : Samples(kBatch)) Check(out[i][1] == Noise(numbers[i] * kDim + 1));
    return taken;
  };
  const auto ours = [&] { return time([&] { table.Find(keys, out); }); };
  Times times = {{"ours", OnOneThread(ours)}, {"all_cores", ours()}};
#if __has_include(<absl/container/flat_hash_map.h>)
  TensorContainer<cpu, 2> rows(Shape2(kKeys, kDim));
  rows = NoiseFrom<float>(0, rows.shape_);
  absl::flat_hash_map<int64_t, int32_t> map(kKeys);
  for (int32_t i = 0; i < kKeys; ++i) map[Hash::Map(i)] = i;
  const double peer = time([&] {
    for (int32_t i = 0; i < kBatch; ++i)
      std::copy_n(rows[map.at(keys[i])].dptr_, kDim, out[i].dptr_);
  });
  times.insert({{"absl", peer}, {"must", peer / 1.3}, {"goal", peer / 2.5}});
#endif
  return times;
}

[[maybe_unused]] const bool kRegistered = [] {
  Register("cpu/HashTable/Find/1048576/16", {}, Find);
  Register("cpu/SortByKey/4194304", {}, SortPairs);
  return RegisterCheckpoints<cpu>("cpu/checkpoint/");
}();

}  // namespace
}  // namespace bench
