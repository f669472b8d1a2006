// Long random runs of a kv::TableGroup, against the same tables stepped one at a time.
#include "test/group/twins.h"

namespace test::group_model_test {
namespace {

template <typename KeyType, typename Element, typename RuleType>
struct Setting {
  using Key = KeyType;
  using T = Element;
  using Rule = RuleType;
};

template <typename S>
class GroupModel : public GroupTest<typename S::Key, typename S::T> {
 protected:
  using Key = typename S::Key;
  using T = typename S::T;
  using Rule = typename S::Rule;
  using Base = GroupTest<Key, T>;
  using Base::alone_, Base::members_, Base::group_, Base::features_;
  using Base::DimOf, Base::IsPadding, Base::Make, Base::Read, Base::Uniform;
  using typename Base::Features;

  // A batch, with its gradient feature by feature.
  struct Pass {
    Features features;
    std::vector<std::vector<T>> grads;
    kv::GroupLookup<xpu> lookup;
    Tensor<xpu, 2, T> grad;
  };

  static kv::TableOptions Table(int64_t dim, int64_t max_size = 0,
                                kv::Eviction eviction = kv::Eviction::kNone, int64_t admit = 1) {
    kv::TableOptions options = Options(dim, max_size, eviction);
    options.state_dim = kv::StateDim<Rule>(dim);
    options.initializer = kv::Initializer::Uniform(-1, 1);
    options.seed = dim;
    options.admit_after = admit;
    options.waiting_keys = 700;
    return options;
  }

  // Bags have up to `longest` of `universe` keys.
  void Run(int steps, int64_t most_bags, int64_t longest, int64_t universe) {
    for (int step = 1; step <= Rounds(steps) && !this->HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      pooled_ = Uniform(0, 3) > 0;
      std::vector<Pass> passes(Uniform(0, 4) == 0 ? 2 : 1);
      for (Pass& pass : passes) {
        Draw(&pass, Uniform(0, most_bags), longest, universe);
        Forward(&pass, /*inserts=*/Uniform(0, 5) > 0, kLayouts[step % 3]);
      }
      if (Uniform(0, 9) == 0) {
        for (auto* tables : {&members_, &alone_}) tables->back()->Expire(step % 3);
      }
      Backward(passes, step);
      if (step % 10 == 0 || step == Rounds(steps)) this->ExpectSameTables();
      this->FreeTensors();
    }
  }

 private:
  void Draw(Pass* pass, int64_t bags, int64_t longest, int64_t universe) {
    const bool weighted = pooled_ && Uniform(0, 2) == 0;
    even_ = Uniform(0, 4) == 0;
    for (size_t f = 0; f < features_.size(); ++f) {
      HostBags<Key>& feature = pass->features.emplace_back();
      const int64_t most = Uniform(0, longest) >> Uniform(0, 4);
      feature.lengths =
          Tabulate<int64_t>(bags, [&](int64_t /*b*/) { return even_ ? most : Uniform(0, most); });
      const int64_t n = OffsetsOf(feature.lengths).back();
      // A table's first key is never padding, so that it takes a step if it has any.
      feature.keys = Tabulate<Key>(n, [&](int64_t i) {
        return ((Uniform(0, universe) >> Uniform(0, 14)) + (i == 0)) * 0x9e3779b97f4a7c15ULL;
      });
      feature.weights = this->template Reals<float>(weighted ? n : 0);
      pass->grads.push_back(this->template Reals<T>((pooled_ ? bags : n) * DimOf(f)));
    }
  }

  // Calls `visit(f, item of the feature's own rows, item of the output)`.
  template <typename Visit>
  void ForEachItem(const Pass& pass, const std::vector<int>& order, const Visit& visit) const {
    const index_t cols = pooled_ ? group_->width() : group_->widest();
    int64_t start = 0;
    for (size_t place = 0; place < order.size(); ++place) {
      const size_t f = pooled_ ? place : order[place];
      const int64_t dim = DimOf(f), items = pass.grads[f].size();
      for (int64_t i = 0; i < items; ++i) visit(f, i, start + i / dim * cols + i % dim);
      start += pooled_ ? dim : items / dim * cols;
    }
  }

