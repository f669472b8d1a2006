// Memory follows the distinct keys, and admission remembers as many as it is told to.
#include <thread>

#include "test/table/reference.h"

namespace test::memory_test {
namespace {

class TableMemory : public DeviceTest {
 protected:
  using Table = kv::HashTable<xpu, int64_t>;

  static kv::TableOptions Admitting(int64_t waiting_keys, int64_t after = 2) {
    kv::TableOptions options = Options(1);
    options.admit_after = after;
    options.waiting_keys = waiting_keys;
    return options;
  }

  // Looks up the keys in [first, end), adding them, in batches of `batch`.
  void Touch(Table& table, int64_t first, int64_t end, int64_t batch) {
    const auto keys = Make(Tabulate<int64_t>(end - first, [&](int64_t i) { return first + i; }));
    const auto rows = Empty<int32_t>(keys.shape_);
    for (int64_t at = 0; at < keys.size(0); at += batch) {
      const int64_t stop = std::min<int64_t>(keys.size(0), at + batch);
      table.FindOrInsertRows(keys.Slice(at, stop), rows.Slice(at, stop));
    }
  }
};

TEST_F(TableMemory, AnEmptyTableTakesAlmostNoneAndAnswersEveryCall) {
  kv::TableOptions options = Admitting(1 << 20);
  options.dim = options.state_dim = 3;
  options.eviction = kv::Eviction::kLfu;
  options.incremental = true;
  Table table(options, stream());
  const auto keys = Make<int64_t>({1, 2});
  const auto rows = Empty<int32_t>(keys.shape_);
  const auto out = Empty<float>(Shape2(2, 3));
  table.Erase(keys), table.Expire(0), table.Rebalance(), table.Clear(), table.Assign(keys, out);
  table.FindRows(keys, rows);
  table.Update(kv::Adagrad(1), rows, out);
  table.Gather(out, rows);
  EXPECT_THAT(Read(out), Each(0));
  EXPECT_THAT(Evaluate(kv::lookup(table, keys)), Each(0));
  EXPECT_EQ(table.Export(0, keys), 0);
  EXPECT_LT(table.stats().device_bytes, 1U << 16);
}

// Their few misses are listed apart, and must keep their order.
TEST_F(TableMemory, LongBatchesWithFewNewKeys) {
  constexpr int64_t kLength = 70000, kOld = 100, kNew = 3000;
  const auto keys = Tabulate<int64_t>(
      kLength, [&](int64_t i) { return i % 10 == 0 ? kOld + i / 20 % kNew : i % kOld; });
  for (const int64_t room : {kLength, kNew / 2}) {
    for (const int64_t admit_after : {1, 2}) {
      auto options = Admitting(1 << 20, admit_after);
      options.max_size = kOld + room;
      Table table(options, stream());
      Touch(table, 0, kOld, kOld), Touch(table, 0, kOld, kOld);
      const auto rows = Empty<int32_t>(Shape1(kLength)), again = Empty<int32_t>(rows.shape_);
      Table::Extras extras;
      extras.held = Empty<bool>(rows.shape_);
      table.FindOrInsertRows(Make(keys), rows, extras);
      table.FindRows(Make(keys), again);
      EXPECT_TRUE(Read(rows) == Read(again));
      EXPECT_EQ(table.size(), kOld + std::min(room, kNew));
      EXPECT_TRUE(Read(extras.held) ==
                  Tabulate<uint8_t>(kLength, [&](int64_t i) { return keys[i] < kOld + room; }));
    }
  }
}

TEST_F(TableMemory, AReadRecordedWhileEmptySeesLaterRows) {
  Table table(Options(5), stream());
  const auto keys = Make<int64_t>({1, 2, 3});
  const auto out = Empty<float>(Shape2(3, 5), Layout::kPadded);
  const Recording find(stream(), [&] { table.Find(keys, out); });
  table.Insert(keys, Make(out.shape_, Iota<float>(15)));
  find.Replay();
  EXPECT_EQ(Read(out), Iota<float>(15));
}

TEST_F(TableMemory, CapacityFollowsDistinctKeysAndNotABatchsLength) {
  constexpr index_t kLength = 1 << 18;
  Table table(Options(64), stream());
  const auto rows = Empty<int32_t>(Shape1(kLength));
  for (const int64_t distinct : {100, 100, 5000, 5001, 60000}) {
    table.FindOrInsertRows(
        Make(Tabulate<int64_t>(kLength, [&](int64_t i) { return i % distinct; })), rows);
    EXPECT_EQ(table.size(), distinct);
    EXPECT_LE(table.capacity(), 4 * distinct + 4000);
    EXPECT_THAT(Read(rows), Each(AllOf(testing::Ge(0), testing::Lt(distinct))));
  }
}

#ifdef __CUDACC__
// As a framework's: work that is queued on its stream still writes the blocks that it hands out.
struct RecyclingAllocator : TestAllocator {
  void* Allocate(size_t bytes) override {
    void* data = TestAllocator::Allocate(bytes);
    const auto pause = [](void* /*none*/) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    };
    EXPECT_EQ(cudaLaunchHostFunc(stream, pause, nullptr), cudaSuccess);
    EXPECT_EQ(cudaMemsetAsync(data, 0, bytes, stream), cudaSuccess);
    return data;
  }
  cudaStream_t stream = nullptr;
};

TEST_F(TableMemory, GrowthOnAnotherStreamFollowsTheWorkOfTheAllocatorsStream) {
  RecyclingAllocator allocator;
  TestStream home(&allocator);
  allocator.stream = home.get()->stream_;
  Table table(Options(1), home.get());
  const auto keys = Make(Iota<int64_t>(5000));
  const auto rows = Empty<int32_t>(keys.shape_);
  table.FindOrInsertRows(keys, rows);
  home.get()->Wait();
  table.FindRows(keys, rows);
  EXPECT_THAT(Read(rows), Each(testing::Ge(0)));
}
#endif

TEST_F(TableMemory, KeysThatWaitTakeNoRows) {
  kv::TableOptions options = Admitting(1 << 20);
  options.dim = 1024;
  Table table(options, stream());
  Touch(table, 0, 50000, 50000);
  EXPECT_LT(table.stats().device_bytes, 16U << 20);
}

TEST_F(TableMemory, AdmissionRemembersEveryOneOfWaitingKeys) {
  for (const int64_t waiting : {1, 100, 9000}) {
    for (const int64_t batch : {500, 20000}) {
      Table table(Admitting(waiting, 3), stream());
      Touch(table, -3 * waiting, 0, batch);  // Older keys, which fill the list.
      for (int pass = 0; pass < 3; ++pass) {
        EXPECT_EQ(table.size(), 0);
        Touch(table, 0, waiting, batch);
      }
      EXPECT_EQ(table.size(), waiting);
    }
  }
}

TEST_F(TableMemory, WhichKeysAreForgottenDependsOnNoSalt) {
  std::vector<std::vector<float>> outcomes;
  for (int run = 0; run < 2; ++run) {
    kv::TableOptions options = Admitting(200);
    options.initializer = kv::Initializer::Constant(1);
    Table table(options, stream());
    if (run == 1) table.Reserve(5000);
    for (int pass = 0; pass < 2; ++pass) Touch(table, 0, 3000, 3000);
    EXPECT_EQ(table.size(), 200);
    outcomes.push_back(Evaluate(kv::lookup(table, range<int64_t>(0, 3000))));
  }
  EXPECT_EQ(outcomes[0], outcomes[1]);
}

TEST_F(TableMemory, ARecordingAdmitsKeysOnceItsRoomIsReserved) {
  Table table(Admitting(1000), stream());
  auto keys = Make(Iota<int64_t>(500));
  const auto rows = Empty<int32_t>(keys.shape_);
  const Recording step(stream(), [&] { table.FindOrInsertRows(keys, rows); });
  if (!xpu::kDevCPU) {
    EXPECT_ERROR(step.Replay(); Wait(), "Reserve() before a capture");
  }
  table.Reserve(500);
  step.Replay();
  EXPECT_EQ(table.size(), 0);
  step.Replay();
  EXPECT_EQ(table.size(), 500);
}

// The states of an index's buckets count how often a probe went past them.
TEST_F(TableMemory, KeysInTheOrderOfOneHashSpreadUnderAnother) {
  constexpr int64_t kKeys = 4000;
  using Index = detail::Index<int64_t>;
  const detail::Hasher first = detail::Hasher::Draw();
  std::vector<detail::Bucket<int64_t>> buckets(Index::BucketsFor(kKeys));
  const Index index{buckets.data(), Index::BucketsFor(kKeys), detail::Hasher::Draw()};
  for (int64_t i = 0; i < kKeys; ++i) index.Add(first.KeyOf<int64_t>(i << 40), 0);
  int64_t passes = 0;
  for (const auto& bucket : buckets) passes += bucket.state / bucket.kOnePassed;
  EXPECT_LT(passes, kKeys / 2);
}

}  // namespace
}  // namespace test::memory_test
