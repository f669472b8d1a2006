#include "mshadow_kv/reduction_map.h"

#include <algorithm>
#include <unordered_map>

#include "test/support.h"

namespace test::reduction_map_test {

// A user's operator, whose identity is not zero and which has no native atomic.
struct Product {
  MSHADOW_XINLINE static void SetInitValue(uint32_t& total) { total = 1; }
  MSHADOW_XINLINE static void Reduce(uint32_t& total, uint32_t value) { total *= value; }
};

namespace {

template <typename K, typename V, typename R>
struct Case {
  using Key = K;
  using Value = V;
  using Reducer = R;
};

template <typename C>
class Reduction : public DeviceTest {
 protected:
  using Key = typename C::Key;
  using Value = typename C::Value;
  using Reducer = typename C::Reducer;
  using Totals = std::unordered_map<Key, Value>;

  static Value Fold(Value a, Value b) {
    if constexpr (std::is_same_v<Reducer, red::sum>) return a + b;
    if constexpr (std::is_same_v<Reducer, red::minimum>) return std::min(a, b);
    if constexpr (std::is_same_v<Reducer, red::maximum>) return std::max(a, b);
    return a * b;
  }

  // Draws `n` pairs on `distinct` keys, and adds them to `expected`. Some are special, and one in
  // `hot_every` is a single key.
  void Draw(int64_t n, int64_t distinct, int64_t hot_every = 1 << 30) {
    const Key special[] = {0, Key(-1), std::numeric_limits<Key>::min(), KeyWithHash<Key>(0),
                           KeyWithHash<Key>(1)};
    const auto drawn = Tabulate<Key>(n, [&](int64_t /*i*/) {
      const int64_t k = Uniform(1, hot_every) == 1 ? distinct - 1 : Uniform(0, distinct - 1);
      return k < 5 ? special[k] : static_cast<Key>(k << (4 * sizeof(Key) - 8));
    });
    // Odd, so that products never reach zero, and small, so that float sums are exact.
    const auto amounts = Tabulate<Value>(n, [&](int64_t /*i*/) { return 2 * Uniform(-4, 3) + 1; });
    for (int64_t i = 0; i < n; ++i) {
      const auto [entry, is_new] = expected.emplace(drawn[i], amounts[i]);
      if (!is_new) entry->second = Fold(entry->second, amounts[i]);
    }
    keys = Make(drawn, Layout::kUnaligned);
    values = Make(amounts);
    keys_out = Empty<Key>(Shape1(expected.size()));
    values_out = Empty<Value>(Shape1(expected.size()));
  }

  void ExpectResults(int64_t count) const {
    ASSERT_EQ(count, static_cast<int64_t>(expected.size()));
    const auto got_keys = Read(keys_out);
    const auto got_values = Read(values_out);
    Totals got(count);
    for (int64_t j = 0; j < count; ++j) got[got_keys[j]] = got_values[j];
    EXPECT_TRUE(got == expected);
  }

  void ExpectBothWays(int64_t n, int64_t distinct, int64_t hot_every = 1 << 30) {
    SCOPED_TRACE(testing::Message() << n << " pairs on " << distinct << " keys");
    expected.clear();
    Draw(n, distinct, hot_every);
    ExpectResults(kv::ReduceByKey<Reducer>(keys, values, keys_out, values_out));
    kv::ReductionMap<xpu, Key, Value, Reducer> map(expected.size(), stream(), 0.9);
    map.Insert(keys, values);
    Write(values_out, std::vector<Value>(expected.size()));
    ExpectResults(map.Export(keys_out, values_out));
    FreeTensors();
  }