  void Forward(Pass* pass, bool inserts, Layout layout) {
    std::vector<int> order = Iota<int>(features_.size());
    std::shuffle(order.begin(), order.end(), this->random_);
    auto batch = this->BatchOf(pass->features, order);
    batch.pooled = pooled_;
    if (even_ || Uniform(0, 1) == 0) {
      for (const int f : order) batch.sizes.push_back(pass->features[f].keys.size());
    }
    if (even_ || Uniform(0, 1) == 0) {
      std::vector<int64_t> lengths;
      for (const int f : order) Append(&lengths, pass->features[f].lengths);
      batch.offsets = {};
      if (!even_) batch.lengths = Make(lengths);
    }
    const Shape<2> shape = pooled_ ? Shape2(batch.bags, group_->width())
                                   : Shape2(batch.keys.size(0), group_->widest());
    const auto out = this->template Empty<T>(shape, layout);
    inserts ? group_->FindOrInsert(batch, out, &pass->lookup)
            : group_->Find(batch, out, &pass->lookup);

    const std::vector<T> got = Read(out);
    std::vector<T> grad(got.size());
    ForEachItem(*pass, order,
                [&](size_t f, int64_t i, int64_t at) { grad[at] = pass->grads[f][i]; });
    pass->grad = Make(shape, grad, layout);
    for (size_t t = 0; t < alone_.size() && inserts; ++t) InsertAlone(*pass, t);
    std::vector<std::vector<T>> expected(features_.size()), ours = pass->grads;
    std::vector<float> weight_grads;
    for (const int f : order) expected[f] = ForwardAlone(*pass, f, &weight_grads);
    ForEachItem(*pass, order, [&](size_t f, int64_t i, int64_t at) { ours[f][i] = got[at]; });
    for (const int f : order) EXPECT_TRUE(Bits(ours[f]) == Bits(expected[f])) << "feature " << f;
    if (!pooled_) return;
    const auto of_weights = this->template Empty<float>(batch.keys.shape_);
    group_->WeightGrad(of_weights, pass->lookup, pass->grad);
    EXPECT_TRUE(Read(of_weights) == weight_grads);
  }

  void InsertAlone(const Pass& pass, int t) {
    std::vector<Key> keys;
    for (size_t f = 0; f < features_.size(); ++f) {
      for (const Key key : pass.features[f].keys) {
        if (features_[f].table == t && !IsPadding(f, key)) keys.push_back(key);
      }
    }
    alone_[t]->FindOrInsertRows(Make(keys), this->template Empty<int32_t>(Shape1(keys.size())));
  }

  // It pools a copy of each key's row, with one more for the padding.
  std::vector<T> ForwardAlone(const Pass& pass, size_t f, std::vector<float>* weight_grads) {
    const HostBags<Key>& feature = pass.features[f];
    const index_t n = feature.keys.size(), count = feature.lengths.size();
    const auto rows = this->Filled(Shape2(n + 1, DimOf(f)), T(0));
    alone_[features_[f].table]->Find(Make(feature.keys), rows.Slice(0, n));
    const auto ids = Make(
        Tabulate<int32_t>(n, [&](int64_t i) { return IsPadding(f, feature.keys[i]) ? n : i; }));
    const auto out = this->template Empty<T>(Shape2(pooled_ ? count : n, DimOf(f)));
    if (!pooled_) return kv::Gather(out, rows, ids), Read(out);
    kv::Bags<xpu, int32_t> bags(ids, Make(OffsetsOf(feature.lengths)));
    bags.pooling = features_[f].pooling;
    bags.weights = Make(feature.weights);
    bags.padding = n;
    kv::PoolBags(out, rows, bags);
    const auto of_weights = this->template Empty<float>(Shape1(n));
    kv::BagWeightGrad(of_weights, rows, bags, Make(out.shape_, pass.grads[f]));
    Append(weight_grads, Read(of_weights));
    return Read(out);
  }

