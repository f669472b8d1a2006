#include "mshadow_kv/hash_table.h"

#include <algorithm>
#include <thread>
#include <unordered_map>

#include "test/embedding/reference.h"

namespace test {
namespace {

kv::TableOptions Options(int64_t dim, int64_t max_size = 0) {
  kv::TableOptions options;
  options.dim = dim;
  options.max_size = max_size;
  return options;
}

template <typename Pair>
using HashTableOf = DeviceTest;
using Pairs = testing::Types<std::pair<int64_t, float>, std::pair<uint64_t, half_t>,
                             std::pair<int32_t, double>, std::pair<uint32_t, int8_t>>;
TYPED_TEST_SUITE(HashTableOf, Pairs);

TYPED_TEST(HashTableOf, AgreesWithAMapUnderRandomCalls) {
  using Key = typename TypeParam::first_type;
  using T = typename TypeParam::second_type;
  for (const index_t dim : {1, 3, 16, 65}) {
    auto options = Options(dim);
    options.initializer = kv::Initializer::Constant(7);
    kv::HashTable<xpu, Key, T> table(options, this->stream());
    std::unordered_map<Key, std::vector<T>> model;
    for (int step = 0; step < 60; ++step) {
      const index_t n = this->Uniform(0, step % 20 == 19 ? 5000 : 3 * step);
      const auto keys = Tabulate<Key>(
          n, [&](int64_t) { return this->Uniform(0, n + step) * 0x9e3779b97f4a7c15ULL; });
      const auto rows = this->template Integers<T>(n * dim, -100, 100);
      const auto row_of = [&](index_t i) {
        return std::vector<T>(&rows[i * dim], &rows[i * dim] + dim);
      };
      const Layout layout = kLayouts[step % 3];
      const auto tk = this->Make(keys, layout);
      const auto given = this->Make(Shape2(n, dim), rows, layout);
      const auto out = this->template Empty<T>(Shape2(n, dim), layout);
      const auto found = this->template Empty<bool>(Shape1(n));
      const int64_t action = this->Uniform(0, 12);
      if (action < 4) {
        table.Insert(tk, given);
        for (index_t i = 0; i < n; ++i) model[keys[i]] = row_of(i);
      } else if (action < 8) {
        table.FindOrInsert(tk, out);
        for (const Key key : keys) model.try_emplace(key, dim, T(7));
      } else if (action == 8) {
        table.Clear();
        model.clear();
      }
      if (action < 4 || action >= 8) {
        table.Find(tk, out, found, given);
        EXPECT_EQ(this->Read(found),
                  Tabulate<uint8_t>(n, [&](int64_t i) { return model.count(keys[i]); }));
      }
      ASSERT_EQ(this->Read(out), Tabulate<T>(n * dim,
                                             [&](int64_t i) {
                                               return model.count(keys[i / dim])
                                                          ? model[keys[i / dim]][i % dim]
                                                          : rows[i];
                                             }))
          << "step " << step;
      ASSERT_EQ(table.size(), static_cast<int64_t>(model.size()));
      this->FreeTensors();
    }
  }
}

TYPED_TEST(HashTableOf, NoKeyIsReserved) {
  using Key = typename TypeParam::first_type;
  using T = typename TypeParam::second_type;
  using Signed = std::numeric_limits<std::make_signed_t<Key>>;
  const auto keys = this->template Make<Key>(
      {0, Key(-1), Key(-2), Key(-3), Key(-4), Key(Signed::min()), Signed::max()});
  const auto out = this->template Empty<T>(Shape2(7, 1));
  const auto found = this->template Empty<bool>(Shape1(7));
  kv::HashTable<xpu, Key, T> table(Options(1), this->stream());
  table.Find(keys, out, found);
  EXPECT_THAT(this->Read(found), Each(0));
  EXPECT_THAT(this->Read(out), Each(T(0)));
  table.Insert(keys, this->Make(Shape2(7, 1), Iota<T>(7)));
  table.Find(keys, out, found);
  EXPECT_THAT(this->Read(found), Each(1));
  EXPECT_EQ(this->Read(out), Iota<T>(7));
}

class HashTableTest : public DeviceTest {
 protected:
  using Table = kv::HashTable<xpu, int64_t, float>;

