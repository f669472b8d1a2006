#include "test/sort/reference.h"

namespace test::top_k_test {
namespace {

class TopKTest : public SortTest {
 protected:
  template <typename Key>
  void Check(Shape<2> shape, const std::vector<Key>& keys, int64_t k, bool largest, Layout layout) {
    const auto values = Empty<Key>(Shape2(shape[0], k), layout);
    const auto positions = Empty<int32_t>(values.shape_, layout);
    kv::TopK(values, positions, Make(shape, keys, layout), k, largest);
    auto order = Iota<int64_t>(keys.size());
    std::vector<int64_t> best;
    std::vector<int32_t> columns;
    for (index_t first = 0; first < shape.Size(); first += shape[1]) {
      SortPositions(keys, !largest, first, first + shape[1], &order);
      for (int64_t i = first; i < first + k; ++i) {
        best.push_back(order[i]);
        columns.push_back(static_cast<int32_t>(order[i] - first));
      }
    }
    EXPECT_EQ(Read(positions), columns) << shape << ", k " << k;
    EXPECT_EQ(Bits(Read(values)), Bits(Permuted(keys, best))) << shape << ", k " << k;
    FreeTensors();
  }
};

template <typename Key>
using TopKOf = TopKTest;
using Keys = testing::Types<float, half_t, int64_t>;
TYPED_TEST_SUITE(TopKOf, Keys);

TYPED_TEST(TopKOf, IsTheStartOfAStableSort) {
  // Rows, columns and k, around each size at which the method changes.
  std::vector<Shape<3>> cases = {
      Shape3(0, 5, 2),       Shape3(3, 5, 0),       Shape3(99, 1, 1),      Shape3(70, 32, 32),
      Shape3(9, 33, 16),     Shape3(9, 4096, 64),   Shape3(3, 1024, 1024), Shape3(2, 3000, 1025),
      Shape3(2, 1500, 1500), Shape3(3, 16385, 128), Shape3(1, 90000, 1000)};
  for (int i = 0; i < Rounds(20); ++i) {
    const index_t cols = (1 + (this->Uniform(0, 3000) >> i % 7)) << i % 4;
    cases.push_back(Shape3(this->Uniform(1, 5), cols, 1 + (this->Uniform(0, cols - 1) >> i % 9)));
  }
  int turn = 0;
  for (const Shape<3> job : cases) {
    ++turn;
    this->Check(Shape2(job[0], job[1]), this->template HardKeys<TypeParam>(job[0] * job[1]), job[2],
                turn % 2 == 0, kLayouts[turn % 3]);
  }
}

TEST_F(TopKTest, RowsInOrderOrAllEqual) {
  const index_t n = RunBriefly() ? 40000 : 400000;
  for (const bool largest : {false, true}) {
    Check(Shape2(1, n), Iota<float>(n), 1024, largest, Layout::kContiguous);
    Check(Shape2(n / 4000, 4000), Iota<float>(n), 9, largest, Layout::kContiguous);
    Check(Shape2(2, n / 2), std::vector<float>(n, NAN), 77, largest, Layout::kContiguous);
  }
}

TEST_F(TopKTest, TakesAnExpressionAndRefusesWhatDoesNotFit) {
  const auto x = Make<float>(Shape3(1, 2, 4), {1, 9, 4, 2, 0, 0, -8, 4});
  const auto values = Empty<float>(Shape3(1, 2, 2));
  const auto positions = Empty<int32_t>(values.shape_);
  kv::TopK(values, positions, kv::abs(x - kv::row_mean(x)), 2);
  EXPECT_THAT(Read(values), ElementsAre(5, 3, 7, 5));
  EXPECT_THAT(Read(positions), ElementsAre(1, 0, 2, 3));

  EXPECT_ERROR(kv::TopK(values, positions, x, 5), "k 5 is not within [0, 4]");
  EXPECT_ERROR(kv::TopK(values, positions, x, 3), "(1,2,4) do not fit values of shape (1,2,2)");
  EXPECT_ERROR(kv::TopK(values, positions, values, 2), "overlap the source");
}

}  // namespace
}  // namespace test::top_k_test