  void Backward(const std::vector<Pass>& passes, int step) {
    std::vector<Rule> rules;
    std::vector<typename Base::Group::Gradient> gradients;
    for (size_t t = 0; t < (step % 2 == 0 ? 1 : alone_.size()); ++t) {
      Rule& rule = rules.emplace_back(0.1F / (1 + t));
      rule.step = step, rule.seed = t, rule.weight_decay = step % 3 * 0.01F;
      rule.grad_scale = step % 5 < 2 ? 0.3F : 1;
    }
    gradients.reserve(passes.size());
    for (const Pass& pass : passes) gradients.push_back({&pass.lookup, pass.grad});
    ExpectNorms(passes, gradients, std::array<float, 4>{2, 1, 3, INFINITY}[step % 4]);
    group_->Update(rules, gradients);
    for (size_t t = 0; t < alone_.size(); ++t) UpdateAlone(passes, t, rules[t % rules.size()]);
  }

  // The bags of all a table's features as one list, with the means among the weights.
  struct Joined {
    HostBags<Key> bags;
    std::vector<T> grad;
    std::vector<int32_t> rows;
  };

  Joined Join(const std::vector<Pass>& passes, int t) {
    HostBags<Key> all;
    std::vector<T> grad;
    std::vector<uint8_t> padding;
    for (const Pass& pass : passes) {
      for (size_t f = 0; f < features_.size(); ++f) {
        if (features_[f].table != t) continue;
        const HostBags<Key>& feature = pass.features[f];
        const bool mean = pooled_ && features_[f].pooling == kv::Pooling::kMean;
        Append(&all.keys, feature.keys);
        Append(&all.lengths,
               pooled_ ? feature.lengths : std::vector<int64_t>(feature.keys.size(), 1));
        Append(&grad, pass.grads[f]);
        int64_t i = 0;
        for (const int64_t length : feature.lengths) {
          const auto count =
              std::count_if(feature.keys.begin() + i, feature.keys.begin() + i + length,
                            [&](Key key) { return !IsPadding(f, key); });
          for (const int64_t end = i + length; i < end; ++i) {
            const float weight = feature.weights.empty() ? 1 : feature.weights[i];
            all.weights.push_back(mean && count > 0 ? weight / count : weight);
            padding.push_back(IsPadding(f, feature.keys[i]));
          }
        }
      }
    }
    const auto rows = this->template Empty<int32_t>(Shape1(all.keys.size()));
    alone_[t]->FindRows(Make(all.keys), rows);
    const auto found = Read(rows);
    return {all, grad,
            Tabulate<int32_t>(found.size(), [&](int64_t i) { return padding[i] ? -1 : found[i]; })};
  }

  void UpdateAlone(const std::vector<Pass>& passes, int t, const Rule& rule) {
    const Joined all = Join(passes, t);
    const auto rows = Make(all.rows);
    kv::Bags<xpu, int32_t> bags(rows, Make(OffsetsOf(all.bags.lengths)));
    bags.weights = Make(all.bags.weights);
    alone_[t]->Update(rule, rows,
                      bags.Grad(Make(Shape2(bags.size(), alone_[t]->options().dim), all.grad)));
  }

  void ExpectNorms(const std::vector<Pass>& passes,
                   const std::vector<typename Base::Group::Gradient>& gradients, float order) {
    std::vector<double> expected;
    index_t keys = 0;
    for (size_t t = 0; t < alone_.size(); ++t) {
      const auto [bags, grad, rows] = Join(passes, t);
      const int64_t dim = alone_[t]->options().dim;
      const auto offsets = OffsetsOf(bags.lengths);
      std::map<int32_t, std::vector<double>> sums;
      for (size_t bag = 0; bag < bags.lengths.size(); ++bag) {
        for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
          auto& sum = sums.try_emplace(rows[i], dim).first->second;
          for (int64_t x = 0; x < dim; ++x)
            sum[x] += bags.weights[i] * static_cast<float>(grad[bag * dim + x]);
        }
      }
      sums.erase(-1);
      for (const auto& [row, sum] : sums) {
        double total = 0;
        for (const double item : sum)
          total = std::isinf(order) ? std::max(total, std::abs(item))
                                    : total + std::pow(std::abs(item), order);
        expected.push_back(std::isinf(order) ? total : std::pow(total, 1 / order));
      }
      keys += rows.size();
    }
    const auto out = this->template Empty<float>(Shape1(keys));
    group_->GradNorms(out, gradients, order);
    auto got = Read(out);
    expected.resize(keys);
    std::sort(got.begin(), got.end()), std::sort(expected.begin(), expected.end());
    for (index_t i = 0; i < keys; ++i) ASSERT_NEAR(got[i], expected[i], 1e-4 * (1 + expected[i]));
  }

