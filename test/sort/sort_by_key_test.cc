#include "test/sort/reference.h"

namespace test::sort_by_key_test {
namespace {

template <typename Pair>
class SortByKeyOf : public SortTest {
 protected:
  void ExpectSorts(int64_t n, bool ascending) {
    const auto keys = HardKeys<typename Pair::first_type>(n);
    const auto values = HardKeys<typename Pair::second_type>(n);
    const auto order = SortedOrder(keys, ascending);
    const auto tk = Make(keys, Layout::kUnaligned);
    const auto tv = Make(values, Layout::kUnaligned);
    SortByKey(tk, tv, ascending);
    EXPECT_EQ(Bits(Read(tk)), Bits(Permuted(keys, order))) << n;
    EXPECT_EQ(Bits(Read(tv)), Bits(Permuted(values, order))) << n;
  }
};

using Pairs =
    testing::Types<std::pair<float, int32_t>, std::pair<half_t, int64_t>, std::pair<bf16_t, half_t>,
                   std::pair<double, uint8_t>, std::pair<int8_t, float>,
                   std::pair<uint32_t, bf16_t>, std::pair<int64_t, double>>;
TYPED_TEST_SUITE(SortByKeyOf, Pairs);

// The sizes lie on both sides of each point where the method changes.
TYPED_TEST(SortByKeyOf, IsStableInBothDirections) {
  for (const int64_t n : {0, 1, 2, 33, 48, 49, 1000, 4096, 4097, 8192, 8193, 70001, 300007}) {
    this->ExpectSorts(n, n % 2 == 0 || n == 4097);
  }
}

// On the H100, 1,081,344 pairs of 8 bytes are the most that stay on the chip, and twice as many the
// most that make one tile for each block.
TYPED_TEST(SortByKeyOf, IsStablePastAMillion) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  for (const auto& [n, ascending] :
       {std::pair(1081344, true), std::pair(1081345, true), std::pair(1200003, false),
        std::pair(2162688, false), std::pair(2162689, true)}) {
    this->ExpectSorts(n, ascending);
  }
}

class SortByKeyTest : public SortTest {
 protected:
  std::vector<int> Positions(const std::vector<float>& keys, bool ascending = true) {
    const auto positions = Make(Iota<int>(keys.size()));
    SortByKey(Make(keys), positions, ascending);
    return Read(positions);
  }
};

TEST_F(SortByKeyTest, Ties) {
  EXPECT_THAT(Positions({0.F, -0.F, 0.F, -0.F}), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Positions({2, 1, 2, 1}, false), ElementsAre(0, 2, 1, 3));
}

TEST_F(SortByKeyTest, NanIsGreatestAtEverySize) {
  for (const size_t n : {5, 100, 9000, 1200000}) {
    std::vector<float> keys = {1, -NAN, -INFINITY, NAN, 0};
    keys.resize(n, 0.5F);
    auto positions = Positions(keys);
    positions.erase(std::remove_if(positions.begin(), positions.end(), [](int p) { return p > 4; }),
                    positions.end());
    EXPECT_THAT(positions, ElementsAre(2, 4, 0, 1, 3)) << n;
  }
}

TEST_F(SortByKeyTest, ManyTilesABlock) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  const auto keys = HardKeys<float>(5000011);
  const auto order = SortedOrder(keys, false);
  const auto positions = Empty<uint32_t>(Shape1(keys.size()));
  kv::ArgSort(Make(keys), positions, false);
  EXPECT_TRUE(Read(positions) == std::vector<uint32_t>(order.begin(), order.end()));
}

TEST_F(SortByKeyTest, NarrowKeysWithWideValues) {
  const auto values = Make<int64_t>({0, 1, 2});
  SortByKey(Make<half_t>({2.F, -1.F, 0.5F}), values);
  EXPECT_THAT(Read(values), ElementsAre(1, 2, 0));
}

TEST_F(SortByKeyTest, ReplaysOnNewKeys) {
  for (const int64_t n : {1000, 20000, 1200000}) {
    const auto keys = Make(HardKeys<float>(n));
    const auto values = Make(Iota<int>(n));
    SortByKey(keys, values);
    const Recording sort(stream(), [&] { SortByKey(keys, values); });
    Write(keys, Tabulate<float>(n, [](int64_t i) { return -i; }));
    Write(values, Iota<int>(n));
    sort.Replay();
    EXPECT_EQ(Read(values), Tabulate<int>(n, [&](int64_t i) { return n - 1 - i; }));
  }
}

TEST_F(SortByKeyTest, ArgSortLeavesTheKeys) {
  for (const int64_t n : {0, 5, 20000}) {
    const auto keys = HardKeys<float>(n);
    const auto tensor = Make(keys);
    const auto positions = Empty<uint32_t>(Shape1(n));
    kv::ArgSort(tensor, positions, false);
    const auto order = SortedOrder(keys, false);
    EXPECT_EQ(Read(positions), std::vector<uint32_t>(order.begin(), order.end()));
    EXPECT_EQ(Bits(Read(tensor)), Bits(keys));
  }
  EXPECT_ERROR(kv::ArgSort(Empty<int8_t>(Shape1(129)), Empty<int8_t>(Shape1(129))),
               "cannot count 129");
}

TEST_F(SortByKeyTest, UniqueGivesInverseAndCounts) {
  for (const int64_t n : {0, 1, 100, 9000, 300007}) {
    const auto keys = HardKeys<float>(n);
    std::vector<float> distinct;
    std::vector<int32_t> inverse(n), counts;
    for (const int64_t i : SortedOrder(keys)) {
      if (distinct.empty() || Less(distinct.back(), keys[i])) {
        distinct.push_back(keys[i]);
        counts.push_back(0);
      }
      ++counts.back();
      inverse[i] = static_cast<int32_t>(distinct.size()) - 1;
    }
    const auto tensor = Make(keys), unique = Empty<float>(Shape1(n));
    const auto got_inverse = Empty<int32_t>(Shape1(n)), got_counts = Empty<int32_t>(Shape1(n));
    const int64_t count = kv::Unique(tensor, unique, got_inverse, got_counts);
    ASSERT_EQ(count, static_cast<int64_t>(distinct.size()));
    EXPECT_EQ(Bits(Read(unique.Slice(0, count))), Bits(distinct));
    EXPECT_EQ(Read(got_inverse), inverse);
    EXPECT_EQ(Read(got_counts.Slice(0, count)), counts);

    const auto on_device = Empty<int64_t>(Shape1(1));
    Recording(stream(), [&] { kv::Unique(tensor, tensor, on_device); }).Replay();
    EXPECT_THAT(Read(on_device), ElementsAre(count));
    EXPECT_EQ(Bits(Read(tensor.Slice(0, count))), Bits(distinct));
  }
  EXPECT_ERROR(kv::Unique(Make<float>({1, 2}), Make<float>({1})),
               "unique has shape (1,), not (2,)");
}

TEST_F(SortByKeyTest, RefusesWhatItCannotSort) {
  const auto keys = Make<float>({3, 2, 1});
  EXPECT_ERROR(SortByKey(keys, Make<int>({1, 2})), "SortByKey: shapes (3,) and (2,) differ");
  EXPECT_ERROR(
      SortByKey(keys, Tensor<xpu, 1, int>(reinterpret_cast<int*>(keys.dptr_), keys.shape_)),
      "overlap");
  EXPECT_THAT(Read(keys), ElementsAre(3, 2, 1));
}

}  // namespace
}  // namespace test::sort_by_key_test
