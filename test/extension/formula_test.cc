// The expressions that compute each element by a formula.
#include <complex>

#include "test/array.h"

namespace test::formula_test {
namespace {

using Formula = ArrayTest;

const std::initializer_list<Shape<2>> kMatrices = {Shape2(3, 6), Shape2(37, 20), Shape2(0, 4)};
const std::initializer_list<Shape<4>> kImages = {Shape4(2, 3, 7, 9), Shape4(1, 4, 5, 16),
                                                 Shape4(0, 3, 6, 8)};

TEST_F(Formula, Range) {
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

TEST_F(Formula, TakeCopiesEveryColumn) {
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

TEST_F(Formula, TakeChecksIds) {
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

TEST_F(Formula, ElementsChosenById) {
  InEachLayout(kMatrices, [&](Shape<2> shape) {
    const auto a = Some(shape);
    const auto values = Some(Shape1(shape[0])), ids = Some(values.shape, 0, shape[1] - 1);
    const auto id = [&](index_t i) { return static_cast<index_t>(ids.items[i]); };
    EXPECT_TRUE(Gives(mat_choose_row_element(Upload(a), Upload(ids) + 0.5),
                      ArrayOf(ids.shape, [&](auto at) { return a[{at[0], id(at[0])}]; })));
    EXPECT_TRUE(Gives(
        mat_fill_row_element(Upload(a), Upload(values), Upload(ids)),
        ArrayOf(shape, [&](auto at) { return at[1] == id(at[0]) ? values.items[at[0]] : a[at]; })));
    EXPECT_TRUE(Gives(one_hot_encode(tcast<int>(Upload(ids)), 5),
                      ArrayOf(Shape2(shape[0], 5), [&](auto at) { return at[1] == id(at[0]); })));
    EXPECT_TRUE(Gives(mask(Upload(values), Upload(a)),
                      ArrayOf(shape, [&](auto at) { return a[at] * values.items[at[0]]; })));
    Array<2> sums{Shape2(shape[1] + 1, shape[1])};
    ForEachIndex(shape, [&](auto at) { sums[{id(at[0]), at[1]}] += a[at]; });
    EXPECT_TRUE(Gives(take_grad(Upload(ids), Upload(a), shape[1] + 1), sums));
  });
  const auto a = Filled(Shape2(2, 3), 1.F);
  EXPECT_ERROR(Evaluate(mat_choose_row_element(a, Make<int>({0, 3}))), "id 3 is out of range");
  EXPECT_ERROR(mat_choose_row_element(a, Make<int>({0})), "(1,) does not fit the rows of (2,3)");
}

TEST_F(Formula, ImplicitDotNests) {
  InEachLayout(kMatrices, [&](Shape<2> shape) {
    const auto a = Some(shape), b = Some(Shape2(shape[0], 5));
    Array<2> product{Shape2(shape[1], 5)};
    ForEachIndex(Shape3(shape[1], 5, shape[0]), [&](auto at) {
      product[{at[0], at[1]}] -= a[{at[2], at[0]}] * (b[{at[2], at[1]}] + 1);
    });
    EXPECT_TRUE(Gives(0 - implicit_dot(Upload(a).T(), Upload(b) + 1), product));
    EXPECT_ERROR(implicit_dot(Upload(a), Upload(b)), "cannot multiply shapes");
  });
}

TEST_F(Formula, ComplexNumbers) {
  using Number = std::complex<double>;
  InEachLayout(kMatrices, [&](Shape<2> shape) {
    const Shape<2> narrow = Shape2(shape[0], shape[1] / 2);
    const auto a = Some(shape), b = Some(shape, 1, 9), r = Some(narrow, 1, 9);
    const auto at = [](const Array<2>& array, index_t i) {
      return Number(array.items[2 * i], array.items[2 * i + 1]);
    };
    const auto of = [&](Shape<2> out, const std::function<Number(Number, Number, double)>& f) {
      return ArrayOf(out, [&](auto index) {
        const index_t width = out[1] / narrow[1], i = index[0] * narrow[1] + index[1] / width;
        const Number result = f(at(a, i), at(b, i), r.items[i]);
        // The library's division can leave a trace of rounding where a part is exactly 0.
        return std::round((index[1] % width == 0 ? result.real() : result.imag()) * 1e12) / 1e12;
      });
    };
    const auto x = Upload(a), y = Upload(b), real = Upload(r);
    EXPECT_TRUE(Gives(complex_mul_cc(x, y), of(shape, [](auto u, auto v, auto) { return u * v; })));
    EXPECT_TRUE(
        Gives(complex_mul_cr(x, real), of(shape, [](auto u, auto, auto s) { return u * s; })));
    EXPECT_TRUE(
        Gives(complex_mul_rc(real, y), of(shape, [](auto, auto v, auto s) { return s * v; })));
    EXPECT_TRUE(
        Gives(complex_div_cc(x, y), of(shape, [](auto u, auto v, auto) { return u / v; }), 1e-6));
    EXPECT_TRUE(Gives(complex_div_cr(x, real),
                      of(shape, [](auto u, auto, auto s) { return u / s; }), 1e-6));
    EXPECT_TRUE(Gives(complex_div_rc(real, y),
                      of(shape, [](auto, auto v, auto s) { return s / v; }), 1e-6));
    EXPECT_TRUE(Gives(conj(x), of(shape, [](auto u, auto, auto) { return std::conj(u); })));
    EXPECT_TRUE(Gives(complex_exchange(x),
                      of(shape, [](auto u, auto, auto) { return Number(u.imag(), u.real()); })));
    EXPECT_TRUE(Gives(complex_pad_imag(real), of(shape, [](auto, auto, auto s) { return s; })));
    EXPECT_TRUE(Gives(complex_toreal(x), of(narrow, [](auto u, auto, auto) { return u.real(); })));
    EXPECT_TRUE(
        Gives(complex_abs_square(x), of(narrow, [](auto u, auto, auto) { return std::norm(u); })));
    EXPECT_TRUE(Gives(complex_sum_real_imag(x),
                      of(narrow, [](auto u, auto, auto) { return u.real() + u.imag(); })));
    EXPECT_ERROR(complex_mul_cr(x, y), "do not fit");
  });
  EXPECT_ERROR(conj(Empty<float>(Shape2(2, 3))), "cannot fill shape (2,3)");
}

TEST_F(Formula, PadAndUpsample) {
  InEachLayout(kImages, [&](Shape<4> shape) {
    const auto a = Some(shape);
    Array<4> padded{Shape4(shape[0], shape[1], shape[2] + 2, shape[3] + 6)};
    ForEachIndex(shape, [&](auto at) { padded[{at[0], at[1], at[2] + 1, at[3] + 3}] = a[at]; });
    EXPECT_TRUE(Gives(pad(Upload(a), 1, 3), padded));
    EXPECT_TRUE(Gives(pad(pad(Upload(a), 1), 0, 2), padded));
    EXPECT_TRUE(Gives(upsampling_nearest(Upload(a), 3),
                      ArrayOf(Shape4(shape[0], shape[1], shape[2] * 3, shape[3] * 3),
                              [&](auto at) { return a[{at[0], at[1], at[2] / 3, at[3] / 3}]; })));
    EXPECT_ERROR(pad(Upload(a), -1), "is negative");
    EXPECT_ERROR(upsampling_nearest(Upload(a), 0), "below 1");
  });
}

// Pools `a` into `out` by the maximum, and sends `grad` back, where `window(at, i)` is the index of
// item `i` of the window at `at`.
struct PlainPooling {
  Array<4> pooled, back;

  PlainPooling(const Array<4>& a, const Array<4>& grad, int items,
               const std::function<Shape<4>(Shape<4>, int)>& window)
      : pooled(ArrayOf(grad.shape, [](auto) { return -INFINITY; })), back{a.shape} {
    const auto each = [&](const std::function<void(Shape<4>, Shape<4>)>& visit) {
      ForEachIndex(grad.shape, [&](Shape<4> at) {
        for (int i = 0; i < items; ++i) {
          const Shape<4> from = window(at, i);
          if (from[1] >= 0 && from[1] < a.shape[1] && from[2] < a.shape[2] && from[3] < a.shape[3])
            visit(at, from);
        }
      });
    };
    each([&](auto at, auto from) { pooled[at] = std::max(pooled[at], a[from]); });
    each([&](auto at, auto from) { back[from] += a[from] == pooled[at] ? grad[at] : 0; });
  }
};

TEST_F(Formula, PoolAndItsGradient) {
  InEachLayout(kImages, [&](Shape<4> shape) {
    const auto a = Some(shape);
    const auto window = [](Shape<4> at, int i) {
      return Shape4(at[0], at[1], at[2] * 2 + i / 2, at[3] * 3 + i % 2);
    };
    for (const Shape<2> out : {Shape2((shape[2] - 3) / 2 + 1, (shape[3] - 2) / 3 + 1),
                               Shape2((shape[2] + 1) / 2, (shape[3] + 2) / 3)}) {
      const auto grad = Some(Shape4(shape[0], shape[1], out[0], out[1]));
      const PlainPooling plain(a, grad, 6, window);
      EXPECT_TRUE(Gives(pool<red::maximum>(Upload(a), out, 3, 2, 2, 3), plain.pooled));
      EXPECT_TRUE(
          Gives(unpool<red::maximum>(Upload(a), Upload(plain.pooled), Upload(grad), 3, 2, 2, 3),
                plain.back));
    }
    EXPECT_EQ(pool<red::sum>(Upload(a), 3, 2, 2, 3).shape_,
              Shape4(shape[0], shape[1], (shape[2] - 1) / 2, (shape[3] + 1) / 3));
    EXPECT_ERROR(pool<red::sum>(Upload(a), 8, 2, 1), "a window of 8 does not fit");
    EXPECT_ERROR(pool<red::sum>(Upload(a), 2, 2, 0), "is not valid");
  });
}

TEST_F(Formula, UnpoolingMayOverwriteItsInput) {
  auto a = Make<float>(Shape2(2, 3), {1, 5, 2, 3, 4, 6});
  const auto grad = Make<float>(Shape2(1, 2), {10, 20});
  a = crop(
      unpool<red::maximum>(pad(a, 0), pool<red::maximum>(a, grad.shape_, 2, 2, 1), grad, 2, 2, 1),
      a.shape_);
  EXPECT_THAT(Read(a), ElementsAre(0, 10, 0, 0, 0, 20));
  EXPECT_THAT(Evaluate(unpool<red::sum>(a, grad, grad, 2, 2, 1)),
              ElementsAre(10, 30, 20, 10, 30, 20));
  EXPECT_ERROR(unpool<red::sum>(a, grad, a, 2, 2, 1), "(1,2) and (2,3) are not both a pooling");
}

TEST_F(Formula, ChannelPoolAndItsGradient) {
  InEachLayout(kImages, [&](Shape<4> shape) {
    const auto a = Some(shape), grad = Some(shape),
               strided = Some(With(shape, 1, (shape[1] + 1) / 2));
    const PlainPooling centred(a, grad, 3,
                               [](auto at, int i) { return With(at, 1, at[1] + i - 1); });
    EXPECT_TRUE(Gives(chpool<red::maximum>(Upload(a), 3), centred.pooled));
    EXPECT_TRUE(Gives(ch_unpool<red::maximum>(Upload(a), Upload(centred.pooled), Upload(grad), 3),
                      centred.back));
    const PlainPooling plain(a, strided, 2,
                             [](auto at, int i) { return With(at, 1, at[1] * 2 + i - 1); });
    EXPECT_TRUE(Gives(chpool<red::maximum>(Upload(a), 2, 2, 1), plain.pooled));
    EXPECT_TRUE(
        Gives(ch_unpool<red::maximum>(Upload(a), Upload(plain.pooled), Upload(strided), 2, 2, 1),
              plain.back));
    EXPECT_ERROR(chpool<red::sum>(Upload(a), 2), "must be odd");
  });
  EXPECT_THAT(Evaluate(chpool<red::sum>(Make<float>(Shape3(4, 1, 1), {1, 2, 3, 4}), 2, 1, 0)),
              ElementsAre(3, 5, 7));
}

TEST_F(Formula, PatchesAndTheirAdjoint) {
  InEachLayout(kImages, [&](Shape<4> shape) {
    for (int trial = 0; trial < 6; ++trial) {
      const index_t ky = Uniform(1, 3), kx = Uniform(1, 3), sy = Uniform(1, 3), sx = Uniform(1, 3),
                    dy = Uniform(1, 2), dx = Uniform(1, 3);
      const index_t high = (shape[2] - dy * (ky - 1) - 1) / sy + 1,
                    wide = (shape[3] - dx * (kx - 1) - 1) / sx + 1;
      Array<2> columns{Shape2(shape[1] * ky * kx, shape[0] * high * wide)};
      const auto a = Some(shape);
      const auto grad = Some(columns.shape);
      Array<4> back{shape};
      index_t i = 0;
      ForEachIndex(Shape<6>{{shape[1], ky, kx, shape[0], high, wide}}, [&](Shape<6> at) {
        const auto pixel = Shape4(at[3], at[0], at[4] * sy + at[1] * dy, at[5] * sx + at[2] * dx);
        columns.items[i] = a[pixel];
        back[pixel] += grad.items[i++];
      });
      EXPECT_TRUE(Gives(unpack_patch2col(Upload(a), ky, kx, sy, sx, dy, dx), columns));
      EXPECT_TRUE(Gives(pack_col2patch(Upload(grad), shape, ky, kx, sy, sx, dy, dx), back));
    }
  });
  const auto ones = Filled(Shape2(2, 2), 1.F);
  EXPECT_THAT(Evaluate(pack_col2patch(ones, Shape3(1, 1, 5), 1, 2, 2, 2)),
              ElementsAre(1, 0, 2, 0, 1));
  EXPECT_THAT(Evaluate(unpack_patch2col(Make<float>(Shape3(1, 1, 3), {1, 2, 3}), 1, 2, 1)),
              ElementsAre(1, 2, 2, 3));
  EXPECT_ERROR(pack_col2patch(ones, Shape3(1, 1, 5), 1, 2, 1), "have shape (2,4), not (2,2)");
}

}  // namespace
}  // namespace test::formula_test
