#include "mshadow_kv/checkpoint.h"
#include "test/io/disk.h"
#include "test/serving/folders.h"
#include "test/threads.h"

namespace test::publish_test {
namespace {

using PublishTest = FolderTest;

kv::TableOptions Incremental(int64_t dim, bool incremental = true) {
  kv::TableOptions options = Options(dim);
  options.incremental = incremental;
  return options;
}

TEST_F(PublishTest, ServersHoldWhatWasPublishedWhateverTrainingDid) {
  for (int round = 0; round < 6; ++round) {
    SCOPED_TRACE(round);
    const RowType type = kRowTypes[round % 5];
    kv::TableOptions options = Incremental(5, round % 3 != 0);
    options.max_size = 400, options.eviction = kv::Eviction::kLfu;
    options.initializer = kv::Initializer::Normal(0, 1);
    options.gpu_bytes = round % 2 == 0 ? 0 : 100 * 5 * sizeof(float);
    Table table(options, stream()), restored(options, stream());
    kv::TableGroup<xpu, int64_t> group({{"f", &table}});
    kv::Publisher publisher(path_, {type}), other(folder_ / "other", {type});
    publisher.Add("t", table), other.Add("t", table);
    Served prompt(5, type, stream()), late(5, type, stream()), elsewhere(5, type, stream());
    kv::Save(table, folder_ / "saved"), kv::Load(restored, folder_ / "saved");

    for (int step = 0; step < Rounds(60); ++step) {
      const auto keys = Make(SkewedIds<int64_t>(60, 100000));
      const auto rows = RowsOf(Reals<float>(300), 5);
      const auto numbers = Empty<int32_t>(keys.shape_);
      kv::GroupLookup<xpu> lookup;
      switch (Uniform(0, 9)) {
        case 0:
          table.Erase(keys);
          break;
        case 1:
          Uniform(0, 4) == 0 ? table.Clear() : table.Rebalance();
          break;
        case 2:
          table.FindRows(keys, numbers);
          round == 4 ? kv::AddTakeGrad(table.values(), numbers, rows)
                     : table.Update(kv::Sgd(1), numbers, rows);
          break;
        case 3:
        case 4:
          group.FindOrInsert(kv::JaggedBatch<xpu, int64_t>{keys, 60}, {}, &lookup);
          group.Update(kv::Sgd(1), lookup, rows);
          break;
        default:
          table.Insert(keys, rows);
      }
      if (options.incremental && Uniform(0, 2) == 0) {
        const std::string file = folder_ / std::to_string(step);
        std::filesystem::remove(file);
        kv::SaveIncremental(table, file), kv::Load(restored, file);
        ASSERT_EQ(Quantized(restored, RowType::kFloat32), Quantized(table, RowType::kFloat32));
      }
      if (Uniform(0, 1) == 0) continue;
      const Listing expected = Quantized(table, type);
      const int64_t number = publisher.Publish();
      ASSERT_EQ(Refresh(&prompt), number);
      ASSERT_EQ(Stored(prompt), expected) << "step " << step;
      if (Uniform(0, 5) != 0) continue;
      other.Publish();
      kv::Refresh({{"t", &elsewhere}}, folder_ / "other");
      ASSERT_EQ(Refresh(&late), number);
      ASSERT_EQ(Stored(late), expected);
      ASSERT_EQ(Stored(elsewhere), expected);
    }
    FreeTensors();
  }
}

TEST_F(PublishTest, APieceHasJustWhatChangedOrWent) {
  for (const bool incremental : {false, true}) {
    Table table(Incremental(3, incremental), stream());
    Set(&table, KeysOf(5000), 1);
    kv::Publisher publisher(path_);
    publisher.Add("t", table);
    publisher.Publish();
    Set(&table, KeysOf(100), 1);
    Set(&table, {42}, 2);
    table.Erase(Make(KeysOf(1, 7)));
    const int64_t number = publisher.Publish({{"step", "9"}});

    ASSERT_EQ(Files("changes").size(), 1U);
    const Parts piece(ReadFile(Files("changes")[0]));
    EXPECT_EQ(piece.header["values"]["shape"], nlohmann::json({1, 7}));
    EXPECT_EQ(piece.data, BytesOf<int64_t>({42, KeysOf(1, 7)[0]}) +
                              BytesOf(PlainRow({2, 2, 2}, RowType::kInt8).bytes));
    Served served(3, RowType::kInt8, stream());
    const kv::Publication last = kv::Refresh({{"t", &served}}, path_);
    EXPECT_EQ(last.number, number);
    EXPECT_EQ(number, incremental ? 4 : 2);
    EXPECT_EQ(last.notes, (kv::Notes{{"step", "9"}}));
  }
}

TEST_F(PublishTest, TheFolderStaysSmallAndAPromptServerTakesOnlyChanges) {
  Table table(Options(16), stream());
  Set(&table, KeysOf(2000), 0);
  kv::Publisher publisher(path_);
  publisher.Add("t", table);
  Served served(16, RowType::kInt8, stream());
  publisher.Publish(), Refresh(&served);
  WriteFile(path_ + "/notes.txt", "the user's own");
  const size_t whole = std::filesystem::file_size(Files("whole")[0]);
  for (int step = 1; step <= 40; ++step) {
    Set(&table, KeysOf(300, step * 37), static_cast<float>(step));
    const uint64_t writes = served.stats().step;
    publisher.Publish(), Refresh(&served);
    EXPECT_EQ(served.stats().step, writes + 1);
    EXPECT_EQ(served.stats().capacity, 2000 + 4096);
    size_t bytes = 0;
    for (const std::string& file : Files("")) bytes += std::filesystem::file_size(file);
    ASSERT_LT(bytes, 4 * whole);
  }
  EXPECT_EQ(Stored(served), Quantized(table, RowType::kInt8));
  EXPECT_EQ(Files("notes.txt").size(), 1U);
}

TEST_F(PublishTest, ARowThatCannotBeStoredIsNamedAndNothingIsLost) {
  Table table(Incremental(2), stream());
  kv::Publisher publisher(path_);
  publisher.Add("t", table);
  Served served(2, RowType::kInt8, stream());
  Set(&table, {1, 2}, 1);
  publisher.Publish();
  Set(&table, {1}, 5), Set(&table, {77}, NAN);
  EXPECT_THAT(ErrorOf([&] { publisher.Publish(); }),
              AllOf(HasSubstr("the row of key 77"), HasSubstr("the table \"t\"")));
  EXPECT_EQ(Refresh(&served), 1);
  table.Erase(Make<int64_t>({77, 2}));
  EXPECT_EQ(publisher.Publish(), 2);
  EXPECT_EQ(Refresh(&served), 2);
  EXPECT_EQ(Stored(served), Quantized(table, RowType::kInt8));

  served.Erase(Make<int64_t>({1}));
  Refresh(&served);
  EXPECT_EQ(served.size(), 1);
}

TEST_F(PublishTest, WorkersPublishTheirOwnKeysTogether) {
  constexpr int kWorkers = 3;
  std::mutex mutex;
  std::condition_variable arrived;
  std::map<int, std::map<int, std::string>> rounds;
  TestStream streams[kWorkers];
  std::list<Table> tables;
  std::list<kv::Publisher> publishers;
  for (int w = 0; w < kWorkers; ++w) {
    // compute-sanitizer 13.0 can fail when threads launch on one stream and wait for it.
    Stream<xpu>* home = RunBriefly() ? streams[w].get() : stream();
    const auto all_gather = [&, w, round = 0](const std::string& own) mutable {
      std::unique_lock lock(mutex);
      auto& texts = rounds[round++];
      texts[w] = own;
      arrived.notify_all();
      arrived.wait(lock, [&] { return texts.size() == kWorkers; });
      return std::vector{texts[0], texts[1], texts[2]};
    };
    publishers.emplace_back(path_, kv::PublishOptions{RowType::kFloat16, {w, kWorkers}, all_gather})
        .Add("t", tables.emplace_back(Options(1), home), {w, kWorkers});
    Set(&tables.back(), KeysOf(90), static_cast<float>(w));
  }
  const auto publish = [&] {
    std::vector<std::future<std::string>> running;
    for (kv::Publisher& publisher : publishers)
      running.push_back(std::async(std::launch::async, ErrorOf, [&] { publisher.Publish(); }));
    return Tabulate<std::string>(kWorkers, [&](int64_t w) { return running[w].get(); });
  };
  Served served(1, RowType::kFloat16, stream());
  const auto expect_owners = [&](int64_t number, int64_t gone) {
    EXPECT_THAT(publish(), Each("no error"));
    EXPECT_EQ(Refresh(&served), number);
    EXPECT_EQ(served.size(), 90 - gone);
    EXPECT_EQ(Evaluate(kv::lookup(served, Make(KeysOf(90)))), Tabulate<float>(90, [&](int64_t i) {
                return i < gone ? 0 : kv::ShardOf(KeysOf(1, i)[0], kWorkers);
              }));
  };
  expect_owners(1, 0);
  for (Table& table : tables) table.Erase(Make(KeysOf(10)));
  expect_owners(2, 10);
  Set(&tables.back(), KeysOf(90), INFINITY);
  EXPECT_THAT(publish(), ElementsAre(HasSubstr("worker 2: "), HasSubstr("worker 2: "),
                                     HasSubstr("not finite")));
  Set(&tables.back(), KeysOf(90), 2), tables.back().Erase(Make(KeysOf(10)));
  expect_owners(3, 10);
}

TEST_F(PublishTest, ReadersSeeEachRowOldOrNewAndNeverWaitForAFile) {
  const index_t n = RunBriefly() ? 5000 : 20000, dim = 20;
  Table table(Options(dim), stream());
  kv::Publisher publisher(path_, {RowType::kFloat16});
  publisher.Add("t", table);
  Served served(dim, RowType::kFloat16, stream());
  Set(&table, KeysOf(n), 1);
  publisher.Publish(), Refresh(&served);

  TestStream own;
  auto keys = Make(KeysOf(n));
  const auto out = Empty<float>(Shape2(n, dim));
  Wait();
  keys.stream_ = own.get();
  std::vector<float> seen(n, 1), rows(n * dim);
  const auto read = [&] {
    served.Find(keys, out);
    Copy(Tensor<cpu, 2>(rows.data(), out.shape_), out, own.get());
    own.get()->Wait();
    for (index_t y = 0; y < n; ++y) {
      ASSERT_EQ(std::count(&rows[y * dim], &rows[y * dim] + dim, rows[y * dim]), dim);
      ASSERT_LE(std::exchange(seen[y], rows[y * dim]), rows[y * dim]);
    }
  };
  // Made first, as initcheck can miss writes to memory that is allocated while a thread launches.
  const auto more_keys = Make(KeysOf(4 * n));
  const auto values = Empty<float>(Shape2(4 * n, dim));
  std::atomic<bool> done = false;
  auto reader = std::async(std::launch::async, [&] {
    while (!done) read();
  });
  for (int version = 2; version < 8; ++version) {
    auto written = values.Slice(0, n * version / 2);
    written = static_cast<float>(version);
    table.Insert(more_keys.Slice(0, written.size(0)), written);
    publisher.Publish(), Refresh(&served);
  }
  done = true;
  reader.get();

  Set(&table, KeysOf(n), 8);
  publisher.Publish();
  std::atomic<int> reads = 0;
  std::mutex one_at_a_time;
  const DiskHook hook([&](DiskCall /*call*/) {
    const std::lock_guard lock(one_at_a_time);
    Meanwhile reading(read);
    reading.Now();
    EXPECT_TRUE(reading.Finish());
    return ++reads, 0;
  });
  Refresh(&served);
  EXPECT_GT(reads, 4);
  EXPECT_THAT(seen, Each(7));
  read();
  EXPECT_THAT(seen, Each(8));
}

}  // namespace
}  // namespace test::publish_test
