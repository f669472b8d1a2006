// Quantized rows, through each call that reads them.
#include "test/serving/reference.h"

namespace test::quantized_test {
namespace {

using QuantizedTest = ServingTest;

// Around each size of packet on either device.
constexpr index_t kWidths[] = {1, 2, 3, 4, 6, 8, 12, 17, 32, 33, 100};

template <typename T>
std::vector<uint64_t> BitsAs(const std::vector<float>& reals) {
  return Bits(Tabulate<T>(reals.size(), [&](int64_t i) { return Nearest<T>(reals[i]); }));
}

TEST_F(QuantizedTest, RowsHaveTheBytesOfTheFormatAndGatherAsTheyDecode) {
  const index_t n = 37;
  int turn = 0;
  for (const RowType type : kRowTypes) {
    for (const index_t dim : kWidths) {
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", dim " << dim);
      auto rows = Reals<float>(n * dim);
      for (index_t i = 0; i < n * dim; ++i) rows[i] = std::ldexp(rows[i], i / dim - 26);
      const Layout layout = kLayouts[++turn % (type <= RowType::kInt4 ? 3 : 2)];
      const kv::QuantizedRows<xpu> table{Empty<uint8_t>(Shape2(n, kv::RowBytes(type, dim)), layout),
                                         type, dim};
      kv::Quantize(table, RowsOf(rows, dim, kLayouts[turn / 3 % 3]));
      ASSERT_EQ(Read(table.bytes), OfEachRow(rows, dim, type, &PlainRow::bytes));

      const auto ids = Integers<int32_t>(50, -1, n - 1);
      const auto decoded = Decoded(rows, dim, type);
      const auto expected = Tabulate<float>(50 * dim, [&](int64_t i) {
        return ids[i / dim] < 0 ? 0 : decoded[ids[i / dim] * dim + i % dim];
      });
      const auto floats = Empty<float>(Shape2(50, dim), kLayouts[turn / 2 % 3]);
      const auto halves = Empty<half_t>(floats.shape_);
      kv::Gather(floats, table, Make(ids));
      kv::Gather(halves, table, Make(ids));
      EXPECT_EQ(Read(floats), expected);
      EXPECT_EQ(Bits(Read(halves)), BitsAs<half_t>(expected));
      FreeTensors();
    }
  }
}

TEST_F(QuantizedTest, TiesRoundToEvenAndAConstantRowIsExactToAHalf) {
  const kv::QuantizedRows<xpu> nibbles{Empty<uint8_t>(Shape2(1, 7)), RowType::kInt4, 5};
  kv::Quantize(nibbles, RowsOf({0, 0.5, 1.5, 2.5, 15}, 5));
  EXPECT_THAT(Read(nibbles.bytes), ElementsAre(0x00, 0x22, 0x0f, 0x00, 0x3c, 0, 0));

  for (const RowType type : {RowType::kInt8, RowType::kInt4}) {
    for (const float constant : {0.F, 1.F, -0.375F, 65504.F, -65504.F, 0x1p-24F, 0.1F, 1000.3F}) {
      Served table(3, type, stream());
      const auto key = Make<int64_t>({7});
      table.Insert(key, Filled(Shape2(1, 3), constant));
      const float error = std::abs(static_cast<float>(half_t(constant)) - constant);
      EXPECT_THAT(Evaluate(kv::lookup(table, key)), Each(testing::FloatNear(constant, error)));
    }
  }
}

TEST_F(QuantizedTest, ARowThatCannotBeStoredIsNamedAndChangesNothing) {
  for (const RowType type : kRowTypes) {
    const bool is_wide = type == RowType::kBfloat16 || type == RowType::kFloat32;
    Served table(9, type, stream());
    const auto keys = Make<int64_t>({5, -1234567890123, 6});
    table.Insert(keys, Filled(Shape2(3, 9), 1.F));
    const Listing before = Stored(table);
    for (const float bad : {NAN, INFINITY, -INFINITY, 65505.F, -1e30F}) {
      if (is_wide && std::isfinite(bad)) continue;
      auto rows = Reals<float>(27);
      rows[Uniform(9, 17)] = bad;
      EXPECT_ERROR(table.Insert(keys, RowsOf(rows, 9)), "the row of key -1234567890123 has");
      const kv::QuantizedRows<xpu> out{Empty<uint8_t>(Shape2(3, kv::RowBytes(type, 9))), type, 9};
      EXPECT_ERROR((kv::Quantize(out, RowsOf(rows, 9)), Wait()), "row 1 has an element");
    }
    EXPECT_EQ(Stored(table), before);
  }
}

TEST_F(QuantizedTest, BadArgumentsAreRefused) {
  const auto bytes = Empty<uint8_t>(Shape2(2, 8));
  const auto out = Empty<float>(Shape2(1, 4));
  const auto id = Make<int32_t>({2});
  EXPECT_ERROR(kv::Gather(out, {bytes, RowType::kInt4, 4}, id), "has 6 bytes, not 8");
  EXPECT_ERROR(kv::Gather(out, {bytes, static_cast<RowType>(5), 4}, id), "the row type 5");
  EXPECT_ERROR(
      kv::Gather(out, {Empty<uint8_t>(bytes.shape_, Layout::kUnaligned), RowType::kFloat16, 4}, id),
      "not aligned as float16");
  EXPECT_ERROR((kv::Gather(out, {bytes, RowType::kInt8, 4}, id), Wait()), "id 2 is out of range");
  EXPECT_ERROR(Served(0, RowType::kInt8, stream()), "dim 0");
  Served table(4, RowType::kInt8, stream());
  EXPECT_ERROR(table.Insert(Make<int64_t>({1, 2}), {bytes, RowType::kFloat16, 4}), "4 int8");
  EXPECT_ERROR(table.Insert(Table(Options(5), stream())), "the source's dim is 5");
}

TEST_F(QuantizedTest, BagsHaveTheBitsOfBagsOfTheDecodedRows) {
  const index_t n = 60;
  int turn = 0;
  for (const RowType type : kRowTypes) {
    for (const index_t dim : {3, 8, 20}) {
      const auto rows = Reals<float>(n * dim);
      const kv::QuantizedRows<xpu> table{Empty<uint8_t>(Shape2(n, kv::RowBytes(type, dim))), type,
                                         dim};
      kv::Quantize(table, RowsOf(rows, dim));
      const auto ids = Make(Integers<int32_t>(1200, -1, n - 1));
      using Bags = kv::Bags<xpu, int32_t>;
      Bags bags = ++turn % 2 == 0 ? Bags(ids, 12) : Bags(ids, Make<int64_t>({0, 0, 1, 33, 1200}));
      if (turn % 3 == 0) bags.weights = Make(Reals<float>(1200));
      if (turn % 4 == 1) bags.pooling = kv::Pooling::kMean, bags.padding = 3;
      const auto ours = Empty<float>(Shape2(bags.size(), dim)), plain = Empty<float>(ours.shape_);
      kv::PoolBags(ours, table, bags);
      kv::PoolBags(plain, RowsOf(Decoded(rows, dim, type), dim), bags);
      EXPECT_EQ(Bits(Read(ours)), Bits(Read(plain))) << "turn " << turn;
    }
  }
}

TEST_F(QuantizedTest, ATableFindsWhatWasInsertedAndNotErased) {
  for (const RowType type : kRowTypes) {
    const index_t n = 300, dim = 24;
    const auto keys = KeysOf(n);
    const auto rows = Reals<float>(n * dim);
    Table source(Options(dim), stream());
    source.Insert(Make(keys), RowsOf(rows, dim));
    Served table(dim, type, stream());
    const auto all = Make(keys);
    const auto out = Empty<float>(Shape2(n, dim));
    const auto found = Empty<bool>(Shape1(n));
    const Recording find(stream(), [&] { table.Find(all, out, found); });

    table.Insert(source);
    EXPECT_EQ(Stored(table), Quantized(source, type));
    table.Erase(all.Slice(0, 100));
    find.Replay();
    auto expected = Decoded(rows, dim, type);
    std::fill_n(expected.begin(), 100 * dim, 0);
    EXPECT_EQ(Read(out), expected);
    EXPECT_EQ(Read(found), Tabulate<uint8_t>(n, [](int64_t i) { return i >= 100; }));
    EXPECT_EQ(Bits(Evaluate(kv::lookup<bf16_t>(table, all))), BitsAs<bf16_t>(expected));
    EXPECT_EQ(Evaluate(slice<1>(kv::lookup(table, all), 1, 18) * 2),
              Tabulate<float>(n * 17,
                              [&](int64_t i) { return 2 * expected[i / 17 * dim + 1 + i % 17]; }));
  }
}

TEST_F(QuantizedTest, AGroupHasTheBitsOfAGroupOfTheDecodedRows) {
  const index_t n = 40;
  const auto keys = KeysOf(n + 5);
  for (int round = 0; round < Rounds(30); ++round) {
    const index_t bags = round % 9 == 6 ? 2100 : Uniform(0, 40);
    std::vector<std::unique_ptr<Served>> served;
    std::vector<std::unique_ptr<Table>> plain;
    for (int t = 0; t < 3; ++t) {
      const index_t dim = round % 3 == 0 ? 16 * Uniform(1, 2) : kWidths[Uniform(0, 10)];
      const RowType type = kRowTypes[Uniform(0, round % 2 == 0 ? 3 : 4)];
      const auto rows = Reals<float>(n * dim);
      served.push_back(std::make_unique<Served>(dim, type, stream()));
      plain.push_back(std::make_unique<Table>(Options(dim), stream()));
      served[t]->Insert(Make(KeysOf(n)), RowsOf(rows, dim));
      plain[t]->Insert(Make(KeysOf(n)), RowsOf(Decoded(rows, dim, type), dim));
    }
    const auto group_of = [&](auto* null, const auto& tables) {
      return std::remove_pointer_t<decltype(null)>({{"a", tables[1].get()},
                                                    {"b", tables[0].get(), kv::Pooling::kMean},
                                                    {"c", tables[1].get(), kv::Pooling::kMean, 0},
                                                    {"d", tables[2].get()}});
    };
    const auto floats = group_of(static_cast<kv::ServingGroup<xpu, int64_t>*>(nullptr), served);
    const auto halves =
        group_of(static_cast<kv::ServingGroup<xpu, int64_t, half_t>*>(nullptr), served);
    const auto reference = group_of(static_cast<kv::TableGroup<xpu, int64_t>*>(nullptr), plain);

    const auto lengths = Tabulate<int64_t>(4 * bags, [&](int64_t) {
      return round % 9 < 4 ? Uniform(0, 1) : Uniform(0, Uniform(0, 9) == 0 ? 100 : 3);
    });
    std::vector<int64_t> offsets = {0};
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(offsets));
    const index_t size = round % 7 == 2 ? 4 * bags : offsets.back();
    kv::JaggedBatch<xpu, int64_t> batch{
        Make(Tabulate<int64_t>(size, [&](int64_t) { return keys[Uniform(0, n + 4)]; })), bags};
    if (round % 7 != 2)
      (round % 4 < 2 ? batch.lengths : batch.offsets) = Make(round % 4 < 2 ? lengths : offsets);
    if (round % 8 < 5) batch.order = {2, 0, 3, 1};
    batch.pooled = round % 5 != 0;
    if (round % 5 == 1) batch.weights = Make(Reals<float>(size));
    const auto shape = batch.pooled ? Shape2(bags, floats.width()) : Shape2(size, floats.widest());
    const auto expected = Filled(shape, 0.F), ours = Empty<float>(shape, kLayouts[round / 2 % 3]);
    reference.Find(batch, expected);
    floats.Find(batch, ours);
    ASSERT_EQ(Bits(Read(ours)), Bits(Read(expected))) << "round " << round;
    for (int t = 0; t < 3; ++t) {
      EXPECT_EQ(served[t]->stats().lookups, plain[t]->stats().lookups) << "round " << round;
      EXPECT_EQ(served[t]->stats().hits, plain[t]->stats().hits) << "round " << round;
    }
    if (round % 2 == 0) {  // Rows of floats would be rounded before their sum.
      const auto narrow = Empty<half_t>(shape);
      halves.Find(batch, narrow);
      ASSERT_EQ(Bits(Read(narrow)), BitsAs<half_t>(Read(expected))) << "round " << round;
    }
    FreeTensors();
  }
}

