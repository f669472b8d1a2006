#include "test/sort/reference.h"

namespace test::segmented_sort_test {
namespace {

class SegmentTest : public SortTest {
 protected:
  // Mixes of lengths: around every size at which the method changes, tiny, heavy-tailed, and one.
  std::vector<std::vector<int32_t>> Cuttings() {
    std::vector<std::vector<int32_t>> cuttings = {{}, {0, 0, 0}, {50000}, {9000, 0, 1, 20011}};
    cuttings.push_back(Integers<int32_t>(3000, 0, 3));
    cuttings.push_back(Integers<int32_t>(9000, 7, 14));
    cuttings.push_back(
        Tabulate<int32_t>(600, [&](int64_t) { return Uniform(0, 9000) >> Uniform(0, 24); }));
    cuttings.push_back(Tabulate<int32_t>(42, [](int64_t i) { return (1 << (i / 3)) + i % 3 - 1; }));
    cuttings.emplace_back(300, 32);
    // Whole packets, which the GPU moves in another way.
    cuttings.push_back(
        Tabulate<int32_t>(300, [&](int64_t) { return 4 * (Uniform(0, 1500) >> Uniform(0, 12)); }));
    for (auto& lengths : cuttings) {
      lengths.insert(lengths.begin(),
                     lengths.size() == 300 ? 4 : static_cast<int32_t>(Uniform(0, 1) * 5));
      std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
    }
    return cuttings;
  }

  template <typename Key>
  static std::vector<int64_t> OrderWithin(const std::vector<Key>& keys,
                                          const std::vector<int32_t>& offsets, bool ascending) {
    auto order = Iota<int64_t>(keys.size());
    for (size_t s = 1; s < offsets.size(); ++s)
      SortPositions(keys, ascending, offsets[s - 1], offsets[s], &order);
    return order;
  }
};

template <typename Pair>
using SegmentedSortOf = SegmentTest;
using Pairs = testing::Types<std::pair<float, int32_t>, std::pair<half_t, int64_t>,
                             std::pair<int64_t, uint8_t>>;
TYPED_TEST_SUITE(SegmentedSortOf, Pairs);

TYPED_TEST(SegmentedSortOf, IsStableAtEveryMixOfLengths) {
  using Key = typename TypeParam::first_type;
  using Value = typename TypeParam::second_type;
  bool ascending = true;
  for (const auto& offsets : this->Cuttings()) {
    const int64_t n = offsets.back() + 3;
    // Keys with no -0 or NaN take another path when they are sorted alone.
    for (const auto& keys :
         {this->template HardKeys<Key>(n), this->template Integers<Key>(n, -999, 999)}) {
      const auto values = this->template HardKeys<Value>(n);
      const auto order = this->OrderWithin(keys, offsets, ascending);
      const auto alone = this->Make(keys, Layout::kUnaligned), paired = this->Make(keys);
      const auto moved = this->Make(values);
      kv::SegmentedSort(alone, this->Make(offsets), ascending);
      kv::SegmentedSort(paired, moved, this->Make(offsets), ascending);
      EXPECT_EQ(Bits(this->Read(alone)), Bits(Permuted(keys, order)))
          << offsets.size() << " offsets";
      EXPECT_EQ(Bits(this->Read(paired)), Bits(Permuted(keys, order)))
          << offsets.size() << " offsets";
      EXPECT_EQ(Bits(this->Read(moved)), Bits(Permuted(values, order)))
          << offsets.size() << " offsets";
    }
    ascending = !ascending;
  }
}

TEST_F(SegmentTest, SortsTheRowsOfAMatrix) {
  for (const Shape<2> shape : {Shape2(0, 5), Shape2(5, 0), Shape2(300, 1), Shape2(501, 7),
                               Shape2(33, 130), Shape2(3, 9001)}) {
    for (const Layout layout : kLayouts) {
      const auto keys = HardKeys<float>(shape.Size());
      const auto order = OrderWithin(
          keys, Tabulate<int32_t>(shape[0] + 1, [&](int64_t y) { return y * shape[1]; }), false);
      const auto alone = Make(shape, keys, layout), paired = Make(shape, keys, Layout::kPadded);
      const auto values = Make(shape, Iota<int32_t>(shape.Size()), layout),
                 positions = Empty<int32_t>(shape, layout);
      kv::ArgSort(alone, positions, false);
      kv::SegmentedSort(alone, false);
      kv::SegmentedSort(paired, values, false);
      EXPECT_EQ(Bits(Read(alone)), Bits(Permuted(keys, order))) << shape;
      EXPECT_EQ(Bits(Read(paired)), Bits(Permuted(keys, order))) << shape;
      EXPECT_EQ(Read(values), std::vector<int32_t>(order.begin(), order.end())) << shape;
      EXPECT_EQ(Read(positions),
                Tabulate<int32_t>(shape.Size(), [&](int64_t i) { return order[i] % shape[1]; }))
          << shape;
    }
  }
}

TEST_F(SegmentTest, PositionsPastWhatAFloatCounts) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  auto keys = Empty<float>(Shape2(8193, 2048));
  const auto positions = Empty<int32_t>(keys.shape_);
  keys = repmat(range(2048.F, 0.F, -1.F), 8193);
  kv::ArgSort(keys, positions);
  EXPECT_TRUE(Read(positions) ==
              Tabulate<int32_t>(keys.shape_.Size(), [](int64_t i) { return 2047 - i % 2048; }));
}

// On the GPU each block then takes several tiles, of unequal segments.
TEST_F(SegmentTest, ManyLongSegments) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  auto offsets = Integers<int32_t>(400, 4000, 30000);
  offsets[200] = 3000000;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const auto keys = HardKeys<float>(offsets.back() + 3);
  const auto order = OrderWithin(keys, offsets, false);
  const auto positions = Make(Iota<int32_t>(keys.size()));
  kv::SegmentedSort(Make(keys), positions, Make(offsets), false);
  EXPECT_TRUE(Read(positions) == std::vector<int32_t>(order.begin(), order.end()));
}

