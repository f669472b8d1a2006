#include "test/array.h"

namespace test::scan_test {
namespace {

// Composes maps t -> a * t + b modulo 2^32, each as a pair in one word: an order that is wrong
// anywhere shows.
struct Compose {
  MSHADOW_XINLINE static void SetInitValue(uint64_t& state) { state = uint64_t{1} << 32; }
  MSHADOW_XINLINE static void Reduce(uint64_t& state, uint64_t next) {
    const auto a = static_cast<uint32_t>(next >> 32);
    state = (a * (state >> 32)) << 32 | static_cast<uint32_t>(a * state + next);
  }
};

template <typename Reducer, typename State, typename T>
std::vector<T> Scanned(const Array<3, T>& array, int axis, bool exclusive) {
  Array<3, State> states{With(array.shape, axis, 1)};
  for (State& state : states.items) Reducer::SetInitValue(state);
  Array<3, T> result{array.shape};
  ForEachIndex(array.shape, [&](Shape<3> at) {
    State& state = states[With(at, axis, 0)];
    const State before = state;
    Reducer::Reduce(state, array[at]);
    result[at] = Nearest<T>(exclusive ? before : state);
  });
  return result.items;
}

class Scan : public DeviceTest {
 protected:
  // `Reducer` in `State` gives the reference.
  template <typename Reducer, typename State, typename T>
  void CheckEveryAxis(const std::function<T()>& draw) {
    std::vector<Shape<3>> shapes = {Shape3(2, 0, 3),    Shape3(40, 70, 1),  Shape3(5, 9, 3),
                                    Shape3(3, 130, 64), Shape3(2, 5, 1024), Shape3(1, 2, 70000),
                                    Shape3(1, 5000, 8)};
    if (!RunBriefly()) shapes.push_back(Shape3(1, 1, (1 << 21) + 2049));  // Three levels of tiles.
    for (int i = 0; i < Rounds(8); ++i)
      shapes.push_back(Shape3(Uniform(1, 4), Uniform(1, 9), (1 + (Uniform(0, 999) >> i)) << i % 4));
    int turn = 0;
    for (const Shape<3> shape : shapes) {
      const Array<3, T> array{shape, Tabulate<T>(shape.Size(), [&](int64_t) { return draw(); })};
      for (int axis = shape[2] > 1 << 20 ? 2 : 0; axis < 3; ++axis) {
        auto x = Make(shape, array.items, kLayouts[turn++ % 4 % 3]);
        ASSERT_EQ(Bits(Evaluate(kv::exclusive_scan<Reducer>(x, axis))),
                  Bits(Scanned<Reducer, State>(array, axis, true)))
            << shape << " along " << axis;
        x = kv::scan<Reducer>(x, axis);
        ASSERT_EQ(Bits(Read(x)), Bits(Scanned<Reducer, State>(array, axis, false)))
            << shape << " along " << axis;
        FreeTensors();
      }
    }
  }
};

TEST_F(Scan, KeepsTheOrderOfTerms) {
  CheckEveryAxis<Compose, uint64_t, uint64_t>([&] { return random_() | uint64_t{1} << 32; });
}

template <typename T>
using ScanOf = Scan;
using Types = testing::Types<float, half_t, bf16_t>;
TYPED_TEST_SUITE(ScanOf, Types);

TYPED_TEST(ScanOf, SumsRoundOnlyOnce) {
  this->template CheckEveryAxis<red::sum, double, TypeParam>(
      [&] { return TypeParam(this->Uniform(-8, 8)); });
}

TEST_F(Scan, NestsAndAccumulates) {
  auto x = Make<double>(Shape2(2, 3), {1, 5, 2, 7, 0, 3});
  x += kv::scan<red::maximum>(mirror(x), 1);
  EXPECT_THAT(Read(x), ElementsAre(3, 10, 7, 10, 3, 10));
  x = kv::scan<red::maximum>(mirror(x), 1);
  EXPECT_THAT(Evaluate(1 + kv::exclusive_scan<red::sum>(x - kv::row_min(x), 0)),
              ElementsAre(1, 1, 1, 1, 4, 4));
  EXPECT_ERROR(kv::scan<red::sum>(x, 2), "shape (2,3) has no axis 2");
}

TEST_F(Scan, LongSumsStayAccurateAndRepeatTheirBits) {
  const index_t n = RunBriefly() ? 50000 : 5000000;
  const auto tenths = Filled(Shape1(n), 0.1F);
  const auto sums = Evaluate(kv::scan<red::sum>(tenths, 0));
  EXPECT_NEAR(sums.back() / static_cast<double>(n), 0.1, 1e-5);
  EXPECT_TRUE(Evaluate(kv::scan<red::sum>(tenths, 0)) == sums);
}

}  // namespace
}  // namespace test::scan_test
