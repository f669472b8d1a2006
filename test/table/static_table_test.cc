#include "mshadow_kv/static_table.h"

#include <unordered_map>

#include "test/support.h"

namespace test::static_table_test {
namespace {

template <typename Pair>
using StaticTableOf = DeviceTest;
using Pairs = testing::Types<std::pair<int64_t, float>, std::pair<uint32_t, int8_t>,
                             std::pair<uint64_t, bf16_t>>;
TYPED_TEST_SUITE(StaticTableOf, Pairs);

TYPED_TEST(StaticTableOf, AgreesWithAMap) {
  using Key = typename TypeParam::first_type;
  using T = typename TypeParam::second_type;
  int round = 0;
  for (const auto& size :
       {Shape2(0, 2), Shape2(1, 1), Shape2(100, 65), Shape2(3000, 16), Shape2(600000, 1)}) {
    const index_t capacity = size[0], dim = size[1];
    kv::StaticTable<xpu, Key, T> table(capacity, dim, T(-9), this->stream());
    // The second Init must leave nothing of the first.
    for (const index_t n : {capacity, capacity / 3}) {
      const Layout layout = kLayouts[round++ % 3];
      const auto draw = [&](index_t count) {
        return Tabulate<Key>(count, [&](int64_t /*i*/) {
          return this->Uniform(-4, capacity) * ((int64_t{1} << 32) + 1);
        });
      };
      const auto keys = draw(n), asked = draw(2000);
      const auto rows = this->template Integers<T>(n * dim, 0, 100);
      std::unordered_map<Key, index_t> last;
      for (index_t i = 0; i < n; ++i) last[keys[i]] = i;

      const auto out = this->template Empty<T>(Shape2(2000, dim), layout);
      const auto found = this->template Empty<bool>(Shape1(2000));
      table.Init(this->Make(keys, layout), this->Make(Shape2(n, dim), rows, layout));
      table.Query(this->Make(asked), out, found);
      EXPECT_EQ(table.size(), static_cast<int64_t>(last.size()));
      EXPECT_EQ(this->Read(found),
                Tabulate<uint8_t>(2000, [&](int64_t i) { return last.count(asked[i]); }));
      EXPECT_EQ(this->Read(out), Tabulate<T>(2000 * dim, [&](int64_t i) {
                  return last.count(asked[i / dim]) ? rows[last[asked[i / dim]] * dim + i % dim]
                                                    : T(-9);
                }));
    }
  }
}

using StaticTableTest = DeviceTest;
using Table = kv::StaticTable<xpu, int64_t>;

TEST_F(StaticTableTest, NoKeyIsReservedAndClearForgetsAll) {
  const auto keys = Make<int64_t>({0, -1, -2, -3, -4, INT64_MIN, INT64_MAX});
  const auto out = Empty<float>(Shape2(7, 1));
  Table table(7, 1, 0.5F, stream());
  table.Query(keys, out);
  EXPECT_THAT(Read(out), Each(0.5F));
  table.Init(keys, Make(Shape2(7, 1), Iota<float>(7)));
  table.Query(keys, out);
  EXPECT_EQ(Read(out), Iota<float>(7));
  table.Clear();
  table.Query(keys, out);
  EXPECT_THAT(Read(out), Each(0.5F));
  EXPECT_EQ(table.size(), 0);
}

TEST_F(StaticTableTest, MistakesThrowBeforeAnythingChanges) {
  EXPECT_ERROR(Table(4, 0, 0, stream()), "StaticTable: dim 0 is not within");
  EXPECT_ERROR(Table(-1, 1, 0, stream()), "capacity -1 is not within");
  Table table(2, 1, 0, stream());
  const auto three = Make<int64_t>({1, 2, 3});
  const auto rows = Make<float>(Shape2(3, 1), {4, 5, 6});
  table.Init(three.Slice(0, 2), rows.Slice(0, 2));
  EXPECT_ERROR(table.Init(three, rows), "3 keys are more than the capacity of 2");
  EXPECT_ERROR(table.Query(three.Slice(0, 1), rows), "out has shape (3,1), not (1,1)");
  table.Query(three, rows);
  EXPECT_THAT(Read(rows), ElementsAre(4, 5, 0));
}

TEST_F(StaticTableTest, RecordedCallsReplayOnNewKeys) {
  Table table(3, 1, -1, stream());
  const auto keys = Make<int64_t>({1, 2, 3}), asked = Make<int64_t>({3, 9});
  const auto rows = Make<float>(Shape2(3, 1), {4, 5, 6}), out = Empty<float>(Shape2(2, 1));
  const Recording recording(stream(), [&] {
    table.Init(keys, rows);
    table.Query(asked, out);
  });
  Write(keys, {9, 9, 7});
  recording.Replay();
  EXPECT_THAT(Read(out), ElementsAre(-1, 5));
}

}  // namespace
}  // namespace test::static_table_test
