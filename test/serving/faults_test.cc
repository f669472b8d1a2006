// Damaged publications, a failing disk and a killed publisher. None of it depends on the device, so
// this file is built for the CPU alone.
#include <sys/wait.h>

#include <csignal>

#include "test/io/disk.h"
#include "test/serving/folders.h"

namespace test::serving_faults_test {
namespace {

// Two tables, whose servers have the first of two publications.
class PublishFaults : public FolderTest {
 protected:
  void SetUp() override {
    FolderTest::SetUp();
    publisher_.Add("t", table_), publisher_.Add("u", table_);
    Set(&table_, KeysOf(200), 1);
    publisher_.Publish(), RefreshBoth();
    first_ = Stored(first_server_);
    first_index_ = ReadFile(index_);
    Set(&table_, KeysOf(3, 199), 2), table_.Erase(Make(KeysOf(2)));
    publisher_.Publish();
  }

  int64_t RefreshBoth() {
    return kv::Refresh({{"t", &first_server_}, {"u", &second_server_}}, path_).number;
  }

  void ExpectRefusal(const std::string& file, const std::string& bytes, const std::string& cause) {
    const std::string sound = ReadFile(file);
    WriteFile(file, bytes);
    EXPECT_THAT(ErrorOf([&] { RefreshBoth(); }), AllOf(HasSubstr(file), HasSubstr(cause)));
    WriteFile(file, sound);
    ASSERT_EQ(Stored(first_server_), first_);
    ASSERT_EQ(Stored(second_server_), first_);
    FreeTensors();
  }

  void ExpectUpToDate(int64_t number) {
    EXPECT_EQ(RefreshBoth(), number);
    EXPECT_EQ(Stored(first_server_), Quantized(table_, RowType::kInt8));
    EXPECT_EQ(Stored(second_server_), Quantized(table_, RowType::kInt8));
  }

  const std::string index_ = path_ + "/index.safetensors";
  Table table_{Options(4)};
  Served first_server_{4, RowType::kInt8}, second_server_{4, RowType::kInt8};
  kv::Publisher publisher_{path_};
  Listing first_;
  std::string first_index_;
};

TEST_F(PublishFaults, ADamagedFileIsRefusedAndTheOldRowsServe) {
  for (const std::string& file : {index_, Files("changes")[1]}) {
    const std::string sound = ReadFile(file);
    for (size_t at = 0; at < sound.size(); at += RunBriefly() ? 7 : 1) {
      std::string damaged = sound;
      damaged[at] ^= 1 << at % 5;  // The next bit is only the case of a hex digit.
      if (sound[at] != ' ' && at > 0) ExpectRefusal(file, damaged, "");
      if (at % 8 == 0) ExpectRefusal(file, sound.substr(0, at), "cut short");
    }
  }
  ExpectRefusal(Files("changes")[1], ReadFile(Files("changes")[0]), "out of order");
  ExpectRefusal(Files("changes")[1], ReadFile(Files("whole")[1]), "out of order");
  ExpectUpToDate(2);
}

TEST_F(PublishFaults, AnOlderIndexIsOutOfOrder) {
  ExpectUpToDate(2);
  WriteFile(index_, first_index_);
  EXPECT_ERROR(RefreshBoth(), "it ends with publication 1, and the table \"t\" has publication 2");
  EXPECT_EQ(publisher_.Publish(), 2);
  ExpectUpToDate(2);
}

TEST_F(PublishFaults, ANewerFormatIsLeftAloneAndADamagedIndexReplaced) {
  Parts newer(ReadFile(index_));
  newer.metadata()["version"] = "2";
  ExpectRefusal(index_, newer.Sealed(), "version 2 is newer");
  WriteFile(index_, newer.Sealed());
  EXPECT_ERROR(publisher_.Publish(), "version 2 is newer");
  EXPECT_EQ(Files("").size(), 5U);
  WriteFile(index_, "damaged");
  ExpectUpToDate(publisher_.Publish());
  EXPECT_EQ(Files("").size(), 3U);
}

TEST_F(PublishFaults, WholeRowsMakeUpForALostPiece) {
  std::filesystem::remove(Files("changes")[1]);
  EXPECT_ERROR(RefreshBoth(), "cannot open");
  const std::string old = Files("whole")[0];
  int64_t number = 2;
  while (Files("whole")[0] == old)
    Set(&table_, KeysOf(99, 5), number), number = publisher_.Publish();
  ExpectUpToDate(number);
}

TEST_F(PublishFaults, SmallChangesAreFoldedAfterAThousand) {
  if (RunBriefly()) GTEST_SKIP() << "a long loop";
  Table table(Options(4));
  Set(&table, KeysOf(100000), 1);
  kv::Publisher publisher(path_);
  publisher.Add("t", table);
  const int64_t first = publisher.Publish();
  const auto whole = Files("whole");
  while (publisher.Publish() < first + 1000) continue;
  EXPECT_EQ(Files("whole"), whole);
  publisher.Publish();
  EXPECT_NE(Files("whole"), whole);
}

TEST_F(PublishFaults, AServerStartsAgainIfItsPiecesAreFoldedAway) {
  Served late(4, RowType::kInt8);
  int reads = 0;
  const DiskHook hook([&](DiskCall call) {
    if (call != DiskCall::kRead || ++reads != 2) return 0;
    kv::Publisher next(path_);
    next.Add("t", table_);
    next.Publish();
    return 0;
  });
  EXPECT_EQ(Refresh(&late), 3);
  EXPECT_EQ(Stored(late), Quantized(table_, RowType::kInt8));
}

TEST_F(PublishFaults, TablesThatDoNotFitAreRefused) {
  Served wider(5, RowType::kInt8), smaller(4, RowType::kInt4);
  kv::ServingTable<cpu, uint32_t> other_keys(4, RowType::kInt8);
  EXPECT_ERROR(Refresh(&wider), "its rows are 4 int8 elements, and the table's 5 int8");
  EXPECT_ERROR(Refresh(&smaller), "and the table's 4 int4");
  EXPECT_ERROR(kv::Refresh({{"t", &other_keys}}, path_), "its keys are I64, and the table's U32");
  EXPECT_ERROR(kv::Refresh({{"v", &wider}}, path_), "no table \"v\", only [\"t\",\"u\"]");
  EXPECT_ERROR(kv::Refresh({{"t", &wider}, {"u", &wider}}, path_), "given twice");
  EXPECT_ERROR(kv::Refresh({{"t", &wider}}, folder_ / "absent"), "there is no such folder");
  EXPECT_EQ(kv::Refresh({{"t", &wider}}, folder_ / ".").number, 0);
  EXPECT_ERROR(publisher_.Add("t", table_), "has a table \"t\" already");
  EXPECT_ERROR(publisher_.Add("\xff", table_), "not UTF-8");
}

TEST_F(PublishFaults, AFailingDiskLosesNothing) {
  for (int k = 0;; ++k) {
    RefreshBoth();
    const Listing before = Stored(first_server_);
    Set(&table_, KeysOf(2, k), static_cast<float>(k + 3));
    std::atomic<int> left = k;
    {
      const DiskHook hook([&](DiskCall call) {
        return call != DiskCall::kRead && call != DiskCall::kLock && left-- == 0 ? ENOSPC : 0;
      });
      const std::string error = ErrorOf([&] { publisher_.Publish(); });
      if (left >= 0) break;
      EXPECT_THAT(error, HasSubstr("No space left"));
    }
    RefreshBoth();
    EXPECT_THAT(Stored(first_server_), testing::AnyOf(before, Quantized(table_, RowType::kInt8)));
    ExpectUpToDate(publisher_.Publish());
    FreeTensors();
  }
}

// Publication n has the keys from n on, and changes a third of their rows.
class KilledPublisher : public FolderTest {
 protected:
  static constexpr index_t kKeys = 600, kDim = 6, kMost = 2000;