TEST_F(SegmentTest, NanIsGreatestAtEveryLength) {
  for (const int32_t n : {5, 17, 600, 4097, 20000}) {
    std::vector<float> keys = {1, -NAN, -INFINITY, NAN, 0};
    keys.resize(n, 0.5F);
    const auto positions = Make(Iota<int32_t>(n));
    kv::SegmentedSort(Make(keys), positions, Make<int32_t>({0, n}));
    const auto got = Read(positions);
    EXPECT_THAT((std::vector{got[0], got[1], got[n - 3], got[n - 2], got[n - 1]}),
                ElementsAre(2, 4, 0, 1, 3))
        << n;
  }
}

TEST_F(SegmentTest, ReplaysOnNewKeysAndOffsets) {
  constexpr int32_t kSize = 501 * 128;
  const auto keys = Make(HardKeys<float>(kSize));
  const auto offsets = Make(Tabulate<int32_t>(502, [](int64_t s) { return s * 128; }));
  kv::SegmentedSort(keys, offsets);
  const Recording sort(stream(), [&] { kv::SegmentedSort(keys, offsets); });
  const auto new_keys = HardKeys<float>(kSize);
  const auto new_offsets =
      Tabulate<int32_t>(502, [](int64_t s) { return s == 501 ? kSize : s * s / 10; });
  Write(keys, new_keys);
  Write(offsets, new_offsets);
  sort.Replay();
  EXPECT_EQ(Bits(Read(keys)), Bits(Permuted(new_keys, OrderWithin(new_keys, new_offsets, true))));
}

TEST_F(SegmentTest, BadOffsetsAreReportedAndTouchNothingElse) {
  const auto keys = Make(HardKeys<float>(30000));
  EXPECT_ERROR(kv::SegmentedSort(keys, Make<int32_t>({0, 20000, 9000, 30000}));
               Wait(), "kv::SegmentedSort: offsets[2] decreases or lies outside [0, 30000]");
  EXPECT_ERROR(kv::SegmentedSort(keys, Make<int32_t>({0, 30001})); Wait(), "offsets[1]");
  EXPECT_ERROR(kv::SegmentedSort(keys, Make<int32_t>({-1, 5})); Wait(), "offsets[0]");
  EXPECT_ERROR(kv::SegmentedSort(keys.Slice(0, 0), Make<int32_t>({0, 1})); Wait(), "offsets[1]");
  for (int trial = 0; trial < 10; ++trial) {
    auto offsets = Tabulate<int32_t>(3001, [](int64_t s) { return s * 10; });
    offsets[Uniform(1, 2999)] = trial % 2 == 0 ? INT32_MAX : -7;
    EXPECT_ERROR(kv::SegmentedSort(keys, Make(offsets)); Wait(), "decreases");
  }
  EXPECT_ERROR(kv::SegmentedSort(keys, Make<int32_t>({1}), Make<int32_t>({0, 1})), "differ");
}

TEST_F(SegmentTest, VectorizedSortTakesAnyLayout) {
  const auto check = [&](const std::vector<float>& ids) {
    const auto values = HardKeys<float>(ids.size());
    auto order = SortedOrder(values);
    SortPositions(ids, true, 0, ids.size(), &order);
    const auto tv = Make(values), ti = Make(ids);
    VectorizedSort(tv, ti);
    EXPECT_EQ(Bits(Read(tv)), Bits(Permuted(values, order))) << ids.size();
    EXPECT_EQ(Bits(Read(ti)), Bits(Permuted(ids, order))) << ids.size();
  };
  for (const auto& offsets : Cuttings()) {
    std::vector<float> ids;
    for (size_t s = 0; s < offsets.size(); ++s) ids.resize(offsets[s], static_cast<float>(s) - 2);
    check(ids);
    std::shuffle(ids.begin(), ids.end(), random_);
    check(ids);
  }
  check({-0.F, 0.F, -0.F, 0.F, 1, NAN, -NAN, NAN});

  const auto values = Make<float>({4, 3, 2, 1}), segments = Make<float>({1, 0, 1, 0});
  VectorizedSort(values, segments);
  EXPECT_THAT(Read(values), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(Read(segments), ElementsAre(0, 0, 1, 1));
}

}  // namespace
}  // namespace test::segmented_sort_test