  Tensor<xpu, 1, int64_t> Keys(int64_t first, int64_t n, int64_t step = 1) {
    return Make(Tabulate<int64_t>(n, [&](int64_t i) { return (first + i) * step; }));
  }
  Tensor<xpu, 2> Column(int64_t n) { return Make(Shape2(n, 1), Iota<float>(n)); }

  std::vector<float> Find(const Table& table, const Table::Keys& keys) {
    const auto out = Empty<float>(Shape2(keys.size(0), table.options().dim));
    table.Find(keys, out);
    return Read(out);
  }
};

TEST_F(HashTableTest, TheLastDuplicateWinsWhole) {
  Table table(Options(64), stream());
  table.Insert(
      Filled(Shape1(4096), int64_t{7}),
      Make(Shape2(4096, 64), Tabulate<float>(4096 * 64, [](int64_t i) { return i / 64; })));
  EXPECT_EQ(table.size(), 1);
  EXPECT_THAT(Find(table, Keys(7, 1)), Each(4095));
}

TEST_F(HashTableTest, OneRowOfDefaultsServesAllKeys) {
  Table table(Options(2), stream());
  table.Insert(Keys(1, 1), Make<float>(Shape2(1, 2), {1, 2}));
  const auto out = Empty<float>(Shape2(3, 2));
  table.Find(Keys(0, 3), out, Make<float>(Shape2(1, 2), {8, 9}));
  EXPECT_THAT(Read(out), ElementsAre(8, 9, 1, 2, 8, 9));
}

TEST_F(HashTableTest, ANewRowDependsOnSeedAndKeyAlone) {
  const auto rows = [&](const kv::Initializer& initializer, uint64_t seed, int64_t others) {
    auto options = Options(10);
    options.initializer = initializer;
    options.seed = seed;
    Table table(options, stream());
    table.FindOrInsert(Keys(5000 - others, others), Empty<float>(Shape2(others, 10)));
    table.FindOrInsert(Keys(0, 5000), Empty<float>(Shape2(5000, 10)));
    return Find(table, Keys(0, 5000));
  };
  const auto moment = [](const std::vector<float>& items, int power) {
    double sum = 0;
    for (const float item : items) sum += std::pow(item - 1, power);
    return sum / static_cast<double>(items.size());
  };
  const auto normal = rows(kv::Initializer::Normal(1, 2), 1, 0);
  EXPECT_EQ(normal, rows(kv::Initializer::Normal(1, 2), 1, 777));
  EXPECT_NE(normal, rows(kv::Initializer::Normal(1, 2), 2, 0));
  EXPECT_NEAR(moment(normal, 1), 0, 0.04);
  EXPECT_NEAR(moment(normal, 2), 4, 0.1);
  EXPECT_NEAR(moment(normal, 4), 48, 3);
  const auto uniform = rows(kv::Initializer::Uniform(-2, 4), 1, 0);
  EXPECT_THAT(uniform, Each(AllOf(testing::Ge(-2), testing::Le(4))));
  EXPECT_NEAR(moment(uniform, 2), 3, 0.06);
}

TEST_F(HashTableTest, GrowthMovesNoRowAndKeepsPatternedKeys) {
  Table table(Options(1), stream());
  const auto rows = Empty<int32_t>(Shape1(10));
  table.Insert(Keys(0, 10, int64_t{1} << 32), Column(10));
  table.FindRows(Keys(0, 10, int64_t{1} << 32), rows);
  const auto early = table.values();
  const auto many = Keys(10, 700000, int64_t{1} << 32);
  table.Insert(many, Column(700000));
  EXPECT_EQ(table.size(), 700010);
  EXPECT_EQ(table.values().dptr_, early.dptr_);
  EXPECT_EQ(table.values().size(0), table.capacity());
  EXPECT_EQ(Find(table, many), Iota<float>(700000));
  auto out = Empty<float>(Shape2(10, 1));
  out = take(rows, table.values());
  EXPECT_EQ(Read(out), Iota<float>(10));
}

TEST_F(HashTableTest, TheSameKeysCauseNoGrowth) {
  Table table(Options(1), stream());
  const auto keys = Keys(0, 100);
  const auto rows = Empty<int32_t>(Shape1(100));
  table.Reserve(200);
  table.FindOrInsertRows(keys, rows);
  const int allocations = allocator_.allocations;
  for (int i = 0; i < 10000; ++i) table.FindOrInsertRows(keys, rows);
  EXPECT_EQ(table.size(), 100);
  EXPECT_EQ(table.capacity(), 200);
  EXPECT_EQ(allocator_.allocations, allocations);
}

TEST_F(HashTableTest, AFailedAllocationChangesNothing) {
  const auto many = Keys(100, 200000);
  const auto values = Column(200000);
  for (int k = 0;; ++k) {
    TestAllocator allocator;
    bool failed = false;
    {
      TestStream own(&allocator);
      Table table(Options(1), own.get());
      table.Insert(Keys(0, 100), Column(100));
      allocator.fail_in = k;
      const std::string error =
          ErrorOf([&] { table.Insert({many.dptr_, many.shape_, own.get()}, values); });
      failed = error != "no error";
      EXPECT_THAT(error, HasSubstr(failed ? "out of memory" : ""));
      EXPECT_EQ(table.size(), failed ? 100 : 200100);
      EXPECT_EQ(Find(table, Keys(0, 100)), Iota<float>(100));
    }
    EXPECT_EQ(allocator.live, 0);
    if (failed) continue;
    EXPECT_GE(k, 2);
    break;
  }
  Table wide(Options(1 << 20), stream());
  EXPECT_ERROR(wide.Reserve(1 << 30), "out of memory");
  EXPECT_EQ(wide.size(), 0);
}

TEST_F(HashTableTest, AFullTableRefusesByBatchPosition) {
  Table table(Options(1, 128), stream());
  table.Insert(Keys(0, 126), Column(126));
  const auto rows = Empty<int32_t>(Shape1(6));
  EXPECT_ERROR(table.FindOrInsertRows(Make<int64_t>({900, 5, 800, 700, 900, 700}), rows);
               Wait(), "full at 128 keys and refused 1 new");
  const auto got = Read(rows);
  EXPECT_THAT(got, ElementsAre(testing::Ge(0), testing::Ge(0), testing::Ge(0), -1, got[0], -1));
  EXPECT_ERROR(table.Insert(Keys(125, 3), Column(3)); Wait(), "refused 2 new");
  EXPECT_THAT(Find(table, Keys(124, 4)), ElementsAre(124, 0, 0, 0));
  EXPECT_EQ(table.size(), 128);
  table.Clear();
  table.Insert(Keys(1000, 128), Column(128));
  EXPECT_EQ(Find(table, Keys(1000, 128)), Iota<float>(128));
}

TEST_F(HashTableTest, MistakesThrowBeforeAnythingChanges) {
  EXPECT_ERROR(Table(Options(0), stream()), "HashTable: dim 0 is not within");
  EXPECT_ERROR(Table(Options(1, int64_t{1} << 31), stream()), "max_size 2147483648");
  Table table(Options(2, 10), stream());
  const auto out = Empty<float>(Shape2(3, 2));
  EXPECT_ERROR(table.Insert(Keys(0, 3), Column(3)),
               "HashTable::Insert: values has shape (3,1), not (3,2)");
  EXPECT_ERROR(table.Find(Keys(0, 3), out, Empty<bool>(Shape1(2))), "found has shape (2,)");
  EXPECT_ERROR(table.Find(Keys(0, 3), out, Empty<float>(Shape2(2, 2))), "defaults has shape (2,2)");
  EXPECT_ERROR(table.FindOrInsertRows(Keys(0, 3), Empty<int32_t>(Shape1(4))),
               "rows has shape (4,)");
  EXPECT_ERROR(table.Reserve(11), "11 keys are not within [0, 10]");
  if (!xpu::kDevCPU) {
    std::vector<int64_t> pageable(3);
    EXPECT_ERROR(table.FindOrInsert({pageable.data(), Shape1(3)}, out), "pageable host memory");
  }
  EXPECT_EQ(table.size(), 0);
}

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
  reader.get()->Wait();
  EXPECT_EQ(Read(out), Iota<float>(50000));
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
}  // namespace test
