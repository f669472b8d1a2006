#include <list>

#include "test/embedding/reference.h"
#include "test/table/fixture.h"

namespace test::hash_table_test {

struct Relu {
  MSHADOW_XINLINE static float Map(float a) { return a > 0 ? a : 0; }
};

struct Nonzero {
  MSHADOW_XINLINE static int64_t Map(int64_t a) { return a != 0 ? 1 : 0; }
};

struct AddOrRemove {
  detail::Index<int64_t> index;
  bool adds;

  MSHADOW_XINLINE void operator()(int64_t key) const {
    adds ? index.Add(key, 0) : void(index.Remove(key));
  }
};

// A user's own loop over a view.
struct FirstElements {
  kv::TableView<int64_t, float> view;
  float* out;

  MSHADOW_XINLINE void operator()(int64_t key) const {
    const float* row = view.Find(key);
    out[key] = row != nullptr ? *row : -1;
  }
};

namespace {

template <typename Pair>
using HashTableOf = DeviceTest;
using Pairs = testing::Types<std::pair<int64_t, float>, std::pair<uint64_t, bf16_t>,
                             std::pair<int32_t, double>, std::pair<int32_t, int8_t>,
                             std::pair<int64_t, int32_t>, std::pair<uint64_t, int64_t>>;
TYPED_TEST_SUITE(HashTableOf, Pairs);

TYPED_TEST(HashTableOf, NoKeyIsReserved) {
  using Key = typename TypeParam::first_type;
  using T = typename TypeParam::second_type;
  const KnownSalt salt;
  using Signed = std::numeric_limits<std::make_signed_t<Key>>;
  const std::vector<Key> all = {0,
                                Key(-1),
                                Key(-2),
                                Key(-3),
                                Key(-4),
                                Key(Signed::min()),
                                Signed::max(),
                                KeyWithHash<Key>(0)};
  const auto keys = this->Make(all), listed = this->template Empty<Key>(Shape1(8));
  const auto out = this->template Empty<T>(Shape2(8, 3)),
             rows = this->Make(Shape2(8, 3), Iota<T>(24));
  const auto found = this->template Empty<bool>(Shape1(8));
  kv::HashTable<xpu, Key, T> table(Options(3, 8), this->stream());
  table.Find(keys, out, found);
  EXPECT_THAT(this->Read(found), Each(0));
  EXPECT_THAT(this->Read(out), Each(T(0)));
  table.Insert(keys, rows);
  table.Accumulate(keys, rows);
  table.Find(keys, out, found);
  EXPECT_THAT(this->Read(found), Each(1));
  EXPECT_EQ(this->Read(out), Tabulate<T>(24, [](int64_t i) { return 2 * i; }));
  EXPECT_EQ(table.Export(0, listed), 8);
  EXPECT_THAT(this->Read(listed), testing::UnorderedElementsAreArray(all));
}

TEST_F(HashTableTest, TheLastDuplicateWinsWhole) {
  Table table(Options(64), stream());
  table.Insert(
      Filled(Shape1(4096), int64_t{7}),
      Make(Shape2(4096, 64), Tabulate<float>(4096 * 64, [](int64_t i) { return i / 64; })));
  EXPECT_EQ(table.size(), 1);
  EXPECT_THAT(Find(table, Keys(7, 1)), Each(4095));
  table.Accumulate(Filled(Shape1(4096), int64_t{8}), Filled(Shape2(4096, 64), 1.F));
  EXPECT_THAT(Find(table, Keys(8, 1)), Each(4096));
}

TEST_F(HashTableTest, AdmissionCountsDuplicates) {
  auto options = Options(1);
  options.admit_after = 3;
  Table table(options, stream());
  table.Insert(Make<int64_t>({5, 5, 5, 9}), Column(4));
  EXPECT_THAT(Exported(table), ElementsAre(5));
  table.Insert(Make<int64_t>({9, 9}), Column(2));
  EXPECT_THAT(Exported(table), ElementsAre(5, 9));
}

TEST_F(HashTableTest, AFloodOfRareKeysAdmitsNoneAndTakesNoMemory) {
  auto options = Options(1, 5000);
  options.admit_after = 2;
  options.waiting_keys = 64;
  Table table(options, stream());
  table.Reserve(5000);
  const size_t bytes = table.stats().device_bytes;
  for (int batch = 0; batch < 10; ++batch) table.Insert(Keys(batch * 3000, 3000), Column(3000));
  EXPECT_EQ(table.size(), 0);
  for (int batch = 0; batch < 2; ++batch) table.Insert(Keys(-5, 5), Column(5));
  EXPECT_THAT(Exported(table), ElementsAre(-5, -4, -3, -2, -1));
  EXPECT_EQ(table.stats().device_bytes, bytes);
}

TEST_F(HashTableTest, KeysWithOneHomeSurviveEachOthersErasure) {
  const KnownSalt salt;
  const auto colliding = Tabulate<int64_t>(40, [](int64_t i) { return KeyWithHash<int64_t>(~i); });
  const auto keys = Make(colliding);
  Table table(Options(1, 40), stream());
  table.Insert(keys, Column(40));
  table.Erase(keys.Slice(0, 39));
  table.Insert(keys.Slice(39, 40), Column(1));
  EXPECT_THAT(Exported(table), ElementsAre(colliding[39]));
  table.Erase(keys.Slice(39, 40));
  const auto found = Empty<bool>(Shape1(40));
  table.Contains(keys, found);
  EXPECT_THAT(Read(found), Each(0));
}

TEST_F(HashTableTest, ChurnLeavesNoTraceInMemoryOrProbes) {
  constexpr int64_t kKeys = 2000;
  Table table(Options(1), stream());
  auto keys = Keys(0, kKeys);
  const auto values = Column(kKeys);
  table.Insert(keys, values);
  const size_t bytes = table.stats().device_bytes;
  for (int round = 0; round < 100; ++round) {
    table.Erase(keys);
    table.Insert(keys += kKeys, values);
  }
  EXPECT_EQ(table.stats().device_bytes, bytes);
  EXPECT_EQ(Find(table, keys), Iota<float>(kKeys));

  // A miss goes on past a bucket only while its state counts keys that passed it.
  using Index = detail::Index<int64_t>;
  const auto buckets = Filled(Shape1(Index::BucketsFor(kKeys) * 16), 0U);
  const Index index{reinterpret_cast<detail::Bucket<int64_t>*>(buckets.dptr_),
                    Index::BucketsFor(kKeys), detail::Hasher::Draw()};
  for (const bool adds : {true, false})
    detail::ForEach(detail::Call<xpu>("test", stream()), kKeys, AddOrRemove{index, adds});
  const auto words = Read(buckets);
  EXPECT_THAT(Tabulate<uint32_t>(index.bucket_count, [&](int64_t i) { return words[16 * i + 15]; }),
              Each(0));
}

TEST_F(HashTableTest, EvictionsBooksBalance) {
  Table table(Options(1, 4096, kv::Eviction::kLru), stream());
  table.Insert(Keys(0, 4096), Column(4096));
  EXPECT_EQ(table.stats().evicted, 0U);
  table.Erase(Keys(0, 2048));
  Table::Extras extras;
  extras.held = Empty<bool>(Shape1(10000));
  extras.evicted = {Empty<int64_t>(Shape1(10000)), Empty<int64_t>(Shape1(1))};
  table.Insert(Keys(4096, 10000), Column(10000), extras);
  auto all = Exported(table);
  EXPECT_EQ(all.size(), 4096U);
  const auto evicted = Read(extras.evicted.keys);
  all.insert(evicted.begin(), evicted.begin() + Read(extras.evicted.count)[0]);
  const auto held = Read(extras.held);
  for (int64_t i = 0; i < 10000; ++i) {
    if (held[i] == 0) all.insert(4096 + i);
  }
  EXPECT_THAT(
      all, testing::ElementsAreArray(Tabulate<int64_t>(12048, [](int64_t i) { return 2048 + i; })));
}

TEST_F(HashTableTest, TheHitRateOnAZipfTraceIsThatOfExactLru) {
  constexpr int64_t kSize = 10000, kBatch = 256, kBatches = 600;
  const auto weights = Tabulate<double>(200000, [](int64_t i) { return std::pow(i + 1, -1.05); });
  std::discrete_distribution<int64_t> zipf(weights.begin(), weights.end());
  const auto trace =
      Tabulate<int64_t>(kBatch * kBatches, [&](int64_t /*i*/) { return zipf(random_); });
  std::list<int64_t> recent;
  std::unordered_map<int64_t, std::list<int64_t>::iterator> places;
  double hits = 0;
  for (const int64_t key : trace) {
    if (places.count(key) != 0) ++hits, recent.erase(places[key]);
    places[key] = recent.insert(recent.begin(), key);
    if (places.size() > kSize) places.erase(recent.back()), recent.pop_back();
  }

  Table table(Options(1, kSize, kv::Eviction::kLru), stream());
  const auto keys = Make(Shape2(kBatches, kBatch), trace);
  const auto rows = Empty<int32_t>(Shape1(kBatch));
  for (int64_t batch = 0; batch < kBatches; ++batch) table.FindOrInsertRows(keys[batch], rows);
  const kv::TableStats stats = table.stats();
  EXPECT_EQ(stats.lookups, trace.size());
  EXPECT_GT(stats.evicted, uint64_t{kSize});
  EXPECT_NEAR(static_cast<double>(stats.hits), hits, 0.01 * kBatch * kBatches);
}

TEST_F(HashTableTest, ALongBatchOfOldNewAndRepeatedKeysLeavesEachOnce) {
  constexpr int64_t kBatch = 100000, kUniverse = 150000;
  for (const int64_t max_size : {kUniverse, kBatch}) {
    Table table(Options(1, max_size, kv::Eviction::kLru), stream());
    std::set<int64_t> seen;
    for (int round = 0; round < 3; ++round) {
      const auto keys = Integers<int64_t>(kBatch, 0, kUniverse - 1);
      std::vector<float> last(kUniverse);
      for (int64_t i = 0; i < kBatch; ++i) last[keys[i]] = static_cast<float>(i);
      seen.insert(keys.begin(), keys.end());
      table.Insert(Make(keys), Column(kBatch));
      EXPECT_EQ(table.size(), std::min<int64_t>(max_size, seen.size()));
      EXPECT_EQ(Find(table, Make(keys)),
                Tabulate<float>(kBatch, [&](int64_t i) { return last[keys[i]]; }));
    }
  }
}

TEST_F(HashTableTest, PagesGiveEachKeyOnce) {
  Table table(Options(1), stream());
  table.Insert(Keys(-500, 1500), Column(1500));
  table.Erase(Keys(-500, 500));
  for (const int64_t page : {7, 33})
    EXPECT_THAT(Exported(table, page), testing::ElementsAreArray(Iota<int64_t>(1000)));
}

TEST_F(HashTableTest, LookupFusesIntoAnExpressionAndAViewOutlivesGrowth) {
  Table table(Options(2), stream());
  const auto view = table.view();
  table.Insert(Keys(1, 2), Make<float>(Shape2(2, 2), {1, -2, -3, 4}));
  table.Reserve(100000);
  const auto keys = Keys(0, 3);
  auto out = Empty<float>(Shape2(3, 2));
  out = F<Relu>(kv::lookup(table, keys) * 2.F);
  EXPECT_THAT(Read(out), ElementsAre(0, 0, 2, 0, 0, 8));
  out = kv::lookup(table, keys) - kv::row_max(kv::lookup(table, keys));
  EXPECT_THAT(Read(out), ElementsAre(0, 0, 0, -3, -7, 0));
  const auto firsts = Empty<float>(Shape1(3));
  detail::ForEach(detail::Call<xpu>("test", stream()), 3, FirstElements{view, firsts.dptr_});
  EXPECT_THAT(Read(firsts), ElementsAre(-1, 1, -3));
}

TEST_F(HashTableTest, HoldsABillionKeys) {
  if (xpu::kDevCPU || !RunLargeCases()) GTEST_SKIP() << "needs 45 GB on a GPU";
  constexpr int64_t kKeys = 1000000000, kBatch = kKeys / 100;
  kv::HashTable<xpu, int64_t, int32_t> table(Options(1, kKeys), stream());
  table.Reserve(kKeys);
  auto keys = Empty<int64_t>(Shape1(kBatch)), wrong = Filled(Shape1(1), int64_t{0});
  auto rows = Empty<int32_t>(Shape2(kBatch, 1));
  for (const bool inserts : {true, false}) {
    for (int64_t first = 1; first <= kKeys; first += kBatch) {
      const auto numbers = range<int64_t>(first, first + kBatch);
      const auto expected = reshape(tcast<int32_t>(numbers), rows.shape_);
      keys = numbers * int64_t{1000000007};
      inserts ? table.Insert(keys, rows = expected) : table.Find(keys, rows);
      wrong += sum_rows(F<Nonzero>(tcast<int64_t>(rows - expected)));
    }
  }
  EXPECT_EQ(table.size(), kKeys);
  EXPECT_THAT(Read(wrong), ElementsAre(0));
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
  for (int i = 0; i < Rounds(10000); ++i) table.FindOrInsertRows(keys, rows);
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
  table.Erase(Keys(0, 1000));
  EXPECT_THAT(Find(table, Keys(0, 1000)), Each(0));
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

}  // namespace
}  // namespace test::hash_table_test