  static float ValueAt(int64_t key, int64_t n) {
    return n == 0 || key < n || key >= n + kKeys ? 0 : static_cast<float>(n - (n + key) % 3 + 3);
  }

  [[noreturn]] void Publish() {
    Table table(Options(kDim));
    kv::Publisher publisher(path_, {RowType::kFloat16});
    publisher.Add("t", table);
    for (int64_t n = InTheFolder() + 1; n < kMost; ++n) {
      auto keys = Tabulate<int64_t>(kKeys + 1, [&](int64_t i) { return n - 1 + i; });
      auto rows =
          Tabulate<float>(kKeys * kDim, [&](int64_t i) { return ValueAt(n + i / kDim, n); });
      table.Erase({keys.data(), Shape1(1)});
      table.Insert({keys.data() + 1, Shape1(kKeys)}, {rows.data(), Shape2(kKeys, kDim)});
      publisher.Publish();
    }
    _exit(0);
  }

  // Every row must be of a publication from `oldest` to what `newest()` gives afterwards.
  static void ExpectRows(const Served& table, int64_t oldest,
                         const std::function<int64_t()>& newest) {
    auto keys = Iota<int64_t>(kKeys + kMost);
    std::vector<float> rows(keys.size() * kDim);
    table.Find({keys.data(), Shape1(kKeys + kMost)},
               Tensor<cpu, 2>(rows.data(), Shape2(kKeys + kMost, kDim)));
    const int64_t last = newest();
    for (const int64_t key : keys) {
      const float* row = &rows[key * kDim];
      bool known = false;
      for (int64_t n = oldest; n <= last; ++n) known = known || *row == ValueAt(key, n);
      ASSERT_TRUE(known) << "key " << key << " between " << oldest << " and " << last;
      ASSERT_EQ(std::count(row, row + kDim, *row), kDim);
    }
  }

  int64_t InTheFolder() const {
    const std::string index = ReadFile(path_ + "/index.safetensors");
    return index.empty() ? 0 : std::stoll(Parts(index).metadata()["last"].get<std::string>());
  }
};

TEST_F(KilledPublisher, LeavesAServerAnsweringFromWholePublications) {
  std::filesystem::create_directory(path_);
  Served served(kDim, RowType::kFloat16);
  std::atomic<int64_t> held = 0;
  int interrupted = 0;
  for (int round = 0; round < Rounds(100) || interrupted == 0 || held < 10; ++round) {
    ASSERT_LT(round, 2000);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) Publish();
    std::atomic<bool> killed = false;
    const auto until_killed = [&](const std::function<void()>& action) {
      return std::async(std::launch::async, [&killed, action] {
        while (!killed) action();
        action();
      });
    };
    auto refreshing = until_killed([&] {
      held = Refresh(&served);
      ExpectRows(served, held, [&] { return held.load(); });
    });
    auto querying = until_killed([&] { ExpectRows(served, held, [&] { return InTheFolder(); }); });
    usleep(Uniform(0, 20000 + 200 * round));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    killed = true;
    refreshing.get(), querying.get();
    interrupted += Files("partial").empty() ? 0 : 1;
    ASSERT_LT(Files("").size(), 20U);
  }
}

}  // namespace
}  // namespace test::serving_faults_test
