// Tables among threads, across a fork, under a limit on addresses and at exit. None of it depends
// on the device, so this file is built for the CPU alone.
#include <sys/resource.h>
#include <sys/wait.h>

#include <list>
#include <thread>

#include "test/io/tables.h"
#include "test/threads.h"

namespace test::process_test {
namespace {

#ifdef MSHADOW_TEST_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

// On each thread's default stream.
struct Batch {
  Batch(int64_t first, index_t n, index_t dim = 1) : keys(Shape1(n)), rows(Shape2(n, dim), 1) {
    keys = range<int64_t>(first, first + n);
  }

  // Whether its keys all read as ones.
  bool IsIn(const Table& table) const {
    const TensorContainer<cpu, 2> out(rows.shape_);
    table.Find(keys, out);
    return out[0][0] == 1 && out[rows.size(0) - 1][rows.size(1) - 1] == 1;
  }

  TensorContainer<cpu, 1, int64_t> keys;
  TensorContainer<cpu, 2> rows;
};

// Calls `meanwhile` from within a call of a table.
struct Interrupt {
  Meanwhile* meanwhile;
  bool operator()(int64_t /*key*/, uint64_t /*score*/) const { return meanwhile->Now(), false; }
};

// Whether `check` holds in a forked child, which may not hang.
bool InChild(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) alarm(60), _exit(check() ? 0 : 1);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Threads, NeitherReadersNorWritersAreStarved) {
  const Batch batch(0, 20000, 8);
  for (const bool crowd_writes : {false, true}) {
    TestStream shared;
    Table table(Options(8), shared.get());
    table.Insert(batch.keys, batch.rows);
    const auto call = [&](bool writes) {
      writes ? table.Insert(batch.keys, batch.rows) : void(batch.IsIn(table));
    };
    std::atomic<bool> stop = false;
    std::atomic<int> calls = 0;
    std::list<std::thread> crowd;
    for (int i = 0; i < 6; ++i) {
      crowd.emplace_back([&] {
        for (; !stop; ++calls) call(crowd_writes);
      });
    }
    while (calls < 6) std::this_thread::yield();
    Meanwhile other([&] { call(!crowd_writes); });
    other.Now();
    stop = true;
    EXPECT_TRUE(other.Finish());
    for (std::thread& thread : crowd) thread.join();
  }
}

TEST(Threads, CallsThatUseTwoTablesInEitherOrderAllEnd) {
  const Batch batch(0, 100);
  Table tables[] = {Table(Options(1)), Table(Options(1))};
  for (Table& table : tables) table.Insert(batch.keys, batch.rows);
  std::list<std::thread> threads;
  for (int role = 0; role < 4; ++role) {
    threads.emplace_back([&, role] {
      Table &own = tables[role % 2], &other = tables[1 - role % 2];
      TensorContainer<cpu, 2> sums(batch.rows.shape_);
      const TensorContainer<cpu, 1, int32_t> rows(batch.keys.shape_);
      own.FindRows(batch.keys, rows);
      for (int round = 0; round < 50; ++round) {
        if (role < 2) own.Update(kv::Sgd(-1), rows, kv::lookup(other, batch.keys) * 0 + 1);
        if (role >= 2) sums = kv::lookup(own, batch.keys) + kv::lookup(other, batch.keys);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Table& table : tables) EXPECT_THAT(Contents(table).at(99).row, ElementsAre(51));
}

TEST(Fork, AChildGoesOnWithoutItsParentsThreads) {
  const Batch batch(0, 100000), more(100000, 100000);
  Table table(Options(1));
  table.Insert(batch.keys, batch.rows);
  Meanwhile forks([&] {
    EXPECT_TRUE(InChild([&] {
      table.Insert(more.keys, more.rows);
      return batch.IsIn(table) && more.IsIn(table);
    }));
  });
  table.ExportIf(Interrupt{&forks}, 0, Batch(0, 1).keys);
  EXPECT_TRUE(forks.Finish());
}

TEST(Fork, AChildIsToldOfAWriteThatItInterrupted) {
  const Batch batch(0, 10);
  TestStream stream;
  Table table(Options(1), stream.get());
  table.Insert(batch.keys, batch.rows);
  Meanwhile forks([&] {
    const auto is_told = [](const std::function<void()>& call) {
      return ErrorOf(call).find("was forked while") != std::string::npos;
    };
    EXPECT_TRUE(InChild(
        [&] { return is_told([&] { batch.IsIn(table); }) && is_told([&] { table.Clear(); }); }));
  });
  table.EraseIf(Interrupt{&forks});
  EXPECT_TRUE(forks.Finish());
}

TEST(Process, ManyTablesGrowInPlaceUnderALimitOnAddresses) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer itself needs more addresses";
  EXPECT_TRUE(InChild([] {
    const rlimit limit{rlim_t{16} << 30, rlim_t{16} << 30};
    if (setrlimit(RLIMIT_AS, &limit) != 0) return false;
    const Batch few(0, 3, 64), many(3, 100000, 64);
    std::list<Table> tables;
    for (int i = 0; i < 300; ++i) tables.emplace_back(Options(64)).Insert(few.keys, few.rows);
    Table& first = tables.front();
    const float* rows = first.values().dptr_;
    first.Insert(many.keys, many.rows);
    return first.values().dptr_ == rows && many.IsIn(first) && few.IsIn(tables.back()) &&
           ErrorOf([&] { first.Reserve(1 << 26); }).find("out of memory") != std::string::npos &&
           few.IsIn(first);
  }));
}

TEST(Process, AStaticTableMayBeUsedAndSavedUntilItIsDestroyed) {
  struct Store {
    Folder folder;
    Table table{Options(1), DefaultStream<cpu>()};

    // NOLINTNEXTLINE(bugprone-exception-escape): that would fail the test, as it should.
    ~Store() {
      const Batch more(1000, 1000);
      table.Insert(more.keys, more.rows);
      kv::Save(table, folder / "last");
      if (kv::Inspect(folder / "last").entries != 2000 || !more.IsIn(table)) _exit(1);
    }
  };
  const auto run = [] {
    static Store store;
    const Batch batch(0, 1000);
    store.table.Insert(batch.keys, batch.rows);
    kv::Save(store.table, store.folder / "first");
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace test::process_test
