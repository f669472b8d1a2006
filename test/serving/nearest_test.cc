#include <set>

#include "test/serving/reference.h"

namespace test::nearest_test {
namespace {

using kv::Metric;
constexpr Metric kMetrics[] = {Metric::kInnerProduct, Metric::kCosine, Metric::kDistance};

template <typename Key>
struct Problem {
  index_t dim, k;
  Metric metric;
  std::map<Key, std::vector<float>> rows;
  std::vector<float> queries;
  std::vector<std::set<Key>> excluded;

  Problem(index_t width, index_t best, Metric by) : dim(width), k(best), metric(by) {}

  index_t count() const { return static_cast<index_t>(queries.size()) / dim; }

  // The score, with the sign that makes less better.
  double Cost(index_t q, const std::vector<float>& row) const {
    double product = 0, own = 0, other = 0, apart = 0;
    for (index_t x = 0; x < dim; ++x) {
      const double a = row[x], b = queries[q * dim + x];
      product += a * b, own += a * a, other += b * b, apart += (a - b) * (a - b);
    }
    if (metric == Metric::kDistance) return std::sqrt(apart);
    const auto norm = [](double squares) { return std::max(std::sqrt(squares), 1e-12); };
    return metric == Metric::kCosine ? -product / norm(own) / norm(other) : -product;
  }

  std::vector<std::pair<double, Key>> Ranked(index_t q) const {
    std::vector<std::pair<double, Key>> all;
    for (const auto& [key, row] : rows) {
      const double cost = Cost(q, row);
      if (!std::isnan(cost) && (excluded.empty() || excluded[q].count(key) == 0))
        all.emplace_back(cost, key);
    }
    std::sort(all.begin(), all.end());
    all.resize(k, {INFINITY, static_cast<Key>(-1)});
    return all;
  }
};

class NearestTest : public ServingTest {
 protected:
  template <typename Key>
  static void Add(Problem<Key>* problem, const std::vector<Key>& keys,
                  const std::vector<float>& rows) {
    for (size_t i = 0; i < keys.size(); ++i) problem->rows[keys[i]] = RowAt(rows, problem->dim, i);
  }

