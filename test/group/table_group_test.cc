// kv::TableGroup: known results, bad batches, waits, graphs, threads, files and shards.
#include <thread>

#include "test/group/twins.h"

namespace test::table_group_test {
namespace {

using Key = int64_t;

class TableGroupTest : public GroupTest<Key, float> {
 protected:
  // Three features, of which the last two share a table. Every new row is ones.
  void BuildSmall(int64_t max_size = 0) {
    auto first = Options(1), second = Options(2, max_size);
    first.initializer = second.initializer = kv::Initializer::Constant(1);
    Build({first, second}, {{0}, {1, kv::Pooling::kMean, /*padded=*/true}, {1}});
  }

  Group::Batch<> Small() {
    return BatchOf({{{7, 7, 8}, {2, 1}, {}}, {{5, 0, 6}, {3, 0}, {}}, {{5}, {0, 1}, {}}});
  }

  std::vector<float> RowsOf(int t, const std::vector<Key>& keys) {
    const auto rows = Empty<float>(Shape2(keys.size(), members_[t]->options().dim));
    members_[t]->Find(Make(keys), rows);
    return Read(rows);
  }

  // `tables` tables of width 4, each with one feature.
  void BuildMany(int tables, const kv::TableOptions& options = Options(4)) {
    std::vector<FeatureOf> features;
    while (static_cast<int>(features.size()) < tables) features.push_back({int(features.size())});
    Build(std::vector(tables, options), features);
  }

  kv::GroupLookup<xpu> lookup_;

