// A table among several streams, threads and GPUs, and in graphs.
#include <thread>

#include "test/embedding/reference.h"
#include "test/table/fixture.h"

namespace test::streams_test {
namespace {

TEST_F(HashTableTest, CallsFollowASlowProducerWithNoWait) {
  Table table(Options(1), stream());
  auto slow = Empty<float>(Shape2(2000, 2000));
  auto keys = Empty<int64_t>(Shape1(50000));
  const auto values = Column(50000), out = Empty<float>(Shape2(50000, 1));
  TestStream reader;
  for (int i = 0; i < 5; ++i) slow = slow.T();
  keys = range<int64_t>(0, 50000);
  table.Insert(keys, values);
  table.Find({keys.dptr_, keys.shape_, reader.get()}, out);
  table.Erase(keys);
  reader.get()->Wait();
  EXPECT_EQ(Read(out), Iota<float>(50000));
  EXPECT_EQ(table.size(), 0);
}

TEST_F(HashTableTest, AKeyIsNeverVisibleBeforeItsRow) {
  constexpr index_t kKeys = 500, kDim = 40, kRounds = 20;
  Table table(Options(kDim), stream());
  const auto keys = Keys(0, kKeys * kRounds);
  const Tensor<xpu, 2> rows[] = {Filled(Shape2(kKeys, kDim), 1.F),
                                 Filled(Shape2(kKeys, kDim), 2.F)};
  const auto seen = Empty<float>(Shape3(kRounds, kKeys, kDim));
  const auto missing = Filled(Shape2(1, kDim), -1.F);
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int role = 0; role < 3; ++role) {
    threads.emplace_back([&, role] {
      TestStream own;
      for (index_t round = 0; round < kRounds; ++round) {
        const Table::Keys batch(keys.dptr_ + round * kKeys, Shape1(kKeys), own.get());
        role < 2 ? table.Insert(batch, rows[role]) : table.Find(batch, seen[round], missing);
      }
      own.get()->Wait();
    });
  }
  for (std::thread& thread : threads) thread.join();
  const auto got = Read(seen);
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_TRUE(got[i] == got[i - i % kDim] && got[i] != 0) << "element " << i << " is " << got[i];
  }
  EXPECT_EQ(table.size(), kKeys * kRounds);
}

TEST_F(HashTableTest, ARecordedTrainingStepReplaysOnNewIds) {
  constexpr index_t kDim = 12;
  for (const index_t n : {300, 20000}) {
    auto options = Options(kDim);
    options.state_dim = kv::StateDim<kv::Adagrad>(kDim);
    options.initializer = kv::Initializer::Constant(1);
    Table table(options, stream());
    table.Reserve(5 * n);
    const auto keys = Keys(0, n);
    const auto rows = Empty<int32_t>(Shape1(n));
    const auto out = Empty<float>(Shape2(n, kDim));
    const auto rate = Make<float>({0});
    const auto step = [&] {
      table.FindOrInsertRows(keys, rows);
      kv::Gather(out, table.values(), rows);
      kv::Update(kv::Adagrad(rate), table.values(), table.state(), rows, out);
    };
    step();
    table.Clear();
    const Recording recording(stream(), step);

    struct Entry {
      double weight = 1, squares = 0;
    };
    std::map<int64_t, Entry> model;
    for (int replay = 1; replay <= 4; ++replay) {
      auto ids = SkewedIds<int64_t>(n, 10 * n);
      for (int64_t& id : ids) id = id * 1000003 - (int64_t{1} << 40);
      Write(keys, ids);
      Write(rate, {0.125F / static_cast<float>(replay)});
      recording.Replay();
      for (const auto& [id, count] : SumsById<double>(ids, std::vector<double>(n, 1), 1)) {
        Entry& entry = model[id];
        const double grad = count[0] * entry.weight;
        entry.squares += grad * grad;
        entry.weight -= 0.125 / replay * grad / (std::sqrt(entry.squares) + 1e-8);
      }
      ExpectNear(Find(table, keys),
                 Tabulate<double>(n * kDim, [&](int64_t i) { return model[ids[i / kDim]].weight; }),
                 1e-5);
    }
    EXPECT_EQ(table.size(), static_cast<int64_t>(model.size()));
  }
}

TEST_F(HashTableTest, ARecordedInsertEvictsOnEveryReplay) {
  Table table(Options(1, 100, kv::Eviction::kLru), stream());
  table.Reserve(100);
  auto keys = Keys(-30, 30);
  const auto values = Column(30);
  const Recording insert(stream(), [&] { table.Insert(keys += 30, values); });
  for (int replay = 0; replay < 10; ++replay) insert.Replay();
  EXPECT_THAT(Exported(table),
              testing::ElementsAreArray(Tabulate<int64_t>(100, [](int64_t i) { return 200 + i; })));
}

TEST_F(HashTableTest, AReplayReportsOverflowAndSurvivesGrowth) {
  Table table(Options(1), stream());
  table.Reserve(100);
  auto keys = Keys(0, 60);
  const auto values = Column(60);
  table.Insert(keys, values);
  const Recording insert(stream(), [&] { table.Insert(keys, values); });
  keys += 60;
  if (!xpu::kDevCPU) {
    EXPECT_ERROR(insert.Replay(); Wait(), "full at 100 keys and refused 20");
  }
  table.Reserve(1000000);
  insert.Replay();
  EXPECT_EQ(table.size(), 120);
  EXPECT_EQ(Find(table, keys), Iota<float>(60));
}

TEST_F(HashTableTest, RunsOnItsOwnGpuAndLeavesTheCurrentOne) {
  if (DeviceCount<xpu>() < 2) GTEST_SKIP() << "needs two GPUs";
  Table table(Options(1), stream());
  const auto keys = Keys(0, 10);
  const auto values = Column(10);
  SetDevice<xpu>(1);
  Stream<xpu>* const current = DefaultStream<xpu>();
  table.Insert(keys, values);
  EXPECT_EQ(DefaultStream<xpu>(), current);
  SetDevice<xpu>(0);
  EXPECT_EQ(Find(table, keys), Iota<float>(10));
}

}  // namespace
}  // namespace test::streams_test
