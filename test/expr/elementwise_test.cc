#include "test/expr/client_nodes.h"

namespace test::elementwise_test {

struct Square {
  MSHADOW_XINLINE static float Map(float a) { return a * a; }
};

struct Select {
  MSHADOW_XINLINE static float Map(float test, float a, float b) { return test != 0 ? a : b; }
};

namespace {

template <typename T>
using Arithmetic = DeviceTest;
using Types = testing::Types<float, double, half_t, bf16_t, int8_t, int32_t, int64_t>;
TYPED_TEST_SUITE(Arithmetic, Types);

TYPED_TEST(Arithmetic, AgreesWithALoopOnEveryLayout) {
  using T = TypeParam;
  for (const Shape<2> shape : {Shape2(0, 4), Shape2(3, 0), Shape2(1, 1), Shape2(7, 3),
                               Shape2(5, 63), Shape2(3, 64), Shape2(2, 129), Shape2(9, 9001)}) {
    for (const Layout layout : kLayouts) {
      const auto b = this->template Integers<int>(shape.Size(), -5, 5);
      const auto c = this->template Integers<int>(shape.Size(), 1, 5);
      const auto upload = [&](const std::vector<int>& items, Layout how) {
        return this->Make(shape, Tabulate<T>(shape.Size(), [&](int64_t i) { return items[i]; }),
                          how);
      };
      auto a = upload(c, layout);
      const auto tb = upload(b, layout), tc = upload(c, kLayouts[this->Uniform(0, 2)]);
      a += (tb * tc * 2 - tc) / tc + (3 - tb);
      EXPECT_EQ(this->Read(a),
                Tabulate<T>(shape.Size(), [&](int64_t i) { return c[i] + b[i] + 2; }))
          << shape;
    }
  }
}

using Elementwise = DeviceTest;

TEST_F(Elementwise, CompoundAssignment) {
  auto a = Make<float>({1, 2, 3});
  const auto b = Make<float>({2, 4, 8});
  a += b;
  a *= 4;
  a -= b * 2;
  a /= b;
  EXPECT_THAT(Read(a), ElementsAre(4, 4, 3.5));
  a.Slice(0, 2) = scalar(1.F) + scalar(2.F);
  EXPECT_THAT(Read(a), ElementsAre(3, 3, 3.5));
}

TEST_F(Elementwise, AssigningATensorRebinds) {
  auto a = Make<float>({1, 2});
  const auto first = a, b = Make<float>({3, 4});
  a = b;
  EXPECT_EQ(a.dptr_, b.dptr_);
  EXPECT_THAT(Read(first), ElementsAre(1, 2));
}

TEST_F(Elementwise, CustomOperatorsAndCasts) {
  const auto a = Make<float>({0, 1.5, -2.5});
  auto out = Empty<float>(Shape1(3));
  out = F<Select>(a, F<Square>(a), scalar(9.F)) + F<op::minus>(1, a);
  EXPECT_THAT(Read(out), ElementsAre(10, 1.75, 9.75));

  auto bytes = Empty<int8_t>(Shape1(100));
  bytes = tcast<int8_t>(Make(Iota<double>(100)) * -1.25);
  EXPECT_EQ(Read(bytes), Tabulate<int8_t>(100, [](int64_t i) { return i * -5 / 4; }));
}

TEST_F(Elementwise, ExpressionsAreValues) {
  const auto a = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  const auto make = [&] { return a[0] + a[1] * 2.F; };
  const auto e = make();
  auto out = Empty<float>(Shape1(2));
  out = e * e;
  EXPECT_THAT(Read(out), ElementsAre(49, 100));
}

TEST_F(Elementwise, ShapesMustAgree) {
  auto a = Filled(Shape2(2, 4), 1.F);
  EXPECT_ERROR(a = a + a.Slice(0, 0), "shapes (2,4) and (0,4) differ");
  EXPECT_ERROR(a = a.Slice(0, 0) + a, "shapes (0,4) and (2,4) differ");
  EXPECT_ERROR(a += a.T(), "cannot assign shape (4,2) to (2,4)");
  EXPECT_THAT(Read(a), Each(1));
}

TEST_F(Elementwise, SourceMayOverlapDestination) {
  auto a = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  a += a * a;
  EXPECT_EQ(stream()->ScratchBytes(), 0U);
  a = a.T();
  EXPECT_THAT(Read(a), ElementsAre(2, 12, 6, 20));
  a -= a.T();
  EXPECT_THAT(Read(a), ElementsAre(0, 6, -6, 0));

  const auto line = Make(Iota<float>(100000));
  line.Slice(1, 100000) += line.Slice(0, 99999);
  EXPECT_EQ(Read(line), Tabulate<float>(100000, [](int64_t i) { return i == 0 ? 0 : 2 * i - 1; }));
}

TEST_F(Elementwise, ClientNodesNestWithOurs) {
  const auto a = Make(Shape2(2, 5), Iota<float>(10));
  auto out = Empty<float>(Shape2(2, 5));
  out = reverse(reverse(a * 2) + a) - 1;
  EXPECT_THAT(Read(out), ElementsAre(3, 4, 5, 6, 7, 18, 19, 20, 21, 22));
  out += SevensExp();
  EXPECT_EQ(Read(out)[0], 10);

  const auto square = Make<float>(Shape2(2, 2), {1, 2, 3, 4});
  DiagonalExp{square} += Make<float>({10, 20});
  out[0].Slice(0, 2) = DiagonalExp(square) * 2;
  EXPECT_THAT(Read(square), ElementsAre(11, 2, 3, 24));
  EXPECT_THAT(Read(out[0].Slice(0, 2)), ElementsAre(22, 48));

  EXPECT_ERROR(out = reverse(take(Make<int>({0, 2}), a)); Wait(), "id 2 is out of range");
}

TEST_F(Elementwise, LargerThanInt32) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  const index_t n = (index_t{1} << 31) + 1001;
  auto a = Empty<uint8_t>(Shape1(n));
  a = tcast<uint8_t>(range<int64_t>(0, n) / 1000);
  EXPECT_EQ(Read(a.Slice(n - 2000, n)),
            Tabulate<uint8_t>(2000, [&](int64_t i) { return (n - 2000 + i) / 1000; }));
}

}  // namespace
}  // namespace test::elementwise_test
