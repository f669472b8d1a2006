#include "test/io/tables.h"

namespace test::raw_test {
namespace {

using Raw = FileTest;
using testing::IsEmpty;
using testing::SizeIs;

TEST_F(Raw, ExportsWhatItImports) {
  const kv::RawFiles files{folder_ / "keys", folder_ / "values", folder_ / "scores"};
  for (const kv::Eviction eviction : kPolicies) {
    WriteFile(files.keys, BytesOf<int64_t>({-1, 8}));
    WriteFile(files.values, BytesOf<float>({1, 2, 3, 4}));
    WriteFile(files.scores, BytesOf<uint64_t>({1ULL << 60, 5}));
    Table table(Options(2, 2, eviction), stream());
    kv::ImportRaw(table, files);
    EXPECT_EQ(Contents(table),
              (PlainTable<int64_t>::Listing{{-1, {{1, 2}, 1ULL << 60}}, {8, {{3, 4}, 5}}}));
    table.Erase(Make<int64_t>({8}));
    kv::ExportRaw(table, files);
    EXPECT_EQ(ReadFile(files.keys) + ReadFile(files.values) + ReadFile(files.scores),
              BytesOf<int64_t>({-1}) + BytesOf<float>({1, 2}) + BytesOf<uint64_t>({1ULL << 60}));
    EXPECT_ERROR(kv::ExportRaw(table, {path_, path_}), "different paths");
  }
}

TEST_F(Raw, TheLastDuplicateWinsAcrossShards) {
  const std::vector<kv::RawFiles> shards = {kv::RawFiles::Named(folder_ / "a"),
                                            kv::RawFiles::Named(folder_ / "b")};
  WriteFile(folder_ / "a-keys", BytesOf<int64_t>({1, 2, 1}));
  WriteFile(folder_ / "a-values", BytesOf<float>({10, 20, 11}));
  WriteFile(folder_ / "b-keys", BytesOf<int64_t>({2, 3}));
  WriteFile(folder_ / "b-values", BytesOf<float>({21, 30}));
  Table table(Options(1, 4), stream()), small(Options(1, 3), stream()), part(Options(1), stream());
  Fill(table, 3, 2);
  Fill(small, 3, 2);
  kv::ImportRaw(table, shards);
  EXPECT_THAT(Evaluate(kv::lookup(table, range<int64_t>(1, 5))), ElementsAre(11, 21, 30, 4));
  EXPECT_ERROR(kv::ImportRaw(small, shards), "would have 4 keys, and can hold 3");
  EXPECT_THAT(Evaluate(kv::lookup(small, range<int64_t>(1, 5))), ElementsAre(0, 0, 3, 4));
  kv::ImportRaw(part, shards, {kv::ShardOf(2, 1000), 1000});
  EXPECT_THAT(Contents(part), ElementsAre(testing::Key(2)));
}

TEST_F(Raw, SizesMustAgreeExactly) {
  const kv::RawFiles files{folder_ / "keys", folder_ / "values", folder_ / "scores"};
  Table table(Options(2), stream());
  const auto import = [&](size_t keys, size_t values, size_t scores) {
    WriteFile(files.keys, std::string(keys, 'k'));
    WriteFile(files.values, std::string(values, 'v'));
    WriteFile(files.scores, std::string(scores, 's'));
    return ErrorOf([&] { kv::ImportRaw(table, files); });
  };
  EXPECT_THAT(import(9, 8, 8), HasSubstr("keys: its 9 bytes are no whole number"));
  EXPECT_THAT(import(16, 17, 16),
              HasSubstr("values: it has 17 bytes, and not 8 for each of the 2 keys"));
  EXPECT_THAT(import(16, 16, 8), HasSubstr("scores: it has 8 bytes"));
  EXPECT_EQ(import(0, 0, 0), "no error");
  EXPECT_THAT(Contents(table), IsEmpty());
  EXPECT_EQ(import(16, 16, 16), "no error");
  EXPECT_THAT(Contents(table), SizeIs(1));
}

}  // namespace
}  // namespace test::raw_test