  void TearDown() override {
    lookup_ = {};
    GroupTest::TearDown();
  }
};

TEST_F(TableGroupTest, PoolsAndUpdatesBySample) {
  BuildSmall();
  members_[1]->Insert(Make<Key>({5, 6}), Make<float>(Shape2(2, 2), {2, 4, 6, 8}));
  const auto out = Empty<float>(Shape2(2, 5));
  group_->Find(Small(), out);
  EXPECT_THAT(Read(out), ElementsAre(0, 4, 6, 0, 0, 0, 0, 0, 2, 4));
  group_->FindOrInsert(Small(), out, &lookup_);
  EXPECT_THAT(Read(out), ElementsAre(2, 4, 6, 0, 0, 1, 0, 0, 2, 4));
  const kv::TableStats stats = members_[1]->stats();
  EXPECT_EQ(std::tuple(stats.size, stats.lookups, stats.hits), std::tuple(2, 6U, 6U));
  EXPECT_EQ(members_[0]->stats().hits, 0U);

  const auto grad = Make<float>(out.shape_, {1, 2, 4, 9, 9, 3, 9, 9, 10, 20});
  const auto rate = Make<float>({2});
  group_->Update(std::vector{kv::Sgd(1), kv::Sgd(rate)}, lookup_, grad);
  EXPECT_THAT(RowsOf(0, {7, 8}), ElementsAre(-1, -2));
  EXPECT_THAT(RowsOf(1, {5, 6, 0}), ElementsAre(-20, -40, 4, 4, 0, 0));
}

TEST_F(TableGroupTest, NormsStandAtEachKeysFirstPlace) {
  BuildMany(1);
  const auto out = Empty<float>(Shape2(4, 4));
  members_[0]->Insert(Make<Key>({9, 8}), out.Slice(0, 2));
  group_->Find(Group::Batch<>{Make<Key>({8, 9, 8, 7}), 4}, out, &lookup_);
  const auto grad = Make<float>(out.shape_, {3, 0, 0, 1, 1, NAN, 1, 1, 0, -4, 0, -1, 5, 5, 5, 5});
  const auto norms = Empty<float>(Shape1(4));
  for (const auto& [order, norm] : {std::pair(2.F, 5.F), {1, 7}, {INFINITY, 4}}) {
    group_->GradNorms(norms, {{&lookup_, grad}}, order);
    EXPECT_THAT(Read(norms), ElementsAre(norm, testing::IsNan(), 0, 0));
  }
  EXPECT_ERROR(group_->GradNorms(norms, {{&lookup_, grad}}, 0), "order must be positive");
  EXPECT_ERROR(group_->GradNorms(norms.Slice(0, 3), {{&lookup_, grad}}), "out has shape");
}

TEST_F(TableGroupTest, ABadBatchNamesItsFeatureAndChangesNothing) {
  BuildSmall();
  const auto out = Empty<float>(Shape2(2, 5));
  group_->FindOrInsert(Small(), out);
  const Contents before[] = {ContentsOf(*members_[0]), ContentsOf(*members_[1])};
  const auto expect = [&](const kv::JaggedBatch<xpu, Key, int32_t>& batch, const char* cause) {
    EXPECT_ERROR(group_->FindOrInsert(batch, out, &lookup_); Wait(), cause);
    group_->Update(kv::Sgd(1), lookup_, Filled(out.shape_, 1.F));
    EXPECT_ERROR(group_->Find(batch, out); Wait(), cause);
    EXPECT_THAT(Read(out), Each(0));
    for (const int t : {0, 1}) EXPECT_EQ(ContentsOf(*members_[t]), before[t]) << cause;
  };
  const auto keys = Make<Key>({1, 2, 3, 4, 5, 6, 7});
  const auto offsets = [&](const std::vector<int32_t>& items) {
    return kv::JaggedBatch<xpu, Key, int32_t>{keys, 2, Make(items)};
  };
  const auto lengths = [&](const std::vector<int32_t>& items) {
    return kv::JaggedBatch<xpu, Key, int32_t>{keys, 2, {}, Make(items)};
  };
  expect(offsets({0, 1, 3, 2, 5, 6, 7}), "\"f1\": its bag 0 has offsets that fall");
  expect(offsets({0, 1, 3, 4, 2, 6, 7}), "\"f1\": its bag 1 has offsets that fall");
  expect(offsets({0, 1, 2, 3, 4, 1 << 30, 7}), "\"f2\": its bag 1");
  expect(offsets({1, 1, 2, 3, 4, 5, 7}), "\"f0\": the offsets start at 1");
  expect(offsets({0, 1, 2, 3, 4, 5, 6}), "\"f2\": the lengths do not add up");
  expect(lengths({1, 1, 1, 1, 1, 1}), "\"f2\": the lengths do not add up");
  expect(lengths({1, 1, 5, 1, 0, 0}), "\"f1\": the lengths do not add up");
  expect(lengths({3, -1, 1, 1, 1, 2}), "\"f0\": its bag 1");
  expect(lengths({1, 1, -9, 11, 1, 2}), "\"f1\"");
  auto sized = lengths({1, 1, 2, 1, 1, 1});
  sized.sizes = {2, 2, 3};
  expect(sized, "\"f1\": the lengths do not add up: its bags hold 3 keys, not 2");
}

TEST_F(TableGroupTest, MistakesOnTheHostThrowAtOnce) {
  BuildSmall();
  const auto out = Empty<float>(Shape2(2, 5));
  const auto run = [&](const std::function<void(Group::Batch<>&)>& spoil) {
    auto batch = Small();
    spoil(batch);
    return ErrorOf([&] { group_->FindOrInsert(batch, out, &lookup_); });
  };
  EXPECT_THAT(run([](auto& batch) { batch.bags = 3; }), HasSubstr("offsets has shape"));
  EXPECT_THAT(run([](auto& batch) { batch.pooled = false; }), HasSubstr("out has shape"));
  EXPECT_THAT(run([](auto& batch) { batch.order = {0, 2, 2}; }), HasSubstr("\"f2\": it is in"));
  EXPECT_THAT(run([](auto& batch) { batch.order = {0, 1, 3}; }), HasSubstr("number 3"));
  EXPECT_THAT(run([](auto& batch) { batch.sizes = {3, 5, 1}; }), HasSubstr("\"f1\": the lengths"));
  EXPECT_THAT(run([](auto& batch) { batch.sizes = {7}; }), HasSubstr("for 1 features"));
  EXPECT_THAT(run([](auto& batch) { batch.offsets = {}, batch.sizes = {3, 3, 1}; }),
              HasSubstr("\"f0\": its 3 keys do not make 2 bags"));
  EXPECT_ERROR(group_->Update(kv::Sgd(1), lookup_, out), "holds no batch");
  EXPECT_EQ(members_[0]->size(), 0);
  group_->FindOrInsert(Small(), out, &lookup_);
  EXPECT_ERROR(group_->Update(kv::RowWiseAdagrad(1), lookup_, out),
               "\"f0\": its table has a state");
  EXPECT_ERROR(group_->Update(std::vector(3, kv::Sgd(1)), lookup_, out), "3 rules for 2 tables");
  EXPECT_ERROR(group_->Deliver(out, lookup_, {}), "not been partitioned");
  kv::GroupLookup<xpu> cramped(Empty<int32_t>(Shape1(10)));
  EXPECT_ERROR(group_->Find(Small(), out, &cramped), "has 10 words");
  EXPECT_ERROR(Group({}), "needs a feature");
  EXPECT_ERROR(Group({{"lost", nullptr}}), "\"lost\" has no table");
}

TEST_F(TableGroupTest, AFullTableIsNamedAndTheOthersGoOn) {
  BuildSmall(/*max_size=*/1);
  const auto out = Empty<float>(Shape2(2, 5));
  EXPECT_ERROR(group_->FindOrInsert(Small(), out); Wait(), "\"f1\": the table is full");
  EXPECT_THAT(Read(out), ElementsAre(2, 0.5, 0.5, 0, 0, 1, 0, 0, 1, 1));
}

TEST_F(TableGroupTest, SpareKeysAreLeftOut) {
  BuildSmall();
  Group::Batch<> batch{Make<Key>({1, 2, 3, 4, 4}), 1, Make<int64_t>({0, 1, 2, 3})};
  batch.has_spare_keys = true;
  const auto out = Empty<float>(Shape2(1, 5));
  group_->FindOrInsert(batch, out, &lookup_);
  group_->Update(kv::Sgd(1), lookup_, out);
  EXPECT_THAT(Read(out), Each(1));
  EXPECT_EQ(members_[1]->size(), 2);
  EXPECT_THAT(RowsOf(1, {2, 3}), Each(0));
}

TEST_F(TableGroupTest, SpareKeysOfOneTableAreLeftOut) {
  BuildMany(1);
  Group::Batch<> batch{Make<Key>({1, 2, 1, 3, 1}), 2, Make<int64_t>({0, 2, 3})};
  batch.has_spare_keys = true;
  const auto out = Empty<float>(Shape2(2, 4));
  group_->FindOrInsert(batch, out, &lookup_);
  group_->Update(kv::Sgd(-1), lookup_, Filled(out.shape_, 1.F));
  EXPECT_EQ(members_[0]->size(), 2);
  EXPECT_THAT(RowsOf(0, {1}), Each(2));
  EXPECT_THAT(RowsOf(0, {2}), Each(1));
}

TEST_F(TableGroupTest, TablesGrowByWhatIsNewToEach) {
  constexpr int kTables = 50, kBags = 20000;
  BuildMany(kTables, Options(4, /*max_size=*/1 << 22));
  const Group::Batch<> batch{Make(Integers<Key>(kTables * kBags, 0, 99)), kBags};
  group_->FindOrInsert(batch, {});
  for (const auto& table : members_) {
    EXPECT_EQ(table->size(), 100);
    EXPECT_LT(table->capacity(), 2 * kBags);
  }
}

TEST_F(TableGroupTest, AWholeStepReplaysOnOtherBatches) {
  auto options = Options(4, 50, kv::Eviction::kLru);
  options.admit_after = 2;
  BuildMany(3, options);
  std::vector<Group::Feature> features;
  features.reserve(alone_.size());
  for (const auto& table : alone_) features.push_back({"", table.get()});
  Group eager(features);
  for (const auto& table : members_) table->Reserve(50);
  Group::Batch<> batch{Empty<Key>(Shape1(60)), 4, {}, Empty<int64_t>(Shape1(12))};
  batch.has_spare_keys = true;
  const auto out = Empty<float>(Shape2(4, 12)), grad = Make(out.shape_, Reals<float>(48));
  const auto step = [&](Group& group, kv::GroupLookup<xpu>& lookup) {
    group.FindOrInsert(batch, out, &lookup);
    group.Update(kv::Sgd(0.5), lookup, grad);
  };
  kv::GroupLookup<xpu> other;
  const Recording recording(stream(), [&] { step(*group_, lookup_); });
  for (int replay = 0; replay < Rounds(40); ++replay) {
    Write(batch.keys, Integers<Key>(60, 0, 120));
    Write(batch.lengths, Integers<int64_t>(12, 0, 5));
    recording.Replay();
    const auto replayed = Read(out);
    step(eager, other);
    EXPECT_EQ(replayed, Read(out));
  }
  ExpectSameTables();
  EXPECT_TRUE(RunBriefly() || members_[0]->stats().evicted > 0);
}

#ifdef __CUDACC__
TEST_F(TableGroupTest, LaunchesDoNotGrowWithTheTables) {
  std::vector<size_t> launches;
  for (const int tables : {1, 30, 300}) {
    auto options = Options(4, 100, kv::Eviction::kLru);
    options.admit_after = 2;
    BuildMany(tables, options);
    const Group::Batch<> batch{Make(Iota<Key>(tables * 64)), 1,
                               Make(OffsetsOf(std::vector<int64_t>(tables, 64)))};
    const auto out = Empty<float>(Shape2(1, 4 * tables));
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream()->stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    group_->FindOrInsert(batch, out, &lookup_);
    group_->Update(kv::Sgd(1), lookup_, out);
    ASSERT_EQ(cudaStreamEndCapture(stream()->stream_, &graph), cudaSuccess);
    cudaGraphGetNodes(graph, nullptr, &launches.emplace_back());
    cudaGraphDestroy(graph);
  }
  EXPECT_THAT(launches, Each(testing::Le(CUDART_VERSION >= 12010 ? 12U : 13U)));
}

TEST_F(TableGroupTest, AStepThatHasRoomDoesNotWait) {
  BuildMany(20);
  for (const auto& table : members_) table->Reserve(500);
  Group::Batch<> batch{Make(Iota<Key>(2000)), 100, Make(Iota<int64_t>(2001))};
  batch.sizes.assign(20, 100);
  const auto out = Empty<float>(Shape2(100, 80));
  const auto step = [&] {
    group_->FindOrInsert(batch, out, &lookup_);
    group_->Update(kv::Sgd(1), lookup_, out);
  };
  step(), Wait();
  // The stream stands still until the steps have returned, or plainly never will.
  static std::atomic<bool> returned, held_up;
  returned = held_up = false;
  const auto gate = [](void* /*unused*/) {
    for (int i = 0; i < 20000 && !returned; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    held_up = !returned;
  };
  ASSERT_EQ(cudaLaunchHostFunc(stream()->stream_, gate, nullptr), cudaSuccess);
  step(), step();
  returned = true;
  Wait();
  EXPECT_TRUE(RunBriefly() || !held_up);
}
#endif

// Two groups and an expression take the same tables in different orders, on their own streams.
TEST_F(TableGroupTest, ThreadsShareTablesWithoutLosingAnUpdate) {
  BuildMany(3);
  Group reversed({{"", members_[2].get()}, {"", members_[1].get()}, {"", members_[0].get()}});
  const auto keys = Filled(Shape1(3), Key{9});
  const auto ones = Filled(Shape2(1, 12), 1.F), read = Empty<float>(Shape2(3, 4));
  const Tensor<xpu, 2> outs[] = {Empty<float>(ones.shape_), Empty<float>(ones.shape_)};
  allocator_.poison = false;
  const int steps = Rounds(200);
  const auto on = [](auto tensor, Stream<xpu>* stream) { return tensor.stream_ = stream, tensor; };
  const auto train = [&](Group* group, const Tensor<xpu, 2>& out) {
    TestStream own;
    kv::GroupLookup<xpu> lookup;
    for (int step = 0; step < steps; ++step) {
      group->FindOrInsert(Group::Batch<>{on(keys, own.get()), 1}, out, &lookup);
      group->Update(kv::Sgd(-1), lookup, on(ones, own.get()));
      group->Find(Group::Batch<>{on(keys, own.get()), 1}, out);
    }
    own.get()->Wait();
  };
  group_->FindOrInsert(Group::Batch<>{keys, 1}, {});
  Wait();
  std::thread first(train, group_.get(), outs[0]), second(train, &reversed, outs[1]);
  TestStream own;
  for (int step = 0; step < steps; ++step) {
    auto to = on(read, own.get());
    to = kv::lookup(*members_[step % 3], keys) - kv::lookup(*members_[(step + 1) % 3], keys);
    own.get()->Wait();
    EXPECT_THAT(Read(read), Each(0));
  }
  first.join(), second.join();
  for (const int t : {0, 1, 2}) EXPECT_THAT(RowsOf(t, {9}), Each(2 * steps));
}

TEST_F(TableGroupTest, ShardsGetDistinctKeysAndTheirRowsArePooled) {
  constexpr int kShards = 3, kBags = 50;
  BuildSmall();
  Features features(3);
  for (auto& feature : features) {
    feature.lengths = Integers<int64_t>(kBags, 0, 40);
    feature.keys = Integers<Key>(OffsetsOf(feature.lengths).back(), 0, 60);
  }
  const auto batch = BatchOf(features, {2, 0, 1});
  const index_t n = batch.keys.size(0);
  const auto distinct = Filled(Shape1(n), Key{0});
  const auto sizes = Empty<int64_t>(Shape2(2, kShards));
  const auto occurrences = Filled(Shape1(n), 0);
  group_->Arrange(batch, &lookup_);
  group_->Partition(&lookup_, distinct, sizes, occurrences);

  std::map<Key, int> expected[2];
  for (size_t f = 0; f < 3; ++f) {
    for (const Key key : features[f].keys) {
      if (!IsPadding(f, key)) ++expected[f > 0][key];
    }
  }
  const auto keys = Read(distinct), starts = OffsetsOf(Read(sizes));
  const auto counts = Read(occurrences);
  std::map<Key, int> listed[2];
  for (int segment = 0; segment < 2 * kShards; ++segment) {
    for (int64_t j = starts[segment]; j < starts[segment + 1]; ++j) {
      EXPECT_EQ(kv::ShardOf(keys[j], kShards), segment % kShards);
      EXPECT_TRUE(listed[segment / kShards].emplace(keys[j], counts[j]).second);
    }
  }
  ASSERT_TRUE(listed[0] == expected[0] && listed[1] == expected[1]);

  // The same rows in the tables must give the same output, and take the same gradient.
  const index_t split = starts[kShards], total = starts.back();
  const auto rows = Make(Shape2(total, 2), Reals<float>(2 * total));
  const Tensor<xpu, 2> of_table[] = {{rows.dptr_, Shape2(split, 1), 2, stream()},
                                     rows.Slice(split, total)};
  const Tensor<xpu, 1, Key> keys_of[] = {distinct.Slice(0, split), distinct.Slice(split, total)};
  for (const int t : {0, 1}) members_[t]->Insert(keys_of[t], of_table[t]);
  const auto out = Empty<float>(Shape2(kBags, 5)), direct = Empty<float>(out.shape_);
  const auto grad = Make(out.shape_, Reals<float>(out.shape_.Size()));
  kv::GroupLookup<xpu> found;
  group_->Deliver(out, lookup_, rows);
  group_->Find(batch, direct, &found);
  EXPECT_EQ(Read(out), Read(direct));
  const Tensor<xpu, 1> of_weights[] = {Empty<float>(Shape1(n)), Empty<float>(Shape1(n))};
  group_->WeightGrad(of_weights[0], lookup_, grad, rows);
  group_->WeightGrad(of_weights[1], found, grad);
  EXPECT_EQ(Read(of_weights[0]), Read(of_weights[1]));

  const auto sums = Filled(rows.shape_, 0.F);
  group_->SumByKey(sums, lookup_, grad);
  group_->Update(kv::Sgd(1), found, grad);
  rows.FlatTo1D() -= sums.FlatTo1D();
  for (const int t : {0, 1}) EXPECT_EQ(RowsOf(t, Read(keys_of[t])), Read(of_table[t]));
  EXPECT_ERROR(group_->Deliver(out, lookup_, rows.Slice(1, total)); Wait(), "rows for them");
}

}  // namespace
}  // namespace test::table_group_test
