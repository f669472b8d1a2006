#include "test/embedding/reference.h"

namespace test::add_take_grad_test {
namespace {

template <typename T>
using AddTakeGradOf = DeviceTest;
using Types = testing::Types<float, double, half_t, bf16_t>;
TYPED_TEST_SUITE(AddTakeGradOf, Types);

// Both devices match one reference bit for bit, and so each other.
TYPED_TEST(AddTakeGradOf, GivesTheBitsOfTheDocumentedOrder) {
  using T = TypeParam;
  struct Case {
    index_t n, rows, cols;
  };
  for (const Case c : {Case{0, 4, 3},
                       {5, 4, 0},
                       {1, 1, 1},
                       {33, 1, 8},
                       {1025, 1, 3},
                       {33000, 1, 4},
                       {700, 90, 63},
                       {700, 256, 65},
                       {3000, 5000, 129},
                       {2000, 300, 264},
                       {20000, 70000, 16},
                       {280000, 999, 1}}) {
    const auto ids = this->template SkewedIds<int32_t>(c.n, c.rows);
    const auto old = this->template Reals<T>(c.rows * c.cols),
               src = this->template Reals<T>(c.n * c.cols);
    const auto expected = Bits(AddedById(old, ids, src, c.cols));
    for (const Layout layout : kLayouts) {
      // initcheck takes minutes over a copy of this many padded rows.
      if (RunBriefly() && layout != Layout::kContiguous && c.n + c.rows > 10000) continue;
      const auto dst = this->Make(Shape2(c.rows, c.cols), old, layout);
      AddTakeGrad(dst, this->Make(ids, layout), this->Make(Shape2(c.n, c.cols), src, layout));
      EXPECT_EQ(Bits(this->Read(dst)), expected) << c.n << " ids, " << c.cols << " columns";
    }
  }
}

using AddTakeGradTest = DeviceTest;

TEST_F(AddTakeGradTest, RunsOfAnyLengthAtAnyPlace) {
  for (int trial = 0; trial < Rounds(30); ++trial) {
    const index_t cols = Uniform(1, 40), rows = 40;
    std::vector<int32_t> ids;
    for (int row = 0; row < rows; ++row) {
      const int64_t around[] = {1, 32, 64, 256, 1024};
      ids.insert(ids.end(), around[Uniform(0, Uniform(0, 4))] + Uniform(-1, 1), row);
    }
    std::shuffle(ids.begin(), ids.end(), random_);
    const auto old = Reals<float>(rows * cols), src = Reals<float>(ids.size() * cols);
    const auto dst = Make(Shape2(rows, cols), old, Layout::kPadded);
    AddTakeGrad(dst, Make(ids), Make(Shape2(ids.size(), cols), src, Layout::kPadded));
    ASSERT_EQ(Bits(Read(dst)), Bits(AddedById(old, ids, src, cols))) << trial;
  }
}

TEST_F(AddTakeGradTest, NeverReadsScratchItDidNotWrite) {
  const index_t n = 163840, rows = 50000, cols = 300;
  const auto ids = SkewedIds<int32_t>(n, rows);
  auto dst = Empty<float>(Shape2(rows, cols)), ones = Empty<float>(Shape2(n, cols));
  dst = 0;
  ones = 1;
  AddTakeGrad(dst, Make(ids), ones);
  std::vector<float> counts(rows);
  for (const int32_t id : ids) ++counts[id];
  EXPECT_TRUE(Read(dst) ==
              Tabulate<float>(rows * cols, [&](int64_t i) { return counts[i / cols]; }));
}

TEST_F(AddTakeGradTest, RepeatsItsBitsAndStopsAllocating) {
  const float cycle[] = {1e8F, 1, -1e8F, 1};
  const auto src = Tabulate<float>(40000, [&](int64_t i) { return cycle[i % 4]; });
  const auto ids = Filled(Shape1(40000), 0);
  const auto grad = Make(Shape2(40000, 1), src);
  auto dst = Empty<float>(Shape2(1, 1));
  int allocations = 0;
  for (int run = 0; run < Rounds(100); ++run) {
    dst = 0;
    AddTakeGrad(dst, ids, grad);
    ASSERT_THAT(Read(dst), ElementsAre(OrderedSum(src)));
    if (run == 0) allocations = allocator_.allocations;
  }
  EXPECT_EQ(allocator_.allocations, allocations);
}

TEST_F(AddTakeGradTest, HalfAccumulatesInFloat) {
  const auto ids = Filled(Shape1(4096), 0);
  const auto ones = Filled(Shape2(4096, 1), half_t(1));
  const auto dst = Filled(Shape2(1, 1), half_t(0));
  AddTakeGrad(dst, ids, ones);
  EXPECT_THAT(Read(dst), ElementsAre(4096));

  const auto temp = Empty<float>(Shape2(1, 1));
  AddTakeGrad(dst, temp, ids.Slice(0, 3), ones.Slice(0, 3));
  EXPECT_THAT(Read(temp), ElementsAre(4099));
  EXPECT_THAT(Read(dst), ElementsAre(4100));
}

TEST_F(AddTakeGradTest, IdsOutOfRangeFollowThePolicy) {
  const auto ids = Make<int64_t>({-1, 0, 4, (int64_t{1} << 32) + 2});
  const auto src = Make<float>(Shape2(4, 1), {1, 10, 100, 1000});
  auto dst = Filled(Shape2(4, 1), 0.F);
  AddTakeGrad(dst, ids, src);
  EXPECT_THAT(Read(dst), ElementsAre(11, 0, 0, 1100));
  AddTakeGrad<false>(dst = 0, ids, src);
  EXPECT_THAT(Read(dst), ElementsAre(110, 0, 1000, 1));
  EXPECT_ERROR(kv::AddTakeGrad(dst = 0, ids, src); Wait(), "is out of range for 4 rows");
  EXPECT_THAT(Read(dst), ElementsAre(10, 0, 0, 0));
  kv::AddTakeGrad(dst = 0, ids.Slice(0, 2), src.Slice(0, 2));
  EXPECT_THAT(Read(dst), ElementsAre(10, 0, 0, 0));
}

TEST_F(AddTakeGradTest, RealIdsTruncate) {
  const auto ids = Make<float>({-1, 1.9F, 5});
  const auto src = Make<float>(Shape2(3, 1), {1, 10, 100});
  auto dst = Filled(Shape2(3, 1), 0.F);
  AddTakeGrad(dst, ids, src);
  EXPECT_THAT(Read(dst), ElementsAre(1, 10, 100));
  AddTakeGrad<false>(dst = 0, ids, src);
  EXPECT_THAT(Read(dst), ElementsAre(0, 10, 101));
  EXPECT_ERROR(AddTakeGrad(dst, Make<float>({0, NAN, 0}), src); Wait(), "out of range");
  EXPECT_ERROR(AddTakeGrad(Tensor<xpu, 2>(dst.dptr_, Shape2((1 << 24) + 2, 1)), ids, src),
               "use integer ids");
}

TEST_F(AddTakeGradTest, FusesAnExpressionThatMayReadTheDestination) {
  const auto ids = Make<int32_t>({1, 0, 1});
  const auto dst = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  AddTakeGrad(dst, ids, take(Make<int32_t>({0, 1, 1}), dst) * 10);
  EXPECT_THAT(Read(dst), ElementsAre(31, 42, 43, 64));
  AddTakeGrad(dst, ids, take(ids, Make<float>(Shape2(2, 2), {1, 2, 3, 4})) * -1);
  EXPECT_THAT(Read(dst), ElementsAre(30, 40, 37, 56));
}

TEST_F(AddTakeGradTest, TheGradientMayReduceTheDestination) {
  const auto dst = Make<float>(Shape2(2, 2), {1, 2, 10, 30});
  AddTakeGrad(dst, Make<int32_t>({1, 0}), kv::row_sum(dst));
  EXPECT_THAT(Read(dst), ElementsAre(41, 42, 13, 33));
}

TEST_F(AddTakeGradTest, ShapesMustAgree) {
  const auto dst = Filled(Shape2(3, 2), 1.F);
  const auto ids = Make<int32_t>({0, 1});
  EXPECT_ERROR(AddTakeGrad(dst, ids, dst), "AddTakeGrad: the source has shape (3,2), not (2,2)");
  EXPECT_ERROR(AddTakeGrad<false>(dst.Slice(0, 0), ids, dst.Slice(0, 2)), "no rows");
  EXPECT_ERROR(AddTakeGradLargeBatch(dst, ids, ids.Slice(0, 1), dst),
               "index has shape (1,), not (2,)");
  EXPECT_THAT(Read(dst), Each(1));
}

TEST_F(AddTakeGradTest, LargeBatchMatchesAddTakeGrad) {
  for (const index_t n : {0, 1, 500, 20000, 280000}) {
    const auto ids = SkewedIds<int32_t>(n, 300);
    const auto old = Reals<double>(900), src = Reals<double>(n * 3);
    for (const bool ascending : {true, false}) {
      auto positions = Iota<int32_t>(n);
      std::stable_sort(positions.begin(), positions.end(),
                       [&](int a, int b) { return ascending ? ids[a] < ids[b] : ids[b] < ids[a]; });
      const auto sorted = Tabulate<int32_t>(n, [&](int64_t i) { return ids[positions[i]]; });
      const auto dst = Make(Shape2(300, 3), old);
      AddTakeGradLargeBatch(dst, Make(sorted), Make(positions), Make(Shape2(n, 3), src));
      EXPECT_EQ(Bits(Read(dst)), Bits(AddedById(old, ids, src, 3))) << n;
    }
  }
}

TEST_F(AddTakeGradTest, LargeBatchSkipsAndReportsWhatIsOutOfRange) {
  const auto dst = Filled(Shape2(2, 1), 0.0);
  const auto src = Make<double>(Shape2(2, 1), {1, 10});
  EXPECT_ERROR(
      AddTakeGradLargeBatch(dst, Make<int32_t>({0, 0, 0, 2}), Make<int32_t>({0, 2, 1, 0}), src);
      Wait(), "id 2 is out of range");
  EXPECT_THAT(Read(dst), ElementsAre(11, 0));
}

TEST_F(AddTakeGradTest, RowTimesWidthPassesInt32) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  auto table = Empty<half_t>(Shape2(32769, 65536));
  const auto id = Make<int32_t>({32768});
  const auto ones = Filled(Shape2(1, 65536), half_t(1)), out = Empty<half_t>(Shape2(1, 65536));
  AddTakeGrad(table = 0, id, ones);
  kv::Gather(out, table, id);
  EXPECT_THAT(Read(out), Each(1));
  auto sums = Empty<float>(Shape1(32769));
  sums = sumall_except_dim<0>(tcast<float>(table));
  EXPECT_EQ(Read(sums), Tabulate<float>(32769, [](int64_t i) { return i == 32768 ? 65536 : 0; }));
}

TEST_F(AddTakeGradTest, TheSourcePassesInt32) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  const index_t n = 32770, cols = 65536;
  auto src = Empty<half_t>(Shape2(n, cols)), dst = Empty<half_t>(src.shape_);
  const auto ids = Make(Iota<int32_t>(n)),
             reversed = Make(Tabulate<int32_t>(n, [&](int64_t i) { return n - 1 - i; }));
  src = broadcast<0>(tcast<half_t>(ids / 100), src.shape_);
  IndexFill(dst, reversed, src);
  AddTakeGradLargeBatch(dst, ids, ids, src);
  EXPECT_EQ(Evaluate(sumall_except_dim<0>(tcast<int>(dst))),
            Tabulate<int>(n, [&](int64_t i) { return (i / 100 + (n - 1 - i) / 100) * cols; }));
}

