// Damaged files, a failing disk and a killed process. None of it depends on the device, so this
// file is built for the CPU alone.
#include <sys/wait.h>

#include <csignal>

#include "test/io/disk.h"
#include "test/io/tables.h"
#include "test/threads.h"

namespace test::io_faults_test {
namespace {

class Faults : public FileTest {
 protected:
  void SetUp() override {
    FileTest::SetUp();
    Train(old_, 1, 3);
    Train(new_, 11, 14);
  }

  PlainTable<int64_t>::Listing OnDisk() const {
    Table table(Busy());
    kv::Load(table, path_);
    return Contents(table);
  }

  // The error of `action` when its k-th write, flush or rename fails, and whether there were as
  // many.
  static std::pair<std::string, bool> FailingAt(int k, const std::function<void()>& action) {
    std::atomic<int> left = k;
    const DiskHook hook([&](DiskCall call) {
      return call != DiskCall::kRead && call != DiskCall::kLock && left-- == 0 ? ENOSPC : 0;
    });
    std::string error = ErrorOf(action);
    return {std::move(error), left < 0};
  }

  Table old_{Busy()}, new_{Busy()};
};

TEST_F(Faults, AKilledSaveLeavesTheOldTableOrTheNew) {
  kv::Save(old_, path_);
  const auto start = std::chrono::steady_clock::now();
  kv::Save(old_, path_);
  const std::chrono::nanoseconds one_save = std::chrono::steady_clock::now() - start;
  const auto before = Contents(old_), after = Contents(new_);
  int interrupted = 0;
  for (int round = 0; round < 200; ++round) {
    int started[2];
    ASSERT_EQ(pipe(started), 0);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    close(started[1]);
    if (child == 0) {
      for (int i = 0; i < 1000; ++i) kv::Save(i % 2 == 0 ? new_ : old_, path_);
      _exit(0);
    }
    char nothing = 0;
    ASSERT_EQ(read(started[0], &nothing, 1), 0);
    close(started[0]);
    usleep(Uniform(0, 3 * one_save.count() / 1000));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    ASSERT_THAT(OnDisk(), testing::AnyOf(before, after));
    interrupted += folder_.files() == 2 ? 1 : 0;
  }
  EXPECT_GT(interrupted, 0);
  kv::Save(new_, path_);
  EXPECT_EQ(folder_.files(), 1);
}

TEST_F(Faults, EachWriteFlushAndRenameMayFail) {
  std::vector<std::string> errors;
  for (int k = 0; errors.empty() || errors.back() != "no error"; ++k) {
    kv::Save(old_, path_);
    const auto [error, failed] = FailingAt(k, [&] { kv::Save(new_, path_); });
    errors.push_back(error);
    EXPECT_THAT(errors.back(), HasSubstr(failed ? "No space left" : "no error"));
    const bool renamed = !failed || errors.back().find("its folder") != std::string::npos;
    EXPECT_EQ(OnDisk(), Contents(renamed ? new_ : old_)) << errors.back();
    EXPECT_EQ(folder_.files(), 1);
  }
  for (const char* action : {"write:", "flush:", "rename:", "flush its folder:"})
    EXPECT_THAT(errors, testing::Contains(HasSubstr(path_ + ": cannot " + action)));
}

TEST_F(Faults, AFailedExportLeavesAllTheOldFilesOrAllTheNew) {
  const kv::RawFiles files{folder_ / "keys", folder_ / "values", folder_ / "scores"};
  const auto all = [&] {
    return ReadFile(files.keys) + ReadFile(files.values) + ReadFile(files.scores);
  };
  kv::ExportRaw(new_, files);
  const std::string after = all();
  for (int k = 0;; ++k) {
    kv::ExportRaw(old_, files);
    const std::string before = all();
    const auto [error, failed] = FailingAt(k, [&] { kv::ExportRaw(new_, files); });
    const bool renamed = !failed || error.find("its folder") != std::string::npos;
    EXPECT_TRUE(all() == (renamed ? after : before)) << error;
    EXPECT_EQ(folder_.files(), 3);
    if (!failed) break;
  }
}

TEST_F(Faults, SavesAreWholeWithoutLocksAndFlushesOfFolders) {
  Meanwhile other([&] { kv::Save(old_, path_); });
  const auto own = std::this_thread::get_id();
  const DiskHook hook([&](DiskCall call) {
    if (call == DiskCall::kFlush && std::this_thread::get_id() == own) other.Now();
    return call == DiskCall::kLock ? ENOLCK : call == DiskCall::kFlushFolder ? EINVAL : 0;
  });
  kv::Save(new_, path_);
  EXPECT_TRUE(other.Finish());
  EXPECT_EQ(OnDisk(), Contents(new_));
  EXPECT_EQ(folder_.files(), 1);
  kv::ExportRaw(new_, kv::RawFiles::Named(folder_ / "raw"));
  EXPECT_EQ(folder_.files(), 3);
}

TEST_F(Faults, EveryCutAndFlipIsAnErrorOrTheSameTable) {
  kv::Save(new_, folder_ / "base");
  new_.Erase(Make<int64_t>({0, 1, 2}));
  Train(new_, 15, 15);
  kv::SaveIncremental(new_, folder_ / "increment");
  kv::Save(new_, folder_ / "full");
  const auto after = Contents(new_);

  // `start` is what the table holds beforehand: nothing, or the parent of the increment.
  for (const auto& [name, start] :
       {std::pair{"full", ""}, {"full", "base"}, {"increment", "base"}}) {
    const std::string whole = ReadFile(folder_ / name);
    std::optional<Table> table;
    const auto reset = [&, parent = std::string(start)]() -> Table& {
      table.emplace(Busy());
      if (!parent.empty()) kv::Load(*table, folder_ / parent);
      return *table;
    };
    Table* current = &reset();
    const auto before = Contents(*current);
    const uint64_t step = current->stats().step;
    const auto loads = [&](const std::string& bytes) {
      WriteFile(path_, bytes);
      const std::string error = ErrorOf([&] { kv::Load(*current, path_); });
      const bool loaded = error == "no error";
      EXPECT_THAT(error, HasSubstr(loaded ? "" : path_));
      EXPECT_TRUE(Contents(*current) == (loaded ? after : before)) << error;
      EXPECT_EQ(current->stats().step, loaded ? 5 : step);
      if (loaded) current = &reset();
      return loaded;
    };
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_FALSE(loads(whole.substr(0, i)));
      std::string flipped = whole;
      flipped[i] = static_cast<char>(flipped[i] ^ 1 << Uniform(0, 7));
      loads(flipped);
    }
    EXPECT_FALSE(loads(whole + ' '));
    EXPECT_TRUE(loads(whole));
  }
}

TEST_F(Faults, AHeaderIsNotBelieved) {
  kv::Save(new_, path_);
  const std::string whole = ReadFile(path_);
  const auto before = Contents(old_);
  const auto error = [&](const std::string& bytes) {
    WriteFile(path_, bytes);
    return ErrorOf([&] { kv::Load(old_, path_); });
  };
  const auto with = [&](const char* field, const char* text) {
    Parts parts(whole);
    parts.metadata()[field] = text;
    return error(parts.Sealed());
  };
  EXPECT_THAT(with("version", "2"), HasSubstr("format version 2 is newer"));
  EXPECT_THAT(with("format", "pt"), HasSubstr("not a checkpoint of mshadow_kv"));
  EXPECT_THAT(with("entries", "2000000000"), HasSubstr("cut short"));
  EXPECT_THAT(with("dim", "4611686018427387904"), HasSubstr("\"dim\" is missing or not valid"));
  EXPECT_THAT(with("step", "1"), HasSubstr("\"last_steps\" is out of range"));
  Parts parts(whole);
  parts.header["values"]["shape"][1] = 4;
  EXPECT_THAT(error(parts.Sealed()), HasSubstr("\"values\" is missing or not valid"));
  EXPECT_THAT(error(BytesOf<uint64_t>({(16 << 20) + 1})), HasSubstr("over the limit of 16 MiB"));
  EXPECT_THAT(error(BytesOf<uint64_t>({1 << 20}) + std::string(1 << 20, '[')),
              HasSubstr("too many items"));
  EXPECT_EQ(Contents(old_), before);
  Parts repeating(whole);
  repeating.data.replace(repeating.header["keys"]["data_offsets"][0].get<size_t>(), 16, 16, 'k');
  WriteFile(path_, repeating.Sealed());
  EXPECT_ERROR(OnDisk(), "a key repeats");
  EXPECT_EQ(with("note.added", "by hand"), "no error");
}

TEST_F(Faults, ASaveKeepsLinksAndPermissions) {
  namespace fs = std::filesystem;
  kv::Save(old_, path_);
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path_, folder_ / "latest");
  kv::Save(new_, folder_ / "latest");
  EXPECT_EQ(OnDisk(), Contents(new_));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  fs::remove(path_);
  fs::create_symlink("latest", folder_ / "alias");
  kv::Save(old_, folder_ / "alias");
  EXPECT_EQ(OnDisk(), Contents(old_));
  EXPECT_TRUE(fs::is_symlink(folder_ / "alias") && fs::is_symlink(folder_ / "latest"));
  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_ERROR(kv::Save(old_, folder_ / "loop"), "not a usable path");
}

}  // namespace
}  // namespace test::io_faults_test
