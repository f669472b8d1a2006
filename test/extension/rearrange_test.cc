// The expressions that move elements without changing them.
#include <algorithm>

#include "test/array.h"

namespace test::rearrange_test {
namespace {

using Rearrange = ArrayTest;

const std::initializer_list<Shape<3>> kBoxes = {Shape3(2, 3, 5), Shape3(3, 70, 36), Shape3(1, 4, 1),
                                                Shape3(2, 0, 4), Shape3(2, 3, 0)};

// The least that broadcast_to() asks of a framework's shape.
struct List : std::vector<int> {
  using vector::vector;
  size_t ndim() const { return size(); }
};

TEST_F(Rearrange, Broadcast) {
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

TEST_F(Rearrange, ReshapeKeepsTheOrder) {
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

TEST_F(Rearrange, SliceReadsAndWritesAnyBox) {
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

TEST_F(Rearrange, AssigningToASliceCopies) {
  const auto a = Make(Shape2(2, 3), Iota<int>(6));
  slice<1>(a, 1, 3) = slice<1>(a, 0, 2);
  EXPECT_THAT(Read(a), ElementsAre(0, 0, 1, 3, 3, 4));
  slice<1>(a, 0, 1) = Make<int>(Shape2(2, 1), {8, 9});
  EXPECT_THAT(Read(a), ElementsAre(8, 0, 1, 9, 3, 4));
  EXPECT_ERROR(slice<1>(a, 2, 1), "not within shape (2,3)");
  EXPECT_ERROR(slice<0>(a, 0, 3), "not within shape (2,3)");
}

TEST_F(Rearrange, MatrixTransposeOnBothSidesOfATile) {
  InEachLayout({Shape2(1, 1), Shape2(3, 5000), Shape2(5000, 3), Shape2(64, 64), Shape2(132, 68),
                Shape2(65, 301), Shape2(1028, 8), Shape2(0, 4), Shape2(4, 0)},
               [&](Shape<2> shape) {
                 const auto a = Some(shape), b = Some(Shape2(shape[1], shape[0]));
                 const auto tensor = Upload(a);
                 EXPECT_TRUE(Gives(tensor.T(),
                                   ArrayOf(b.shape, [&](auto at) { return a[{at[1], at[0]}]; })));
                 EXPECT_TRUE(Gives(Upload(b) * 2 - tensor.T(), ArrayOf(b.shape, [&](auto at) {
                                     return b[at] * 2 - a[{at[1], at[0]}];
                                   })));
               });
}

TEST_F(Rearrange, TransposeTakesEveryOrder) {
  InEachLayout({Shape4(2, 3, 5, 8), Shape4(3, 67, 2, 12), Shape4(4, 1, 7, 1), Shape4(2, 0, 3, 4)},
               [&](Shape<4> shape) {
                 const auto a = Some(shape);
                 const auto tensor = Upload(a);
                 Shape<4> axes = Shape4(0, 1, 2, 3);
                 do {
                   const auto permuted = [&](Shape<4> at) {
                     return Shape4(at[axes[0]], at[axes[1]], at[axes[2]], at[axes[3]]);
                   };
                   Array<4> expected{permuted(shape)};
                   Array<1> positions{shape.FlatTo1D()};
                   ForEachIndex(shape, [&](auto at) {
                     expected[permuted(at)] = a[at];
                     positions.items[a.Position(at)] = expected.Position(permuted(at));
                   });
                   EXPECT_TRUE(Gives(transpose(tensor, axes), expected)) << axes;
                   EXPECT_TRUE(Gives(transpose_indices(range<float>(0, shape.Size()), shape, axes),
                                     positions));
                 } while (std::next_permutation(axes.shape_, axes.shape_ + 4));
                 EXPECT_ERROR(transpose(tensor, Shape4(0, 1, 1, 3)),
                              "(0,1,1,3) does not name each axis once");
               });
}

TEST_F(Rearrange, Swapaxis) {
  InEachLayout(kBoxes, [&](Shape<3> shape) {
    const auto a = Some(shape);
    EXPECT_TRUE(Gives(swapaxis<1, 0>(Upload(a)),
                      ArrayOf(Shape3(shape[1], shape[0], shape[2]),
                              [&](auto at) { return a[{at[1], at[0], at[2]}]; })));
    EXPECT_TRUE(Gives(swapaxis<2, 0>(Upload(a)),
                      ArrayOf(Shape3(shape[2], shape[1], shape[0]),
                              [&](auto at) { return a[{at[2], at[1], at[0]}]; })));
  });
}

TEST_F(Rearrange, FlipReadsAndWrites) {
  InEachLayout(kBoxes, [&](Shape<3> shape) {
    const auto a = Some(shape);
    for (int axis = 0; axis < 3; ++axis) {
      const auto flipped =
          ArrayOf(shape, [&](auto at) { return a[With(at, axis, shape[axis] - 1 - at[axis])]; });
      EXPECT_TRUE(Gives(flip(Upload(a), axis), flipped));
      const auto out = Upload(Array<3>{shape});
      flip(out, axis) = Upload(a);
      EXPECT_TRUE(Holds(out, flipped));
    }
  });
  auto line = Make<float>({1, 2, 3});
  line = mirror(line);
  EXPECT_THAT(Read(line), ElementsAre(3, 2, 1));
  EXPECT_ERROR(flip(line, 1), "shape (3,) has no axis 1");
}

TEST_F(Rearrange, Crop) {
  InEachLayout({Shape3(2, 7, 19), Shape3(0, 4, 12)}, [&](Shape<3> shape) {
    const auto a = Some(shape);
    const auto from = [&](index_t top, index_t left) {
      return ArrayOf(Shape3(shape[0], 2, 8),
                     [&](auto at) { return a[{at[0], top + at[1], left + at[2]}]; });
    };
    EXPECT_TRUE(Gives(crop(Upload(a), Shape2(2, 8), 1, 4), from(1, 4)));
    EXPECT_TRUE(Gives(crop(Upload(a), Shape2(2, 8)), from((shape[1] - 2) / 2, (shape[2] - 8) / 2)));
    EXPECT_ERROR(crop(Upload(a), Shape2(8, 2)), "[0, 8) of axis 1 is not within");
  });
}

TEST_F(Rearrange, BroadcastAlongAxes) {
  InEachLayout(kBoxes, [&](Shape<3> shape) {
    for (int axis = 0; axis < 3; ++axis) {
      const auto a = Some(With(shape, axis, 1));
      const auto expected = ArrayOf(shape, [&](auto at) { return a[With(at, axis, 0)]; });
      EXPECT_TRUE(Gives(broadcast_keepdim(Upload(a), axis, shape[axis]), expected));
      const auto without =
          Make(Shape2(shape[axis == 0], shape[axis == 2 ? 1 : 2]), a.items, layout_);
      EXPECT_TRUE(Gives(broadcast_with_axis(without, axis - 1, shape[axis]), expected));
    }
    const auto a = Some(Shape3(1, shape[1], 1));
    const auto expected = ArrayOf(shape, [&](auto at) { return a[{0, at[1], 0}]; });
    const List all(shape.shape_, shape.shape_ + 3);
    EXPECT_TRUE(Gives(broadcast_to(Upload(a), all), expected));
    EXPECT_TRUE(Gives(broadcast_multi_axes(Upload(a), List{0, 2}, List{all[0], all[2]}), expected));
    EXPECT_TRUE(
        Gives(broadcast_scalar(Make<float>({7}), shape), ArrayOf(shape, [](auto) { return 7; })));
  });
  const auto a = Empty<float>(Shape2(2, 1));
  EXPECT_ERROR(broadcast_to(a, List({4, 3})), "axis 0 of shape (2,1) cannot grow to 4");
  EXPECT_ERROR(broadcast_to(a, List({2, 3, 4})), "cannot grow to 3 axes");
  EXPECT_ERROR(broadcast_with_axis(a, 2, 3), "has no axis 2");
  EXPECT_ERROR(broadcast_scalar(Make<float>({1, 2}), a.shape_), "(2,) is not (1,)");
}

class Concat : public ArrayTest {
 protected:
  template <int axis>
  void JoinAndSplit() {
    InEachLayout(kBoxes, [&](Shape<3> shape) {
      const auto a = Some(shape), b = Some(With(shape, axis, 4));
      const auto joined = ArrayOf(With(shape, axis, 2 * shape[axis] + 4), [&](auto at) {
        const index_t i = at[axis] - shape[axis];
        return i < 0 ? a[at] : i < 4 ? b[With(at, axis, i)] : a[With(at, axis, i - 4)];
      });
      EXPECT_TRUE(Gives(concat<axis>(concat<axis>(Upload(a), Upload(b)), Upload(a) + 0), joined));
      const auto first = Empty<float>(shape, layout_), second = Empty<float>(b.shape),
                 third = Empty<float>(shape);
      concat<axis>(first, concat<axis>(second, third)) = Upload(joined);
      EXPECT_TRUE(Holds(first, a) && Holds(second, b) && Holds(third, a));
    });
  }
};

TEST_F(Concat, JoinsAndSplitsOnEachAxis) {
  JoinAndSplit<0>();
  JoinAndSplit<1>();
  JoinAndSplit<2>();
  EXPECT_ERROR(concat<0>(Empty<float>(Shape2(2, 3)), Empty<float>(Shape2(2, 4))),
               "(2,3) and (2,4) differ outside axis 0");
}

TEST_F(Concat, MayBeAssignedItsOwnParts) {
  const auto a = Make<float>({1, 2}), b = Make<float>({3, 4});
  concat<0>(a, b) = concat<0>(b, a);
  EXPECT_THAT(Evaluate(concat<0>(a, b)), ElementsAre(3, 4, 1, 2));
}

// Their rows come in whole packets, in half packets and singly.
TEST_F(Rearrange, TransposesOfHalves) {
  for (const index_t rows : {4, 1000, 1004, 1005}) {
    for (const Layout layout : kLayouts) {
      const auto items = Integers<half_t>(rows * 7, -999, 999);
      EXPECT_EQ(
          Evaluate(Make(Shape2(rows, 7), items).T(), layout),
          Tabulate<half_t>(rows * 7, [&](int64_t i) { return items[i % rows * 7 + i / rows]; }));
    }
  }
}

TEST_F(Rearrange, LargerThanInt32) {
  if (!RunLargeCases()) GTEST_SKIP() << "large";
  const index_t rows = 32771, cols = 65540;
  auto a = Empty<uint8_t>(Shape2(rows, cols)), b = Empty<uint8_t>(Shape2(cols, rows));
  a = reshape(tcast<uint8_t>(range<int64_t>(0, rows * cols) / 7), a.shape_);
  b = a.T();
  EXPECT_EQ(Read(b[cols - 1]),
            Tabulate<uint8_t>(rows, [&](int64_t y) { return (y * cols + cols - 1) / 7; }));
  const auto sums = Evaluate(sumall_except_dim<0>(tcast<int>(a)));
  EXPECT_EQ(Evaluate(sum_rows(tcast<int>(b))), sums);
  const auto last = Read(a[rows - 1]);
  EXPECT_EQ(sums.back(), std::accumulate(last.begin(), last.end(), 0));
}

}  // namespace
}  // namespace test::rearrange_test