  bool pooled_ = true, even_ = false;
};

using Settings =
    testing::Types<Setting<int64_t, float, kv::RowWiseAdagrad>, Setting<int64_t, float, kv::Adam>,
                   Setting<uint32_t, half_t, kv::RowWiseAdagrad>>;
TYPED_TEST_SUITE(GroupModel, Settings);

constexpr auto kSum = kv::Pooling::kSum, kMean = kv::Pooling::kMean;
constexpr auto kLru = kv::Eviction::kLru, kLfu = kv::Eviction::kLfu, kNone = kv::Eviction::kNone;

TYPED_TEST(GroupModel, GrowsEvictsAndAdmitsAsItsTablesAlone) {
  auto tiered = this->Table(24, 0, kNone);
  tiered.gpu_bytes = 20000, tiered.rebalance_every = 3;
  this->Build({this->Table(16, 900, kLru), this->Table(7, 1000, kLfu, 2),
               this->Table(12, 0, kNone, 3), tiered, this->Table(1), this->Table(136, 700, kLru)},
              {{0}, {1, kMean, true}, {2}, {0, kMean}, {3}, {4, kSum, true}, {5, kMean}, {1}});
  this->Run(60, 40, 12, 20000);
}

TYPED_TEST(GroupModel, PlainSumsOfAlignedRows) {
  this->Build({this->Table(32), this->Table(8, 1500, kLru), this->Table(128), this->Table(24)},
              {{0}, {1}, {2}, {1}, {3}});
  this->Run(30, 100, 6, 20000);
}

TYPED_TEST(GroupModel, OneTable) {
  auto tiered = this->Table(12, 0, kNone);
  tiered.gpu_bytes = 20000, tiered.rebalance_every = 3;
  for (const auto& table : {this->Table(16, 300, kLru), this->Table(3, 0, kNone, 2), tiered}) {
    this->Build({table}, {{0}});
    this->Run(200, 30, 8, 20000);
  }
}

// Their queues of victims run low at different times.
TYPED_TEST(GroupModel, FullTablesInSmallSteps) {
  this->Build({this->Table(4, 300, kLru), this->Table(4, 1200, kLru), this->Table(4, 500, kLru)},
              {{0}, {1}, {2}});
  this->Run(400, 30, 4, 1 << 20);
}

TYPED_TEST(GroupModel, LongBagsAndLargeBatches) {
  this->Build({this->Table(8, 30000, kLru), this->Table(5), this->Table(16, 0, kNone, 2)},
              {{0, kMean, true}, {1}, {2}, {0}});
  this->Run(6, 5, 4000, 1 << 20);
  this->Run(8, 6000, 5, 1 << 20);
}

TYPED_TEST(GroupModel, MoreTablesThanAGpuHasBlocks) {
  std::vector<kv::TableOptions> tables;
  std::vector<FeatureOf> features;
  for (int t = 0; t < (RunBriefly() ? 70 : 600); ++t) {
    tables.push_back(this->Table(4 << t % 3, 24, t % 2 == 0 ? kLru : kLfu, 1 + t % 5 / 4));
    tables.back().waiting_keys = 16;
    features.push_back({t});
  }
  this->Build(tables, features);
  this->Run(4, 8, 3, 20000);
}

}  // namespace
}  // namespace test::group_model_test