template <typename T>
using RowCopyOf = DeviceTest;
using Copied = testing::Types<float, half_t>;
TYPED_TEST_SUITE(RowCopyOf, Copied);

TYPED_TEST(RowCopyOf, GatherAndIndexFillAgreeWithALoop) {
  using T = TypeParam;
  for (const index_t cols : {0, 1, 3, 4, 8, 63, 64, 100, 129, 5000}) {
    for (const Layout layout : kLayouts) {
      const index_t rows = 50, n = cols == 8 ? 150000 : this->Uniform(0, 200);
      auto table = this->template Reals<T>(rows * cols);
      const auto src = this->template Reals<T>(n * cols);
      auto ids = this->template SkewedIds<int64_t>(n, rows);
      const auto dst = this->Make(Shape2(rows, cols), table, layout);
      IndexFill(dst, this->Make(ids), this->Make(Shape2(n, cols), src, layout));
      for (index_t i = 0; i < n * cols; ++i) table[ids[i / cols] * cols + i % cols] = src[i];
      EXPECT_EQ(this->Read(dst), table);

      ids = this->template Integers<int64_t>(n, -1, rows - 1);
      const auto out = this->template Empty<T>(Shape2(n, cols), layout);
      kv::Gather(out, dst, this->Make(ids));
      EXPECT_EQ(this->Read(out), Tabulate<T>(n * cols, [&](int64_t i) {
                  return ids[i / cols] < 0 ? T(0) : table[ids[i / cols] * cols + i % cols];
                }));
    }
  }
}

using RowCopy = DeviceTest;

TEST_F(RowCopy, IdsOutOfRangeAreReported) {
  const auto table = Make<float>(Shape2(4, 1), {10, 11, 12, 13});
  const auto ids = Make<int64_t>({(int64_t{1} << 32) + 1, 2});
  const auto out = Empty<float>(Shape2(2, 1));
  EXPECT_ERROR(kv::Gather(out, table, ids); Wait(), "kv::Gather: id 4294967297 is out of range");
  EXPECT_THAT(Read(out), ElementsAre(0, 12));
  EXPECT_ERROR(IndexFill(table, ids, table.Slice(0, 2)); Wait(), "IndexFill: id 4294967297");
  EXPECT_THAT(Read(table), ElementsAre(10, 11, 11, 13));
  EXPECT_ERROR(IndexFill(table, ids, table), "src has shape (4,1), not (2,1)");
  EXPECT_ERROR(kv::Gather(table.Slice(0, 2), table, ids), "overlap");
}

}  // namespace
}  // namespace test::add_take_grad_test
