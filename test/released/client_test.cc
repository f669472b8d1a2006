// A client of release 0.1.0: its public names, the order of its structs' fields, and its files.
// Nothing here may be changed to suit a later release.
#include "mshadow_kv/reduction_map.h"
#include "test/io/tables.h"

namespace test {

struct ScoreBelow {
  uint64_t bound;
  MSHADOW_XINLINE bool operator()(int64_t /*key*/, uint64_t score) const { return score < bound; }
};

namespace {

using Released = FileTest;
using Listing = PlainTable<int64_t>::Listing;

std::string Stored(const std::string& name) {
  return std::filesystem::path(__FILE__).parent_path() / "0.1.0" / name;
}

TEST_F(Released, AFullCheckpointAndItsIncrementOpen) {
  Table table(kv::Inspect(Stored("tiny.safetensors")).options, stream());
  EXPECT_EQ(kv::Load(table, Stored("tiny.safetensors")).notes, (kv::Notes{{"epoch", "1"}}));
  EXPECT_EQ(Contents(table), (Listing{{-1, {{1, 2, 0.5}, 2}}, {7, {{3, 4, 0.25}, 3}}}));
  kv::Load(table, Stored("tiny_increment.safetensors"));
  EXPECT_EQ(Contents(table), (Listing{{7, {{5, 6, 0.25}, 4}}}));
  Fill(table, 8, 2);  // 9 had been seen once, and needs two.
  EXPECT_THAT(Contents(table), ElementsAre(testing::Key(7), testing::Key(9)));
  EXPECT_EQ(table.stats().step, 3U);
}

TEST_F(Released, AChainOpensAndGoesOn) {
  const kv::TableOptions options = kv::Inspect(Stored("chain-0.safetensors")).options;
  Table table(options, stream()), replica(options, stream());
  for (const char* name : {"chain-0.safetensors", "chain-1.safetensors", "chain-2.safetensors"})
    kv::Load(table, Stored(name)), kv::Load(replica, Stored(name));
  EXPECT_EQ(Contents(table), (Listing{{1, {{4, 4, -3, -3}, 2}},
                                      {3, {{7, 7, -6, -6}, 1}},
                                      {5, {{16, 16, -15, -15}, 4}},
                                      {6, {{13, 13, -12, -12}, 3}},
                                      {10, {{11, 11, -10, -10}, 3}}}));
  Fill(table, 12, 3);  // 12 and 13 were waiting, and 3 is the oldest.
  kv::SaveIncremental(table, path_);
  EXPECT_EQ(kv::Load(replica, path_).erased, 1);
  EXPECT_EQ(Contents(replica), Contents(table));
  EXPECT_EQ(replica.size(), 6);
}

TEST_F(Released, EveryCallOfATableCompilesAndMeansTheSame) {
  const kv::TableOptions options{
      1, 1, 3, kv::Initializer::Constant(1), 7, kv::Eviction::kCustom, 1, 16, 0, 32, true};
  Table table(options, stream());
  const float* first_row = table.values().dptr_;
  const Table::Keys keys = Make<int64_t>({4, 5, 6});
  const Table::Values ones = Filled(Shape2(3, 1), 1.F), out = Empty<float>(ones.shape_);
  const Table::Found found = Empty<bool>(keys.shape_);
  const Table::Rows rows = Empty<int32_t>(keys.shape_);
  const Table::Scores scores = Make<uint64_t>({30, 10, 20});
  const Table::Entries page{Empty<int64_t>(keys.shape_), Empty<int64_t>(Shape1(1)), out,
                            Empty<uint64_t>(keys.shape_), Empty<float>(ones.shape_)};
  table.Reserve(3);
  table.Insert(keys, ones, {scores, found, page});
  table.Assign(keys, ones);
  table.Accumulate(keys, ones);
  table.FindOrInsert(keys, out);
  table.FindOrInsertRows(keys, rows);
  kv::Save(table, path_);
  kv::Update(kv::Sgd(1), table.values(), rows.Slice(0, 1), ones.Slice(0, 1));
  table.MarkChanged(rows.Slice(1, 2));
  kv::SaveIncremental(table, folder_ / "next");
  EXPECT_EQ(kv::Inspect(folder_ / "next").entries, 2);
  table.Rebalance();
  table.FindRows(keys, rows);
  kv::Gather(out, table.values(), rows);
  EXPECT_THAT(Read(out), ElementsAre(1, 2, 2));
  EXPECT_EQ(table.values().dptr_, first_row);
  EXPECT_EQ(table.state().size(0), table.capacity());
  EXPECT_EQ(table.view().dim(), 1);

  table.Export(0, page);
  EXPECT_THAT(Read(page.count), ElementsAre(3));
  EXPECT_EQ(table.ExportIf(ScoreBelow{25}, 0, page.keys, page.values, page.scores), 2);
  table.EraseIf(ScoreBelow{15});
  table.Erase(keys.Slice(2, 3));
  table.Expire(5);
  table.Contains(keys, found);
  EXPECT_THAT(Read(found), ElementsAre(1, 0, 0));
  table.Find(keys, out, found, Filled(Shape2(1, 1), 9.F));
  EXPECT_THAT(Read(out), ElementsAre(1, 9, 9));
  const auto [size, capacity, step, lookups, hits, evicted, refused, on_device, on_host] =
      table.stats();
  EXPECT_THAT((std::vector<uint64_t>{step, lookups, hits, evicted, refused, on_host}),
              ElementsAre(5, 15, 11, 0, 0, 0));
  EXPECT_TRUE(size == 1 && capacity == 3 && on_device > 0);

  const kv::RawFiles files = kv::RawFiles::Named(folder_ / "raw");
  kv::ExportRaw(table, files);
  table.Clear();
  kv::ImportRaw(table, files, kv::Shard{0, 1});
  EXPECT_THAT(Evaluate(kv::lookup(table, keys)), ElementsAre(1, 0, 0));
  kv::Load(table, path_, kv::LoadOptions{{0, 1}, true, true});
  kv::StaticTable<xpu, int64_t> fixed(3, 1, 0, stream());
  kv::Load(fixed, path_);
  fixed.Query(keys, out, found);
  EXPECT_EQ(Read(out), Evaluate(kv::lookup(table, keys)));
}

TEST_F(Released, AggregationIsWhereItWas) {
  const auto keys = Make<int32_t>({7, 7}), values = Make<int32_t>({1, 2});
  const auto distinct = Empty<int32_t>(Shape1(1)), totals = Empty<int32_t>(Shape1(1));
  EXPECT_EQ(kv::ReduceByKey<red::sum>(keys, values, distinct, totals), 1);
  kv::ReductionMap<xpu, int32_t, int32_t, red::sum> map(1, stream(), 0.5);
  map.Insert(distinct, totals);
  map.Insert(keys, values);
  EXPECT_EQ(map.Export(distinct, totals), 1);
  EXPECT_THAT(Read(totals), ElementsAre(6));
}

}  // namespace
}  // namespace test
