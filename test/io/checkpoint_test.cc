#include <list>
#include <thread>

#include "test/io/tables.h"

namespace test::checkpoint_test {
namespace {

using Checkpoint = FileTest;

TEST_F(Checkpoint, ResumedTrainingHasTheSameBits) {
  for (const kv::Eviction eviction : kPolicies) {
    Table whole(Busy(eviction), stream()), resumed(Busy(eviction), stream());
    Train(whole, 1, 24);
    kv::Save(whole, path_);
    if (eviction != kv::Eviction::kLru) Train(resumed, 50, 80);
    EXPECT_GT(kv::Load(resumed, path_).waiting, 0);
    EXPECT_EQ(Contents(resumed), Contents(whole));
    EXPECT_EQ(Train(resumed, 25, 50), Train(whole, 25, 50));
    EXPECT_EQ(Contents(resumed), Contents(whole));
    EXPECT_EQ(resumed.stats().step, 50U);
    EXPECT_GT(whole.stats().evicted + whole.stats().refused, 0U);
  }
}

TEST_F(Checkpoint, CrossesDevicesAndSizes) {
  Table table(Busy(), stream()), back(Busy(kv::Eviction::kLfu, 0), stream());
  kv::HashTable<cpu, int64_t> on_host(Busy(kv::Eviction::kLfu, 1000));
  Train(table, 1, 20);
  kv::Save(table, path_);
  kv::Load(on_host, path_);
  EXPECT_EQ(Contents(on_host), Contents(table));
  kv::Save(on_host, path_);
  EXPECT_GT(kv::Load(back, path_).waiting, 0);
  EXPECT_EQ(Contents(back), Contents(table));
  EXPECT_EQ(folder_.files(), 1);
}

TEST_F(Checkpoint, ASnapshotResumesTrainingToo) {
  std::list<std::vector<uint64_t>> memory;
  const auto allocate = [&](auto& tensor, const auto& shape) {
    tensor = {reinterpret_cast<decltype(tensor.dptr_)>(memory.emplace_back(shape.Size()).data()),
              shape};
  };
  Table whole(Busy(), stream()), resumed(Busy(), stream());
  Train(whole, 1, 24);
  const auto snapshot = kv::TakeSnapshot(whole, [&](index_t n, index_t waiting) {
    kv::Snapshot<int64_t, float> room;
    allocate(room.keys, Shape1(n)), allocate(room.values, Shape2(n, 3));
    allocate(room.state, Shape2(n, 6)), allocate(room.scores, Shape1(n));
    allocate(room.last_steps, Shape1(n)), allocate(room.waiting_keys, Shape1(waiting));
    allocate(room.waiting_counts, Shape1(waiting)), allocate(room.waiting_steps, Shape1(waiting));
    return room;
  });
  kv::Restore(resumed, snapshot);
  EXPECT_ERROR(kv::SaveIncremental(resumed, path_), "there is no parent");
  EXPECT_EQ(Train(resumed, 25, 50), Train(whole, 25, 50));

  auto cut = snapshot;
  cut.scores = cut.scores.Slice(0, 5);
  EXPECT_ERROR(kv::Restore(resumed, cut), "scores has shape (5,)");
  snapshot.last_steps.dptr_[0] = 0;
  EXPECT_ERROR(kv::Restore(resumed, snapshot), "\"last_steps\" is out of range");
  EXPECT_EQ(Contents(resumed), Contents(whole));
}

TEST_F(Checkpoint, EvictionOrderSurvives) {
  Table table(Options(1, 2, kv::Eviction::kLru), stream()), loaded(table.options(), stream());
  Fill(table, 9, 1);
  Fill(table, 5, 1);
  kv::Save(table, path_);
  kv::Load(loaded, path_);
  Fill(loaded, 7, 1);
  EXPECT_THAT(Contents(loaded), ElementsAre(testing::Key(5), testing::Key(7)));
}

TEST_F(Checkpoint, AdamsMomentsStayInPlace) {
  for (const index_t dim : {8, 16}) {
    kv::TableOptions options = Options(dim);
    options.state_dim = kv::StateDim<kv::Adam>(dim);
    Table table(options, stream()), loaded(options, stream());
    const auto keys = Make<int64_t>({4, -1, 9});
    const auto rows = Empty<int32_t>(keys.shape_);
    table.FindOrInsertRows(keys, rows);
    kv::Update(kv::Adam(0.1F), table.values(), table.state(), rows, Filled(Shape2(3, dim), 1.F));
    kv::Save(table, path_);
    kv::Load(loaded, path_);
    loaded.FindRows(keys, rows);
    EXPECT_THAT(Evaluate(slice<1>(take(rows, loaded.state()), 0, dim)),
                Each(testing::FloatEq(0.1F)));
    EXPECT_THAT(Evaluate(slice<1>(take(rows, loaded.state()), dim, 2 * dim)),
                Each(testing::FloatEq(0.001F)));
  }
}

TEST_F(Checkpoint, NarrowKeysAndRowsAndNoKeys) {
  kv::HashTable<xpu, int32_t, bf16_t> table(Options(3), stream()), loaded(Options(3), stream());
  kv::Save(table, folder_ / "empty");
  table.Insert(Make<int32_t>({0, -1, INT32_MIN}), Make(Shape2(3, 3), Iota<bf16_t>(9)));
  kv::Save(table, path_);
  EXPECT_EQ(kv::Load(loaded, path_).value_type, "BF16");
  EXPECT_EQ(Contents(loaded), Contents(table));
  kv::Load(loaded, folder_ / "empty");
  EXPECT_EQ(loaded.size(), 0);
}

TEST_F(Checkpoint, ManyChunksWithHolesAndAHostTier) {
  constexpr index_t kKeys = 1200000;
  kv::TableOptions options = Options(2);
  options.gpu_bytes = 4 << 20;
  options.incremental = true;
  Table table(options, stream()), loaded(options, stream());
  Fill(table, 0, kKeys);
  table.Erase(Make(Tabulate<int64_t>(1000, [](int64_t i) { return i * 1000; })));
  kv::Save(table, path_);
  Fill(table, kKeys - 10, 20);
  table.Rebalance();
  kv::SaveIncremental(table, folder_ / "next");
  EXPECT_EQ(kv::Load(loaded, path_).entries, kKeys - 1000);
  EXPECT_EQ(kv::Load(loaded, folder_ / "next").entries, 20);
  EXPECT_EQ(Evaluate(slice<1>(kv::lookup(loaded, range<int64_t>(0, kKeys + 10)), 1, 2)),
            Tabulate<float>(kKeys + 10,
                            [](int64_t i) { return i % 1000 == 0 && i < 1000000 ? 0 : i + 1; }));
}

TEST_F(Checkpoint, TwoWorkersRestartAsThree) {
  Table all(Options(2), stream());
  Fill(all, 0, 300);
  kv::Save(all, path_);
  for (const int index : {0, 1}) {
    Table worker(Options(2), stream());
    kv::Load(worker, path_, {{index, 2}});
    kv::Save(worker, folder_ / std::to_string(index));
  }
  PlainTable<int64_t>::Listing together;
  for (const int index : {0, 1, 2}) {
    Table worker(Options(2, 130), stream());
    for (const char* name : {"0", "1", "0"}) kv::Load(worker, folder_ / name, {{index, 3}, true});
    for (const auto& entry : Contents(worker)) {
      EXPECT_EQ(kv::ShardOf(entry.first, 3), index);
      together.insert(entry);
    }
  }
  EXPECT_EQ(together, Contents(all));
  EXPECT_ERROR(kv::Load(all, path_, {{3, 3}}), "no shard 3 of 3");

  kv::LoadOptions both{{1, 3}};
  both.within = {0, 2};
  kv::Load(all, path_, both);
  for (auto entry = together.begin(); entry != together.end();) {
    const bool stays = kv::ShardOf(entry->first, 3) == 1 && kv::ShardOf(entry->first, 2) == 0;
    entry = stays ? std::next(entry) : together.erase(entry);
  }
  EXPECT_EQ(Contents(all), together);
}

TEST(Shards, SpreadPatternedKeysAndNeverChange) {
  std::vector<int> sizes(8);
  for (int64_t key = 0; key < 8 * 800000; key += 8) ++sizes[kv::ShardOf(key, 8)];
  EXPECT_THAT(sizes, Each(AllOf(testing::Gt(98000), testing::Lt(102000))));
  // SplitMix64's first output from the state 0 is 0xe220a8397b1dcdaf.
  EXPECT_EQ(kv::ShardOf(0x9e3779b97f4a7c15ULL, 1 << 16), 0xe220);
}

TEST_F(Checkpoint, FillsAStaticTable) {
  Table table(Options(2), stream());
  Fill(table, 10, 100);
  kv::Save(table, path_);
  kv::StaticTable<xpu, int64_t> fixed(kv::Inspect(path_).entries, 2, -1, stream()),
      small(70, 2, -1, stream());
  const auto out = Empty<float>(Shape2(2, 2));
  fixed.Init(Make<int64_t>({5, 6}), Filled(out.shape_, 3.F));
  kv::Load(fixed, path_);
  fixed.Query(Make<int64_t>({109, 5}), out);
  EXPECT_THAT(Read(out), ElementsAre(109, 110, -1, -1));
  EXPECT_ERROR(kv::Load(small, path_), "would have 100 keys, and can hold 70");
  kv::Load(small, path_, {0, 2});
  const int64_t first_shard = small.size();
  kv::Load(small, path_, {1, 2});
  EXPECT_EQ(first_shard + small.size(), 100);

  std::string damaged = ReadFile(path_);
  damaged.back() ^= 1;
  WriteFile(path_, damaged);
  EXPECT_ERROR(kv::Load(fixed, path_), "checksum");
  EXPECT_EQ(fixed.size(), 100);
  fixed.Clear();
  EXPECT_ERROR(kv::Load(fixed, path_), "checksum");
  EXPECT_EQ(fixed.size(), 0);
}

TEST_F(Checkpoint, IncrementsRebuildTheTableAndItsFuture) {
  for (const kv::Eviction eviction : kPolicies) {
    Table table(Busy(eviction), stream()), replica(Busy(eviction), stream());
    kv::Save(table, path_);
    kv::Load(replica, path_);
    int64_t erased = 0;
    for (int round = 0; round < 12; ++round) {
      if (round == 8) table.Clear();
      Train(table, 3 * round + 1, 3 * round + 3);
      const std::string path = folder_ / std::to_string(round);
      kv::SaveIncremental(table, path);
      erased += kv::Load(replica, path).erased;
      ASSERT_EQ(Contents(replica), Contents(table)) << round;
    }
    EXPECT_GT(erased, 0);
    EXPECT_EQ(Train(replica, 37, 45), Train(table, 37, 45));
    kv::SaveIncremental(replica, folder_ / "a");
    kv::SaveIncremental(table, folder_ / "b");
    EXPECT_EQ(kv::Inspect(folder_ / "a").parent, kv::Inspect(folder_ / "b").parent);
    EXPECT_EQ(Contents(replica), Contents(table));
  }
}

TEST_F(Checkpoint, AnIncrementHoldsJustWhatChanged) {
  kv::TableOptions options = Options(2);
  options.incremental = true;
  Table table(options, stream()), replica(Options(2), stream());
  EXPECT_ERROR(kv::SaveIncremental(table, path_), "there is no parent");
  EXPECT_ERROR(kv::SaveIncremental(replica, path_), "needs TableOptions::incremental");
  Fill(table, 0, 100);
  const auto rows = Empty<int32_t>(Shape1(4));
  table.FindRows(Make<int64_t>({1, 2, 3, 1000}), rows);
  kv::Save(table, path_);

  // An update of rows that were looked up before the last checkpoint.
  kv::Update(kv::Sgd(1), table.values(), rows.Slice(0, 2), Filled(Shape2(2, 2), 1.F));
  table.MarkChanged(rows.Slice(2, 4));
  table.Erase(Make<int64_t>({50, 51, 52}));
  Fill(table, 52, 1);
  EXPECT_ERROR(kv::SaveIncremental(table, folder_ / "absent/first"), "cannot create");
  EXPECT_ERROR(kv::SaveIncremental(table, path_), "builds on that file");
  kv::SaveIncremental(table, folder_ / "first");
  kv::SaveIncremental(table, folder_ / "second");
  const auto first = kv::Inspect(folder_ / "first"), second = kv::Inspect(folder_ / "second");
  EXPECT_THAT((std::vector{first.entries, first.erased, second.entries, second.erased}),
              ElementsAre(4, 2, 0, 0));

  EXPECT_ERROR(kv::Load(replica, folder_ / "first"), "its parent is not");
  kv::Load(replica, path_);
  EXPECT_ERROR(kv::Load(replica, folder_ / "second"), "its parent is not");
  EXPECT_ERROR(kv::Load(replica, folder_ / "first", {{0, 2}}), "another shard");
  kv::Load(replica, folder_ / "first");
  EXPECT_ERROR(kv::Load(replica, folder_ / "first"), "its parent is not");
  EXPECT_EQ(Contents(replica), Contents(table));
  Fill(replica, 0, 1);
  EXPECT_ERROR(kv::Load(replica, folder_ / "second"), "has changed since");
  EXPECT_ERROR(table.MarkChanged(Make<int32_t>({1 << 30})); Wait(), "out of range");
}

TEST_F(Checkpoint, AFileThatDoesNotFitChangesNothing) {
  Table table(Busy(), stream());
  Train(table, 1, 20);
  kv::Save(table, path_);
  const auto refused = [&](const std::function<void(kv::TableOptions&)>& change,
                           const std::string& cause) {
    kv::TableOptions options = Busy();
    options.admit_after = 1;
    change(options);
    Table other(options, stream());
    Fill(other, 0, 5);
    const auto before = Contents(other);
    EXPECT_THAT(ErrorOf([&] { kv::Load(other, path_); }),
                AllOf(HasSubstr("kv::Load: " + path_), HasSubstr(cause)));
    EXPECT_EQ(Contents(other), before);
  };
  refused([](auto& options) { options.dim = 4; }, "its dim is 3, and the table's 4");
  refused([](auto& options) { options.state_dim = 0; }, "its state_dim is 6, and the table's 0");
  refused([](auto& options) { options.eviction = kv::Eviction::kLru; }, "its eviction is lfu");
  refused([](auto& options) { options.max_size = 10; }, "can hold 10");
  kv::HashTable<xpu, int32_t, bf16_t> narrow(Busy(), stream());
  EXPECT_ERROR(kv::Load(narrow, path_), "its keys are I64, and the table's I32");
  EXPECT_ERROR(kv::Load(table, folder_ / "absent"), "absent: cannot open: No such file");
  EXPECT_ERROR(kv::Load(table, folder_ / ""), "not a regular file");
  EXPECT_ERROR(kv::Save(table, folder_ / ""), "not a regular file");

  Table serving(Options(3), stream());
  kv::Load(serving, path_, {{}, false, true});
  const auto keys = range<int64_t>(-40, 60);
  EXPECT_EQ(Evaluate(kv::lookup(serving, keys)), Evaluate(kv::lookup(table, keys)));
}

TEST_F(Checkpoint, NotesAndOptionsComeBack) {
  const kv::Notes notes = {{"epoch", "7"}, {"\",\"version\":\"9", std::string("\0\n}\\ é", 7)}};
  kv::TableOptions options = Busy();
  options.initializer = kv::Initializer::Uniform(-0.1F, 0.7F);
  options.seed = UINT64_MAX;
  const Table table(options, stream());
  kv::Save(table, path_, notes);
  EXPECT_ERROR(kv::Save(table, path_, {{"bytes", "\xff"}}), "not UTF-8");
  EXPECT_ERROR(kv::Save(table, path_, {{"long", std::string(16 << 20, 'x')}}), "over the limit");
  const kv::CheckpointInfo info = kv::Inspect(path_);
  EXPECT_EQ(info.notes, notes);
  EXPECT_EQ(info.options.initializer(info.options.seed, 5, 1),
            options.initializer(options.seed, 5, 1));
  EXPECT_EQ(info.options.max_size, 60);
  EXPECT_EQ(info.options.admit_after, 3);
  EXPECT_EQ(folder_.files(), 1);
}

TEST_F(Checkpoint, SavesFromTwoThreadsTakeTurns) {
  Table small(Options(1), stream()), large(Options(1));
  Fill(small, 0, 10);
  Fill(large, 0, 5000);
  const auto save = [&](const Table& table) {
    for (int i = 0; i < 10; ++i) EXPECT_EQ(ErrorOf([&] { kv::Save(table, path_); }), "no error");
  };
  std::thread other(save, std::cref(large));
  save(small);
  other.join();
  EXPECT_THAT(kv::Load(small, path_).entries, testing::AnyOf(10, 5000));
}

TEST_F(Checkpoint, AFailedAllocationChangesNothing) {
  Table source(Options(1), stream());
  Fill(source, 0, 100000);
  kv::Save(source, path_);
  for (const index_t before : {0, 10}) {
    bool failed = true;
    int k = 0;
    for (; failed; ++k) {
      TestAllocator allocator;
      {
        TestStream own(&allocator);
        Table table(Options(1), own.get());
        Fill(table, -10, before);
        const auto contents = Contents(table);
        allocator.fail_in = k;
        const std::string error = ErrorOf([&] { kv::Load(table, path_); });
        failed = error != "no error";
        allocator.fail_in = -1;
        EXPECT_EQ(table.size(), failed ? before : 100000);
        if (failed) {
          EXPECT_THAT(error, HasSubstr("out of memory"));
          EXPECT_EQ(Contents(table), contents);
          kv::Load(table, path_);
          EXPECT_EQ(table.size(), 100000);
        }
      }
      EXPECT_EQ(allocator.live, 0);
    }
    EXPECT_GE(k, 3);
  }
}

TEST_F(Checkpoint, TenGigabytes) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  constexpr index_t kBatch = 1 << 20, kKeys = 36 * kBatch, kDim = 64;
  kv::TableOptions options = Options(kDim);
  options.incremental = true;
  {
    Table table(options, stream());
    for (int64_t first = 0; first < kKeys; first += kBatch, FreeTensors())
      Fill(table, first, kBatch);
    kv::Save(table, path_);
    Fill(table, kKeys, kBatch);
    kv::SaveIncremental(table, folder_ / "next");
  }
  EXPECT_GT(std::filesystem::file_size(path_), 1e10);
  Table loaded(options, stream());
  kv::Load(loaded, path_);
  EXPECT_EQ(kv::Load(loaded, folder_ / "next").entries, kBatch);
  EXPECT_EQ(loaded.size(), kKeys + kBatch);
  for (int64_t first = 0; first <= kKeys; first += kBatch, FreeTensors()) {
    const auto keys = range<int64_t>(first, first + kBatch);
    const auto errors =
        kv::lookup(loaded, keys) - (broadcast<0>(tcast<float>(keys), Shape2(kBatch, kDim)) +
                                    repmat(range<float>(0, kDim), kBatch));
    ASSERT_THAT(Evaluate(sum_rows(errors * errors)), Each(0));
  }
}

}  // namespace
}  // namespace test::checkpoint_test