  KnownSalt salt;
  Totals expected;
  Tensor<xpu, 1, Key> keys, keys_out;
  Tensor<xpu, 1, Value> values, values_out;
};

using Cases =
    testing::Types<Case<int64_t, int64_t, red::sum>, Case<int32_t, float, red::sum>,
                   Case<uint32_t, double, red::maximum>, Case<int64_t, int32_t, red::minimum>,
                   Case<uint64_t, uint32_t, Product>>;
TYPED_TEST_SUITE(Reduction, Cases);

TYPED_TEST(Reduction, AgreesWithAMapAtAnyMultiplicity) {
  for (const int64_t n : {0, 1, 33, 5000, 70001}) {
    for (const int64_t distinct : {1, 6, 300, 9000, 100000}) this->ExpectBothWays(n, distinct);
  }
  this->ExpectBothWays(70001, 100000, 2);
}

// Sizes at which the GPU first picks homes for a few keys, or groups the pairs by one byte of their
// hashes, or by two.
TYPED_TEST(Reduction, AgreesWithAMapOnBatchesThatAreGrouped) {
  if (xpu::kDevCPU) GTEST_SKIP() << "the CPU has one method for all sizes";
  if (!RunBriefly()) this->ExpectBothWays(9000000, 100);
  this->ExpectBothWays(2100000, 100000);
  this->ExpectBothWays(2100000, 12000000);
  this->ExpectBothWays(2100000, 12000000, 3);
}

TYPED_TEST(Reduction, TotalsRunAcrossBatchesUntilCleared) {
  using Value = typename TypeParam::Value;
  kv::ReductionMap<xpu, typename TypeParam::Key, Value, typename TypeParam::Reducer> map(
      500, this->stream());
  for (int batch = 0; batch < 12; ++batch) {
    if (batch == 8) map.Clear(), this->expected.clear();
    const auto before = this->expected;
    this->Draw(this->Uniform(0, 400), 500);
    const auto asked = this->Read(this->keys);
    const auto out = this->template Empty<Value>(this->keys.shape_);
    const auto found = this->template Empty<bool>(this->keys.shape_);
    Value identity{};
    TypeParam::Reducer::SetInitValue(identity);
    map.Find(this->keys, out, found);
    EXPECT_EQ(this->Read(found),
              Tabulate<uint8_t>(asked.size(), [&](int64_t i) { return before.count(asked[i]); }));
    EXPECT_EQ(this->Read(out), Tabulate<Value>(asked.size(), [&](int64_t i) {
                return before.count(asked[i]) ? before.at(asked[i]) : identity;
              }));
    map.Insert(this->keys, this->values);
    EXPECT_EQ(map.size(), static_cast<int64_t>(this->expected.size()));
    this->ExpectResults(map.Export(this->keys_out, this->values_out));
  }
}

using Counting = Reduction<Case<int64_t, int64_t, red::sum>>;
using Counts = kv::ReductionMap<xpu, int64_t, int64_t>;

using Salts = DeviceTest;

// With one hash function for all, such a page would crowd into a tenth of the slots.
TEST_F(Salts, APageOfExportedKeysFitsAMapOfItsSize) {
  constexpr int64_t kKeys = 100000, kPage = kKeys / 10;
  const auto keys = Make(Iota<int64_t>(kKeys)), ones = Filled(Shape1(kKeys), int64_t{1});
  const auto listed = Empty<int64_t>(keys.shape_), totals = Empty<int64_t>(keys.shape_);
  Counts all(kKeys, stream());
  all.Insert(keys, ones);
  for (const bool from_map : {true, false}) {
    from_map ? all.Export(listed, totals) : kv::ReduceByKey(keys, ones, listed, totals);
    Counts page(kPage, stream());
    page.Insert(listed.Slice(0, kPage), ones.Slice(0, kPage));
    EXPECT_EQ(page.size(), kPage);
  }
}

TEST_F(Counting, TooManyKeysAreReportedAndThoseHeldStayWhole) {
  Counts map(128, stream());
  map.Insert(Make(Iota<int64_t>(128)), Filled(Shape1(128), int64_t{0}));
  EXPECT_ERROR(map.Insert(Make<int64_t>({128}), Make<int64_t>({0}));
               Wait(), "more distinct keys than the 128 expected");
  map.Clear();
  Draw(50000, 5000);
  EXPECT_ERROR(map.Insert(keys, values); Wait(), "more distinct keys than the 128 expected");
  const int64_t count = map.Export(keys_out, values_out);
  EXPECT_GT(count, 128);
  const auto held = Read(keys_out), totals = Read(values_out);
  for (int64_t j = 0; j < count; ++j) EXPECT_EQ(totals[j], expected.at(held[j]));
}

TEST_F(Counting, ShortOutputsAreReportedAndNotOverrun) {
  Draw(1000, 10);
  const auto few = Empty<int64_t>(Shape1(4)), totals = Empty<int64_t>(Shape1(4));
  EXPECT_ERROR(kv::ReduceByKey(keys, values, few, totals),
               "there are 10 results, and the output has room for 4");
  Counts map(10, stream());
  map.Insert(keys, values);
  EXPECT_ERROR(map.Export(few, totals), "there are 10 results");
}

TEST_F(Counting, MistakesThrow) {
  Draw(10, 3);
  EXPECT_ERROR(Counts(-1, stream()), "expected_keys -1 is not within");
  EXPECT_ERROR(Counts(5, stream(), 1), "is not within [0.1, 0.9]");
  EXPECT_ERROR(Counts(5, stream()).Insert(keys, values.Slice(0, 9)),
               "values has shape (9,), not (10,)");
  EXPECT_ERROR(kv::ReduceByKey(keys, values, keys, values), "keys_out and an input");
}

TEST_F(Counting, RecordedCallsReplayOnNewPairs) {
  Draw(3000, 1000);
  const auto wanted = Read(keys);
  const auto count = Empty<int64_t>(Shape1(1));
  Counts map(1000, stream());
  const Recording one_call(stream(),
                           [&] { kv::ReduceByKey(keys, values, keys_out, values_out, count); });
  const Recording by_map(stream(), [&] {
    map.Clear();
    map.Insert(keys, values);
    map.Export(keys_out, values_out, count);
  });
  for (const Recording* recording : {&one_call, &by_map}) {
    keys = 5;
    recording->Replay();
    EXPECT_THAT(Read(count), ElementsAre(1));
    Write(keys, wanted);
    recording->Replay();
    ExpectResults(Read(count)[0]);
  }
}

}  // namespace
}  // namespace test::reduction_map_test
