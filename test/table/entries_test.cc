// Whole entries in and out, and the calls that train rows under the table's lock.
#include "test/io/tables.h"

namespace test::entries_test {
namespace {

class EntriesTest : public FileTest {
 protected:
  using Listing = PlainTable<int64_t>::Listing;

  Table::Entries Room(index_t n, const kv::TableOptions& options) {
    return {Empty<int64_t>(Shape1(n)), Empty<int64_t>(Shape1(1)),
            Empty<float>(Shape2(n, options.dim)), Empty<uint64_t>(Shape1(n)),
            Empty<float>(Shape2(options.state_dim > 0 ? n : 0, options.state_dim))};
  }

  static std::vector<int64_t> KeysOf(const Table& table) {
    std::vector<int64_t> keys;
    for (const auto& entry : Contents(table)) keys.push_back(entry.first);
    return keys;
  }
};

TEST_F(EntriesTest, AnExportGoesIntoAnotherTableWholeAndPastAdmission) {
  for (const kv::Eviction eviction : kPolicies) {
    Table table(Busy(eviction), stream()), whole(Busy(eviction), stream()),
        paged(Busy(eviction, 0), stream());
    Train(table, 1, 20);
    const auto all = Room(100, table.options()), page = Room(7, table.options());
    table.Export(all);
    whole.Insert(all);
    for (int64_t first = 0; first < table.capacity() + 7; first += 7) {
      table.Export(first, page);
      paged.Insert(page);
    }
    EXPECT_GT(table.size(), 7);
    EXPECT_EQ(Contents(whole), Contents(table));
    EXPECT_EQ(Contents(paged), Contents(table));
    EXPECT_ERROR(table.Export(page); Wait(), "has room for 7");
    EXPECT_THAT(Read(page.count), ElementsAre(7));
  }
}

TEST_F(EntriesTest, WhatIsLeftOutStaysAndTheLastDuplicateWins) {
  kv::TableOptions options = Options(1, 0, kv::Eviction::kLfu);
  options.state_dim = 1;
  Table table(options, stream());
  const auto column = [&](const std::vector<float>& items) {
    return Make(Shape2(items.size(), 1), items);
  };
  table.Insert({Make<int64_t>({1, 1}), {}, column({2, 3}), Make<uint64_t>({4, 5}), column({6, 7})});
  table.Insert({Make<int64_t>({1, 2}), {}, column({8, 9})});
  EXPECT_EQ(Contents(table), (Listing{{1, {{8, 7}, 5}}, {2, {{9, 0}, 0}}}));
  EXPECT_ERROR(table.Insert({Make<int64_t>({3})}), "values has shape (0,0), not (1,1)");
  EXPECT_ERROR(table.Insert({Make<int64_t>({1}), Make<int64_t>({2}), column({8})});
               Wait(), "count of 2 is not within [0, 1]");
  EXPECT_EQ(table.size(), 2);
}

TEST_F(EntriesTest, EvictedEntriesPassToASecondTableInARecording) {
  const kv::TableOptions options = Options(1, 10, kv::Eviction::kLfu);
  Table first(options, stream()), second(Options(1, 15, kv::Eviction::kLfu), stream());
  first.Reserve(10), second.Reserve(15);
  auto keys = Make<int64_t>({-4, -3, -2, -1});
  auto rows = Empty<float>(Shape2(4, 1));
  Table::Extras extras;
  extras.evicted = Room(4, options);
  const Recording step(stream(), [&] {
    rows = reshape(tcast<float>(keys += 4), rows.shape_);
    first.Insert(keys, rows, extras);
    second.Insert(extras.evicted);
  });
  for (int i = 0; i < 8; ++i) step.Replay();
  EXPECT_EQ(Evaluate(kv::lookup(first, range<int64_t>(0, 32)) +
                     kv::lookup(second, range<int64_t>(0, 32))),
            Tabulate<float>(32, [](int64_t i) { return i < 7 ? 0 : i; }));
}

TEST_F(EntriesTest, ImportedScoresOrderEvictionAndAreNoSteps) {
  constexpr uint64_t kNanoseconds = 1700000000000000000;
  const kv::RawFiles files{folder_ / "keys", folder_ / "values", folder_ / "scores"};
  WriteFile(files.keys, BytesOf<int64_t>({1, 2, 3}));
  WriteFile(files.values, BytesOf<float>({1, 2, 3}));
  WriteFile(files.scores, BytesOf<uint64_t>({kNanoseconds + 9000000, 0, kNanoseconds}));
  Table table(Options(1, 4, kv::Eviction::kLru), stream()), resumed(table.options(), stream());
  for (int step = 0; step < 5; ++step) Fill(table, 50, 1);
  kv::ImportRaw(table, files);
  table.Expire(2);
  EXPECT_THAT(KeysOf(table), ElementsAre(1, 2, 3, 50));
  Fill(table, 50, 1);
  kv::Save(table, path_);
  kv::Load(resumed, path_);
  for (Table* each : {&table, &resumed}) {
    Fill(*each, 60, 2);
    EXPECT_THAT(KeysOf(*each), ElementsAre(1, 50, 60, 61));
    Fill(*each, 70, 1);
    EXPECT_THAT(KeysOf(*each), ElementsAre(50, 60, 61, 70));
    each->Expire(2);
    EXPECT_THAT(KeysOf(*each), ElementsAre(60, 61, 70));
  }
  EXPECT_EQ(Contents(resumed), Contents(table));
}

TEST_F(EntriesTest, AScoreGivenBetweenEvictionsTakesItsPlaceAmongTheVictims) {
  constexpr int64_t kKeys = 200;
  Table table(Options(1, kKeys, kv::Eviction::kLru), stream());
  const auto give = [&](const std::vector<int64_t>& keys, const std::vector<uint64_t>& scores) {
    table.Insert({Make(keys), {}, Filled(Shape2(keys.size(), 1), 1.F), Make(scores)});
  };
  give(Iota<int64_t>(kKeys), Tabulate<uint64_t>(kKeys, [](int64_t i) { return 10 * i; }));
  std::vector<int64_t> victims;
  for (int64_t step = 0; step < 7; ++step) {
    if (step == 2) give({2, 150}, {45, 35});
    const auto evicted = Room(1, table.options());
    table.FindOrInsert(Make<int64_t>({kKeys + step}), Empty<float>(Shape2(1, 1)),
                       {{}, {}, evicted});
    victims.push_back(Read(evicted.keys)[0]);
  }
  EXPECT_THAT(victims, ElementsAre(0, 1, 3, 150, 4, 2, 5));
}

TEST_F(EntriesTest, UpdateGivesTheBitsOfTheFreeCallAndMarksJustItsRows) {
  kv::TableOptions options = Options(5);
  options.state_dim = kv::StateDim<kv::Adagrad>(5);
  options.incremental = true;
  Table locked(options, stream()), plain(options, stream()), replica(options, stream());
  const auto keys = Make<int64_t>({3, 1000, 3, 7, 9, 7});
  const auto rows = Empty<int32_t>(keys.shape_), plain_rows = Empty<int32_t>(keys.shape_);
  const auto grad = Make(Shape2(6, 5), Reals<float>(30));
  const auto out = Empty<float>(grad.shape_), pooled = Empty<float>(Shape2(2, 5));
  Fill(locked, 0, 50), Fill(plain, 0, 50);
  kv::Save(locked, path_);
  locked.FindRows(keys, rows), plain.FindRows(keys, plain_rows);

  const kv::Bags<xpu, int32_t> bags(rows, 3), plain_bags(plain_rows, 3);
  const kv::Adagrad rule(0.5F);
  locked.Update(rule, rows, kv::lookup(locked, keys) * grad);
  kv::Update(rule, plain.values(), plain.state(), plain_rows, kv::lookup(plain, keys) * grad);
  locked.PoolBags(pooled, bags);
  locked.Update(rule, kv::Grouping<xpu>(rows, locked.capacity()), bags.Grad(pooled));
  kv::PoolBags(pooled, plain.values(), plain_bags);
  kv::Update(rule, plain.values(), plain.state(), plain_rows, plain_bags.Grad(pooled));
  EXPECT_EQ(Contents(locked), Contents(plain));
  locked.Gather(out, rows);
  EXPECT_EQ(Read(out), Evaluate(kv::lookup(plain, keys)));

  kv::SaveIncremental(locked, folder_ / "next");
  kv::Load(replica, path_);
  EXPECT_EQ(kv::Load(replica, folder_ / "next").entries, 3);
  EXPECT_EQ(Contents(replica), Contents(locked));
  EXPECT_ERROR(locked.Update(kv::Adam(1), rows, grad), "HashTable::Update: state has shape");
  EXPECT_ERROR(locked.Update(rule, Make<int32_t>({1 << 30}), grad.Slice(0, 1));
               Wait(), "out of range");
}

TEST_F(EntriesTest, AnUpdateBetweenTwoLoadsStaysInTheChain) {
  kv::TableOptions options = Options(1);
  options.incremental = true;
  Table table(options, stream()), second(options, stream()), third(options, stream());
  Fill(table, 0, 3);
  kv::Save(table, folder_ / "0");
  Fill(table, 3, 1);
  kv::SaveIncremental(table, folder_ / "1");
  kv::Load(second, folder_ / "0");
  second.Update(kv::Sgd(1), Make<int32_t>({0}), Filled(Shape2(1, 1), 1.F));
  second.values()[1] += 5.F;
  kv::Load(second, folder_ / "1");
  kv::SaveIncremental(second, folder_ / "2");
  for (const char* name : {"0", "1", "2"}) kv::Load(third, folder_ / name);
  EXPECT_EQ(Contents(third), Contents(second));
  EXPECT_NE(Contents(third), Contents(table));
}

}  // namespace
}  // namespace test::entries_test