  // Where floats are `exact`, so must the keys be. Elsewhere, those that are close may trade
  // places.
  template <typename Key, typename AnyTable>
  void Check(const AnyTable& table, const Problem<Key>& problem, bool exact,
             const detail::SearchBudget& budget = {}) {
    const index_t n = problem.count(), k = problem.k;
    std::vector<Key> excluded;
    std::vector<int64_t> offsets = {0};
    for (const auto& own : problem.excluded) {
      excluded.insert(excluded.end(), own.begin(), own.end());
      offsets.push_back(static_cast<int64_t>(excluded.size()));
    }
    const Layout layout = kLayouts[Uniform(0, 2)];
    const auto keys = Empty<Key>(Shape2(n, k), layout);
    const auto scores = Empty<float>(keys.shape_, layout);
    detail::FindNearest(keys, scores, table, RowsOf(problem.queries, problem.dim, layout),
                        {problem.metric, Make(excluded), Make(offsets)}, budget);
    const auto found = Read(keys);
    const auto given = Read(scores);
    for (index_t q = 0; q < n; ++q) {
      const auto expected = problem.Ranked(q);
      std::set<Key> seen = problem.excluded.empty() ? std::set<Key>() : problem.excluded[q];
      for (index_t i = 0; i < k; ++i) {
        const auto [cost, key] = expected[i];
        const Key ours = found[q * k + i];
        const double score = given[q * k + i] * (problem.metric == Metric::kDistance ? 1 : -1);
        if (exact || std::isinf(cost)) {
          ASSERT_EQ(std::pair(ours, static_cast<float>(score)),
                    std::pair(key, static_cast<float>(cost)))
              << "query " << q << ", place " << i;
          continue;
        }
        const double tolerance = 1e-5 * (1 + std::abs(cost));
        ASSERT_TRUE(seen.insert(ours).second) << "query " << q << ", place " << i;
        ASSERT_NEAR(score, cost, tolerance) << "query " << q << ", place " << i;
        ASSERT_NEAR(problem.Cost(q, problem.rows.at(ours)), cost, tolerance);
      }
    }
    FreeTensors();
  }
};

TEST_F(NearestTest, IsTheStartOfASortOfAllScores) {
  const index_t widths[] = {1, 7, 8, 33, 40, 128};
  for (int round = 0; round < Rounds(45); ++round) {
    SCOPED_TRACE(round);
    const RowType type = kRowTypes[round % 5];
    const index_t n = round % 9 == 8 ? Uniform(0, 9) : Uniform(1500, 5000);
    Problem<int64_t> problem{widths[Uniform(0, 5)], Uniform(1, 12), kMetrics[round % 3]};
    const auto keys = KeysOf(n);
    const auto rows = Reals<float>(n * problem.dim);
    Served table(problem.dim, type, stream());
    table.Insert(Make(keys), RowsOf(rows, problem.dim));
    Add(&problem, keys, Decoded(rows, problem.dim, type));
    problem.queries = Reals<float>((round % 7 == 0 ? 35 : Uniform(1, 3)) * problem.dim);
    if (round % 4 == 1) {
      const auto gone = KeysOf(n / 2, n / 4);
      table.Erase(Make(gone));
      for (const int64_t key : gone) problem.rows.erase(key);
    }
    if (round % 2 == 0) {
      std::vector<std::set<int64_t>> excluded(problem.count());
      for (index_t q = 0; q < problem.count(); q += 1 + q % 2) {
        for (const auto& best : problem.Ranked(q)) excluded[q].insert(best.second);
        excluded[q].insert(12345);
      }
      problem.excluded = excluded;
    }
    // A small budget cuts the queries and the rows into several parts.
    Check(table, problem, false,
          round % 4 < 2 ? detail::SearchBudget() : detail::SearchBudget{Uniform(200, 800), 70000});
  }
}

TEST_F(NearestTest, TiesGoToTheLowerKey) {
  const auto check = [&](auto key, auto element, index_t n, index_t k, int64_t reach) {
    using Key = decltype(key);
    using T = decltype(element);
    Problem<Key> problem{8, k, Metric::kInnerProduct};
    const auto keys = Tabulate<Key>(n, [](uint64_t i) { return i * 0x9e3779b97f4a7c15ULL; });
    const auto rows = Integers<float>(n * 8, -reach, reach);
    kv::HashTable<xpu, Key, T> table(Options(8), stream());
    table.Insert(Make(keys),
                 Make(Shape2(n, 8), Tabulate<T>(n * 8, [&](int64_t i) { return rows[i]; })));
    Add(&problem, keys, rows);
    problem.queries = Integers<float>(2 * 8, -1, 1);
    Check(table, problem, true);
    problem.metric = Metric::kDistance;
    Check(table, problem, true, {/*bound_bytes=*/n / 16});
  };
  check(int64_t{}, float{}, 6000, 20, 0);
  check(int64_t{}, float{}, 6000, 20, 1);
  check(int64_t{}, float{}, RunBriefly() ? 3000 : 70000, 1024, 2);
  check(uint32_t{}, half_t{}, 6000, 5, 1);
}

// Tensor cores see none of these differences, and would drop rows but for their margin.
TEST_F(NearestTest, RowsThatDifferOnlyInTheirLastBits) {
  for (const float scale : {1.F, 0x1p-80F, 0x1p70F}) {
    const index_t n = 4000;
    Problem<int64_t> problem{8, 10, Metric::kInnerProduct};
    const auto rows = Tabulate<float>(n * 8, [&](int64_t i) {
      return i % 8 == 0 ? scale * (1 + 0x1p-23F * static_cast<float>(Uniform(0, 8000))) : 0;
    });
    Table table(Options(8), stream());
    table.Insert(Make(KeysOf(n)), RowsOf(rows, 8));
    Add(&problem, KeysOf(n), rows);
    problem.queries = {1, 0, 0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0};
    Check(table, problem, true);
  }
}

TEST_F(NearestTest, PassesOverScoresThatAreNoNumbers) {
  const index_t n = 3000;
  Problem<int64_t> problem{8, 6, Metric::kInnerProduct};
  auto rows = Integers<float>(n * 8, -99, 99);
  for (index_t y = 0; y < n; y += 3) rows[y * 8 + y % 8] = NAN;
  rows[8] = INFINITY;
  Table table(Options(8), stream());
  table.Insert(Make(KeysOf(n)), RowsOf(rows, 8));
  Add(&problem, KeysOf(n), rows);
  problem.queries = Integers<float>(2 * 8, 1, 9);
  problem.queries[9] = NAN;
  Check(table, problem, true);
}

TEST_F(NearestTest, AGraphSeesNewRowsUntilTheTableOutgrowsIt) {
  Table table(Options(1), stream());
  table.Reserve(100);
  const auto keys = Empty<int64_t>(Shape2(1, 2));
  const auto scores = Empty<float>(keys.shape_), query = Filled(Shape2(1, 1), 2.F);
  const Recording search(stream(), [&] { kv::Nearest(keys, scores, table, query); });
  table.Insert(Make<int64_t>({8}), Filled(Shape2(1, 1), 3.F));
  search.Replay();
  EXPECT_THAT(Read(keys), ElementsAre(8, -1));
  EXPECT_THAT(Read(scores), ElementsAre(6, -INFINITY));
  table.Insert(Make(KeysOf(500)), Filled(Shape2(500, 1), 4.F));
  if constexpr (!xpu::kDevCPU) {
    EXPECT_ERROR((search.Replay(), Wait()), "has grown from 100 rows to 501");
  }
}

TEST_F(NearestTest, ScratchStaysWithinItsLimit) {
  if (!RunLargeCases()) GTEST_SKIP() << "a large case";
  Served table(8, RowType::kInt8, stream());
  table.Reserve(20000000);
  table.Insert(Make(KeysOf(9)), RowsOf(Reals<float>(72), 8));
  TestStream own;
  for (const index_t k : {100, 1024}) {
    auto keys = Empty<int64_t>(Shape2(300, k));
    keys.stream_ = own.get();
    const auto queries = RowsOf(Reals<float>(2400), 8), scores = Empty<float>(keys.shape_);
    Wait();
    kv::Nearest(keys, scores, table, queries);
    own.get()->Wait();
    EXPECT_LT((xpu::kDevCPU ? DefaultStream<xpu>() : own.get())->ScratchBytes(), 256000000);
  }
}

TEST_F(NearestTest, BadArgumentsAreRefused) {
  Table table(Options(2), stream());
  table.Insert(Make<int64_t>({1}), Filled(Shape2(1, 2), 1.F));
  const auto keys = Empty<int64_t>(Shape2(2, 1)), many = Empty<int64_t>(Shape2(2, 1025));
  const auto scores = Empty<float>(keys.shape_), queries = Filled(Shape2(2, 2), 1.F);
  const auto search = [&](const std::vector<int64_t>& offsets) {
    kv::Nearest(keys, scores, table, queries, {{}, Make<int64_t>({1, 2}), Make(offsets)});
    Wait();
  };
  EXPECT_ERROR(kv::Nearest(many, Empty<float>(many.shape_), table, queries), "k 1025");
  EXPECT_ERROR(kv::Nearest(keys, scores, table, scores), "queries has shape (2,1), not (2,2)");
  EXPECT_ERROR(search({0, 2}), "offsets has shape (2,), not (3,)");
  EXPECT_ERROR(search({0, 2, 1}), "offsets[2] decreases");
  EXPECT_ERROR(search({0, 1, 3}), "offsets[2] decreases or lies outside [0, 2]");
}

}  // namespace
}  // namespace test::nearest_test