TEST_F(QuantizedTest, AGroupNamesTheFeatureOfBadOffsetsAndStaysWithinItsMemory) {
  const index_t n = 5000, bags = 6;
  Served large(8, RowType::kInt8, stream()), empty(8, RowType::kFloat32, stream());
  large.Insert(Make(KeysOf(n)), RowsOf(Reals<float>(n * 8), 8));
  const kv::ServingGroup<xpu, int64_t> group({{"a", &large}, {"b", &empty}, {"c", &large}});
  const auto out = Empty<float>(Shape2(bags, group.width()));
  const auto error_of = [&](const std::vector<int64_t>& offsets) {
    const kv::JaggedBatch<xpu, int64_t> batch{Make(KeysOf(200, n - 200)), bags, Make(offsets)};
    return ErrorOf([&] { group.Find(batch, out), Wait(); });
  };
  const auto with = [&](int64_t step, int64_t at, int64_t value) {
    return Tabulate<int64_t>(3 * bags + 1, [&](int64_t i) {
      return i == at ? value : std::min<int64_t>(i * step, step > 12 ? 999 : 200);
    });
  };
  EXPECT_EQ(error_of(with(12, 0, 0)), "no error");
  EXPECT_THAT(error_of(with(12, 0, 1)), HasSubstr("\"a\": the offsets start at 1"));
  EXPECT_THAT(error_of(with(12, 8, 3)), HasSubstr("\"b\": its bag 1 has offsets that fall"));
  EXPECT_THAT(error_of(with(20, 0, 0)), HasSubstr("\"b\": the lengths do not add up"));
  EXPECT_THAT(error_of(with(11, 0, 0)), HasSubstr("\"c\": the lengths do not add up"));
  for (int round = 0; round < Rounds(60); ++round)
    EXPECT_THAT(error_of(Integers<int64_t>(3 * bags + 1, -5, 205)), HasSubstr("feature"));
}

}  // namespace
}  // namespace test::quantized_test
