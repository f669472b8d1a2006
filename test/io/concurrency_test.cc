// Saves and loads beside the calls of other threads.
#include <thread>

#include "test/io/disk.h"
#include "test/io/tables.h"
#include "test/threads.h"

namespace test::concurrency_test {
namespace {

class Concurrency : public FileTest {
 protected:
  static kv::TableOptions Incremental(int64_t dim) {
    kv::TableOptions options = Options(dim);
    options.incremental = true;
    return options;
  }

  // Runs `outer`, and `inner` on another thread when that first makes `call`. Its error is `error`.
  static void During(DiskCall call, const std::function<void()>& outer,
                     const std::function<void()>& inner, int error = 0) {
    Meanwhile other(inner);
    {
      const DiskHook hook([&](DiskCall made) { return made == call ? other.Now(), error : 0; });
      outer();
    }
    EXPECT_TRUE(other.Finish()) << "it was held up";
  }

  // The first element of the row of each key in [0, n), or 0.
  std::vector<float> Firsts(const Table& table, int64_t n) {
    return Evaluate(slice<1>(kv::lookup(table, range<int64_t>(0, n)), 0, 1));
  }
};

TEST_F(Concurrency, WritesDuringASaveAreInTheNextIncrement) {
  for (const DiskCall moment : {DiskCall::kWrite, DiskCall::kFlush, DiskCall::kRename}) {
    Table table(Busy(), stream()), replica(Busy(), stream());
    Train(table, 1, 10);
    for (int link = 0; link < 3; ++link) {
      const auto before = Contents(table);
      const std::string path = folder_ / std::to_string(link);
      During(
          moment, [&] { link == 0 ? kv::Save(table, path) : kv::SaveIncremental(table, path); },
          [&] {
            link == 1 ? void(table.values() += 1.F) : void(Train(table, 11 + link, 15 + link));
          });
      kv::Load(replica, path);
      EXPECT_EQ(Contents(replica), before);
    }
    kv::SaveIncremental(table, path_);
    kv::Load(replica, path_);
    EXPECT_EQ(Contents(replica), Contents(table));
    std::filesystem::remove(path_);
  }
}

TEST_F(Concurrency, AFailedSaveLosesNoChangeFromBeforeItOrDuringIt) {
  kv::TableOptions options = Busy();
  options.gpu_bytes = 20 * 9 * sizeof(float);
  Table table(options, stream()), replica(options, stream());
  Train(table, 1, 10);
  kv::Save(table, path_);
  kv::Load(replica, path_);
  for (int round = 0; round < 8; ++round) {
    const int step = 11 + 6 * round;
    const std::string path = folder_ / std::to_string(round);
    Train(table, step, step + 2);
    table.Rebalance();
    const auto save = [&] {
      round % 2 == 0 ? kv::SaveIncremental(table, path) : kv::Save(table, path);
    };
    During(
        DiskCall::kFlush, [&] { EXPECT_ERROR(save(), "cannot flush"); },
        [&] { Train(table, step + 3, step + 5), table.Rebalance(); }, EIO);
    kv::SaveIncremental(table, path);
    kv::Load(replica, path);
    ASSERT_EQ(Contents(replica), Contents(table)) << round;
  }
}

// More than two chunks, so that the table is still locked when the disk stalls.
constexpr index_t kWide = 4096, kWideKeys = 6000;

TEST_F(Concurrency, AStalledDiskHoldsUpNoWriteAndTheFileIsOfOneInstant) {
  Table table(Incremental(kWide), stream()), replica(Options(kWide), stream());
  Fill(table, 0, kWideKeys);
  const auto last = Make<int64_t>({kWideKeys - 1});
  During(DiskCall::kWrite, [&] { kv::Save(table, path_); }, [&] { table.Erase(last); });
  kv::Load(replica, path_);
  EXPECT_EQ(Firsts(replica, kWideKeys), Iota<float>(kWideKeys));
  kv::SaveIncremental(table, folder_ / "next");
  EXPECT_EQ(kv::Load(replica, folder_ / "next").erased, 1);
}

TEST_F(Concurrency, ABackgroundSaveReturnsWhileTheDiskStalls) {
  Table table(Incremental(kWide), stream()), replica(Options(kWide), stream());
  Fill(table, 0, kWideKeys);
  EXPECT_ERROR(void(kv::SaveInBackground(table, folder_ / "absent/file")), "absent/file");
  for (const int error : {ENOSPC, 0}) {
    auto rows = table.values();
    std::promise<void> trained;
    const std::shared_future<void> stall = trained.get_future();
    const DiskHook hook(
        [&](DiskCall call) { return call == DiskCall::kWrite ? stall.wait(), error : 0; });
    std::future<void> saved = kv::SaveInBackground(table, path_, {{"epoch", "7"}});
    if (error == 0) rows = -1.F;  // As a graph's replay would, past the table's lock.
    Wait();
    trained.set_value();
    EXPECT_THAT(ErrorOf([&] { saved.get(); }), HasSubstr(error == 0 ? "no error" : "No space"));
  }
  EXPECT_EQ(kv::Load(replica, path_).notes.at("epoch"), "7");
  EXPECT_EQ(Firsts(replica, kWideKeys), Iota<float>(kWideKeys));
  kv::SaveIncremental(table, folder_ / "next");
  kv::Load(replica, folder_ / "next");
  EXPECT_THAT(Firsts(replica, kWideKeys), Each(-1));
}

TEST_F(Concurrency, ReadersSeeTheOldRowsAtEveryReadOfALoad) {
  for (const index_t n : {index_t{3}, kWideKeys}) {
    Table saved(Options(kWide), stream()), served(Options(kWide), stream());
    kv::StaticTable<xpu, int64_t> fixed(n, kWide, 0, stream());
    Fill(saved, 0, n);
    kv::Save(saved, path_);
    const auto key = Make<int64_t>({2});
    const auto old = Filled(Shape2(1, kWide), -1.F), out = Empty<float>(old.shape_);
    served.Insert(key, old);
    fixed.Init(key, old);
    for (const bool is_static : {false, true}) {
      const auto look = [&] {
        is_static ? fixed.Query(key, out) : served.Find(key, out);
        return Read(out)[0];
      };
      std::mutex one_at_a_time;
      int looks = 0;
      {
        const DiskHook hook([&](DiskCall /*call*/) {
          const std::lock_guard lock(one_at_a_time);
          Meanwhile reader([&] { looks += static_cast<int>(look() == -1); });
          const int before = looks;
          reader.Now();
          EXPECT_TRUE(reader.Finish() && looks > before);
          return 0;
        });
        is_static ? kv::Load(fixed, path_) : kv::Load(served, path_);
      }
      EXPECT_GT(looks, 2);
      EXPECT_EQ(look(), 2);
    }
  }
}

TEST_F(Concurrency, AChainSavedBesideTrainingEndsAsTheTableDoes) {
  constexpr index_t kBatch = 64;
  kv::TableOptions options = Incremental(4);
  options.max_size = 300;
  options.eviction = kv::Eviction::kLru;
  auto keys = Make(Shape2(100, kBatch), Integers<int64_t>(100 * kBatch, 0, 600));
  auto rows = Empty<int32_t>(Shape1(kBatch));
  auto grad = Filled(Shape2(kBatch, 4), 1.F);
  TestStream own;
  for (Stream<xpu>* training : {own.get(), stream()}) {
    // racecheck 13.0 hangs when two threads launch on one stream and wait for it.
    if (training == stream() && RunBriefly()) continue;
    Table table(options, stream()), replica(options, stream());
    keys.stream_ = rows.stream_ = grad.stream_ = training;
    std::atomic<bool> saved_enough = false;
    std::thread trainer([&] {
      for (int step = 0; !saved_enough; ++step) {
        table.FindOrInsertRows(keys[step % 100], rows);
        table.Update(kv::Sgd(1), rows, grad);
        training->Wait();
      }
    });
    const int links = Rounds(30);
    for (int link = 0; link <= links; ++link) {
      if (link == links) saved_enough = true, trainer.join();
      const std::string path = folder_ / std::to_string(link);
      link == 0 ? kv::Save(table, path) : kv::SaveIncremental(table, path);
      kv::Load(replica, path);
    }
    EXPECT_EQ(Contents(replica), Contents(table));
  }
}

}  // namespace
}  // namespace test::concurrency_test
