#include <cmath>

#include "test/support.h"

namespace test {
namespace {

class Extension : public DeviceTest {
 protected:
  template <typename E, typename T, int kind>
  std::vector<T> Evaluate(const Exp<E, T, kind>& e, Layout layout = Layout::kContiguous) {
    auto out = Empty<T>(ShapeCheck<ExpInfo<E>::kDim, E>::Check(e.self()), layout);
    out = e.self();
    return Read(out);
  }
};

TEST_F(Extension, Range) {
  EXPECT_THAT(Evaluate(range(16777216, 16777219)), ElementsAre(16777216, 16777217, 16777218));
  EXPECT_THAT(Evaluate(range(5, 0, -1)), ElementsAre(5, 4, 3, 2, 1));
  EXPECT_THAT(Evaluate(range(10, 0, -2, 2)), ElementsAre(10, 10, 8, 8, 6, 6, 4, 4, 2, 2));
  EXPECT_THAT(Evaluate(range(INT32_MIN, INT32_MAX, INT32_MAX)),
              ElementsAre(INT32_MIN, -1, INT32_MAX - 1));
  EXPECT_THAT(Evaluate(range<half_t>(0, 1, 0.25F)), ElementsAre(0, 0.25, 0.5, 0.75));
  EXPECT_THAT(Evaluate(range(3, 3)), ElementsAre());
  EXPECT_THAT(Evaluate(range(5, 0)), ElementsAre());
  EXPECT_EQ(RangeOutSize(0.F, 0.3F, 0.1F, 1), 4);
  EXPECT_EQ(RangeOutSize<int64_t>(0, 3000000000, 1, 1), 3000000000);
  EXPECT_ERROR(range(0, 5, 0), "must not be 0");
  EXPECT_ERROR(range(0, 5, 1, 0), "at least 1");
  EXPECT_ERROR(range(0.F, NAN), "no finite length");
  EXPECT_ERROR(range(INT64_MIN, INT64_MAX), "more than index_t");
}

TEST_F(Extension, TakeCopiesEveryColumn) {
  for (const index_t cols : {1, 3, 16, 63, 65, 129}) {
    for (const Layout layout : kLayouts) {
      const auto ids = Integers<int64_t>(300, 0, 9);
      const auto weight = Make(Shape2(10, cols), Iota<float>(10 * cols), layout);
      const auto expected =
          Tabulate<float>(300 * cols, [&](int64_t i) { return ids[i / cols] * cols + i % cols; });
      EXPECT_EQ(Evaluate(take(Make(ids), weight), layout), expected);
      EXPECT_EQ(Evaluate(take(Make(ids), weight + 1) - 1, layout), expected);
    }
  }
}

TEST_F(Extension, TakeChecksIds) {
  auto weight = Make<float>(Shape2(4, 1), {10, 11, 12, 13});
  auto out = Empty<float>(Shape2(2, 1));
  for (const int64_t bad : {int64_t{-1}, int64_t{4}, (int64_t{1} << 32) + 1}) {
    EXPECT_ERROR(out = take(Make<int64_t>({bad, 2}), weight);
                 Wait(), "take: id " + std::to_string(bad) + " is out of range for 4 rows");
    EXPECT_THAT(Read(out), ElementsAre(0, 12));
  }
  EXPECT_THAT(Evaluate(take(Make<float>({1.9F, -0.5F}), weight)), ElementsAre(11, 10));
  EXPECT_ERROR(take(Make<half_t>({1.F}), Empty<float>(Shape2(3000, 1))), "cannot name 3000 rows");
  weight = take(Make<int64_t>({3, 2, 1, 0}), weight);
  EXPECT_THAT(Read(weight), ElementsAre(13, 12, 11, 10));
}

TEST_F(Extension, Broadcast) {
  for (const Layout layout : kLayouts) {
    const Shape<3> shape = Shape3(2, 3, 20);
    const auto along = [&](int axis) { return Make(Iota<int>(shape[axis]), layout); };
    EXPECT_EQ(Evaluate(broadcast<0>(along(0), shape) * 60 + broadcast<1>(along(1), shape) * 20 +
                           broadcast<2>(along(2), shape),
                       layout),
              Iota<int>(120));
  }
  EXPECT_THAT(Evaluate(repmat(range(0, 3), 2)), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(Evaluate(broadcast<0>(range(0, 2), Shape2(2, 3))), ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_ERROR(broadcast<0>(range(0, 3), Shape2(2, 3)), "(3,) does not fit axis 0 of (2,3)");
}

TEST_F(Extension, ReshapeKeepsTheOrder) {
  for (const Layout from : kLayouts) {
    for (const Layout to : kLayouts) {
      for (const Shape<2> source : {Shape2(6, 40), Shape2(40, 6), Shape2(1, 240)}) {
        const auto src = Make(source, Iota<int>(240), from);
        EXPECT_EQ(Evaluate(reshape(src, Shape3(2, 5, 24)), to), Iota<int>(240));
        EXPECT_EQ(Evaluate(reshape(src, Shape3(2, 8, 15)), to), Iota<int>(240));
      }
    }
  }
  EXPECT_ERROR(reshape(range(0, 6), Shape2(4, 2)), "(6,) and (4,2) differ in size");
}

TEST_F(Extension, SliceReadsAndWritesAnyBox) {
  const Shape<3> whole = Shape3(4, 5, 24);
  for (int trial = 0; trial < 60; ++trial) {
    Shape<3> begin{}, end{};
    for (int axis = 0; axis < 3; ++axis) {
      begin[axis] = Uniform(0, whole[axis] / 2);
      end[axis] = Uniform(begin[axis], whole[axis]);
    }
    std::vector<int> inside, doubled = Iota<int>(whole.Size());
    for (int& i : doubled) {
      const auto within = [&](int axis, int at) { return begin[axis] <= at && at < end[axis]; };
      if (!within(0, i / 120) || !within(1, i / 24 % 5) || !within(2, i % 24)) continue;
      inside.push_back(i);
      i *= 2;
    }
    const auto src = Make(whole, Iota<int>(whole.Size()), kLayouts[trial % 3]);
    EXPECT_EQ(Evaluate(slice(src, begin, end), Layout::kPadded), inside);
    slice(src, begin, end) *= 2;
    EXPECT_EQ(Read(src), doubled);
  }
}

TEST_F(Extension, AssigningToASliceCopies) {
  const auto a = Make(Shape2(2, 3), Iota<int>(6));
  slice<1>(a, 1, 3) = slice<1>(a, 0, 2);
  EXPECT_THAT(Read(a), ElementsAre(0, 0, 1, 3, 3, 4));
  slice<1>(a, 0, 1) = Make<int>(Shape2(2, 1), {8, 9});
  EXPECT_THAT(Read(a), ElementsAre(8, 0, 1, 9, 3, 4));
  EXPECT_ERROR(slice<1>(a, 2, 1), "not within shape (2,3)");
  EXPECT_ERROR(slice<0>(a, 0, 3), "not within shape (2,3)");
}

TEST_F(Extension, SumsOverEachAxisAgreeWithALoop) {
  for (const Shape<3> shape : {Shape3(2, 3, 4), Shape3(3, 0, 2), Shape3(70, 1, 33),
                               Shape3(2, 1100, 5), Shape3(1, 3, 70000), Shape3(70000, 3, 1)}) {
    const auto items = Integers<int>(shape.Size(), -9, 9);
    const auto src = Make(shape, items, Layout::kUnaligned);
    std::vector<int> over[3], except[3];
    for (int axis = 0; axis < 3; ++axis) {
      over[axis].resize(shape[(axis + 1) % 3] * shape[(axis + 2) % 3]);
      except[axis].resize(shape[axis]);
    }
    for (index_t n = 0; n < shape.Size(); ++n) {
      const index_t i = n / shape[2] / shape[1], j = n / shape[2] % shape[1], k = n % shape[2];
      for (int* sum : {&over[0][j * shape[2] + k], &over[1][i * shape[2] + k],
                       &over[2][i * shape[1] + j], &except[0][i], &except[1][j], &except[2][k]}) {
        *sum += items[n];
      }
    }
    for (int axis = 0; axis < 3; ++axis) {
      EXPECT_EQ(Evaluate(reduce_with_axis<red::sum, false>(src, axis)), over[axis]) << shape;
      EXPECT_EQ(Evaluate(reduce_keepdim<red::sum, false>(src, axis) + 0), over[axis]) << shape;
    }
    EXPECT_EQ(Evaluate(sumall_except_dim<0>(src)), except[0]) << shape;
    EXPECT_EQ(Evaluate(sumall_except_dim<1>(src)), except[1]) << shape;
    EXPECT_EQ(Evaluate(sumall_except_dim<2>(src)), except[2]) << shape;
  }
}

TEST_F(Extension, SumsFuseScaleAndAccumulate) {
  const auto ones = Filled(Shape2(70000, 3), 1.F);
  auto out = Filled(Shape1(3), 1.F);
  out += 2 * sum_rows(ones) * 0.25;
  EXPECT_THAT(Read(out), Each(35001));
  out = reduce_with_axis<red::sum, false>(ones.T(), 1);
  EXPECT_THAT(Read(out), Each(70000));
  EXPECT_THAT(Evaluate(sum_rows(Filled(Shape2(4096, 2), half_t(1)))), Each(4096));
  EXPECT_ERROR(out = sumall_except_dim<0>(ones), "does not fit (3,)");
  EXPECT_ERROR((reduce_with_axis<red::sum, false>(ones, 2)), "has no axis 2");
}

TEST_F(Extension, ExtremesStartFromTheRightIdentity) {
  EXPECT_THAT(
      Evaluate(reduce_except_dim<0, red::maximum>(Make<half_t>(Shape2(1, 2), {-3.F, -2.F}))),
      ElementsAre(-2));
  EXPECT_THAT(Evaluate(reduce_except_dim<0, red::minimum>(Make<int>(Shape2(1, 2), {5, 7}))),
              ElementsAre(5));
  const auto rows = Make<float>(Shape2(2, 4), {1, 7, 7, 2, 1, 9, NAN, NAN});
  EXPECT_THAT(Evaluate(reduce_with_axis<red::maximum, true>(rows, 1)), ElementsAre(1, 2));
}

}  // namespace
}  // namespace test
