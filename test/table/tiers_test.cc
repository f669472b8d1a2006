// Which rows lie on the GPU, and which in host memory.
#include "test/table/reference.h"

namespace test::tiers_test {
namespace {

class TwoTiers : public DeviceTest {
 protected:
  using Table = kv::HashTable<xpu, int64_t>;

  static constexpr int64_t kDim = 256, kOnGpu = 4096, kKeys = 3 * kOnGpu;

  Table Filled(int64_t rebalance_every = 0) {
    auto options = Options(kDim, kKeys, kv::Eviction::kLfu);
    options.gpu_bytes = kOnGpu * kDim * sizeof(float);
    options.rebalance_every = rebalance_every;
    Table table(options, stream());
    table.Insert(Make(Iota<int64_t>(kKeys)), Make(Shape2(kKeys, kDim), rows_));
    EXPECT_EQ(table.stats().host_bytes, xpu::kDevCPU ? 0U : 2U * options.gpu_bytes);
    return table;
  }

  int64_t OnGpu(const Table& table, const Table::Keys& keys) {
    const auto numbers = Empty<int32_t>(keys.shape_);
    table.FindRows(keys, numbers);
    const auto found = Read(numbers);
    return std::count_if(found.begin(), found.end(), [](int r) { return r >= 0 && r < kOnGpu; });
  }

  void ExpectRows(const Table& table) {
    EXPECT_TRUE(Evaluate(kv::lookup(table, Make(Iota<int64_t>(kKeys)))) == rows_);
  }

  std::vector<float> rows_ = Tabulate<float>(kKeys * kDim, [](int64_t i) { return i % 1009; });
};

TEST_F(TwoTiers, HotRowsMoveToTheGpu) {
  Table table = Filled();
  const auto hot = Make(Tabulate<int64_t>(1000, [](int64_t i) { return 12 * i; }));
  table.FindOrInsertRows(hot, Empty<int32_t>(hot.shape_));
  EXPECT_LT(OnGpu(table, hot), 1000);
  table.Rebalance();
  EXPECT_EQ(OnGpu(table, hot), 1000);
  ExpectRows(table);
}

TEST_F(TwoTiers, ALoopOnRowNumbersRebalancesOnlyIfItAsks) {
  Table table = Filled(/*rebalance_every=*/2);
  const auto hot = Make(Tabulate<int64_t>(1000, [](int64_t i) { return 12 * i; }));
  const auto numbers = Empty<int32_t>(hot.shape_);
  const auto out = Empty<float>(Shape2(1000, kDim));
  const auto hot_rows = Tabulate<float>(
      1000 * kDim, [&](int64_t i) { return rows_[i / kDim * 12 * kDim + i % kDim]; });
  for (const bool rebalances : {false, true}) {
    Table::Extras extras;
    extras.rebalances = rebalances;
    for (int step = 0; step < 3; ++step) {
      table.FindOrInsertRows(hot, numbers, extras);
      table.Gather(out, numbers);
      EXPECT_TRUE(Read(out) == hot_rows);
    }
    EXPECT_EQ(OnGpu(table, hot) == 1000, rebalances);
  }
  ExpectRows(table);
}

TEST_F(TwoTiers, APrefetchBringsABatchAndSparesHotRows) {
  Table table = Filled();
  const auto hot = Make(Iota<int64_t>(500));
  table.FindOrInsertRows(hot, Empty<int32_t>(hot.shape_));
  for (const int64_t n : {0, 1, 40, 700, 3000}) {
    auto keys = Integers<int64_t>(n, 0, kKeys - 1);
    keys.push_back(-1);
    table.Prefetch(Make(keys));
    EXPECT_EQ(OnGpu(table, Make(keys)), n);
    EXPECT_EQ(OnGpu(table, hot), 500);
  }
  const auto too_many = Make(Tabulate<int64_t>(kKeys / 2, [](int64_t i) { return 2 * i; }));
  table.Prefetch(too_many);
  EXPECT_EQ(OnGpu(table, too_many), kOnGpu);
  EXPECT_EQ(table.stats().step, 2U);
  ExpectRows(table);
}

}  // namespace
}  // namespace test::tiers_test
