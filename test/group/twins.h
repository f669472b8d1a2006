// A kv::TableGroup beside tables with the same options that are stepped one at a time.
#pragma once

#include "mshadow_kv/table_group.h"
#include "test/table/reference.h"

namespace test {

struct FeatureOf {
  int table;
  kv::Pooling pooling = kv::Pooling::kSum;
  bool padded = false;
};

// One feature of a batch, on the host.
template <typename Key>
struct HostBags {
  std::vector<Key> keys;
  std::vector<int64_t> lengths;
  std::vector<float> weights;
};

template <typename T>
void Append(std::vector<T>* to, const std::vector<T>& more) {
  to->insert(to->end(), more.begin(), more.end());
}

inline std::vector<int64_t> OffsetsOf(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

template <typename Key, typename T>
class GroupTest : public DeviceTest {
 protected:
  using Group = kv::TableGroup<xpu, Key, T>;
  using Table = typename Group::Table;
  using Features = std::vector<HostBags<Key>>;
  using Contents = std::map<Key, std::vector<uint64_t>>;

  static constexpr Key kPadding = 0;

  void Build(const std::vector<kv::TableOptions>& options, const std::vector<FeatureOf>& features) {
    group_.reset();
    members_.clear(), alone_.clear();
    features_ = features;
    for (const auto& each : options) {
      members_.push_back(std::make_unique<Table>(each, stream()));
      alone_.push_back(std::make_unique<Table>(each, stream()));
    }
    std::vector<typename Group::Feature> given;
    given.reserve(features.size());
    for (const auto& [table, pooling, padded] : features) {
      given.push_back({"f" + std::to_string(given.size()), members_[table].get(), pooling,
                       padded ? std::optional(kPadding) : std::nullopt});
    }
    group_ = std::make_unique<Group>(given);
  }

  void TearDown() override {
    DeviceTest::TearDown();
    group_.reset();
    members_.clear(), alone_.clear();
  }

  index_t DimOf(size_t f) const { return members_[features_[f].table]->options().dim; }
  bool IsPadding(size_t f, Key key) const { return features_[f].padded && key == kPadding; }

  // With offsets, and the features in this order.
  typename Group::template Batch<> BatchOf(const Features& features, std::vector<int> order = {}) {
    HostBags<Key> all;
    for (size_t place = 0; place < features.size(); ++place) {
      const auto& feature = features[order.empty() ? place : order[place]];
      Append(&all.keys, feature.keys);
      Append(&all.lengths, feature.lengths);
      Append(&all.weights, feature.weights);
    }
    typename Group::template Batch<> batch{Make(all.keys),
                                           static_cast<index_t>(features[0].lengths.size()),
                                           Make(OffsetsOf(all.lengths))};
    batch.weights = Make(all.weights);
    batch.order = std::move(order);
    return batch;
  }

  // The bits of each key's row, state and score.
  Contents ContentsOf(const Table& table) {
    const index_t n = table.size(), dim = table.options().dim, states = table.options().state_dim;
    const typename Table::Entries all{Empty<Key>(Shape1(n)), Empty<int64_t>(Shape1(1)),
                                      Empty<T>(Shape2(n, dim)), Empty<uint64_t>(Shape1(n)),
                                      Empty<float>(Shape2(states > 0 ? n : 0, states))};
    table.Export(all);
    const auto keys = Read(all.keys);
    const auto values = Bits(Read(all.values)), state = Bits(Read(all.state));
    const auto scores = Read(all.scores);
    Contents contents;
    for (index_t i = 0; i < n; ++i) {
      auto& entry = contents[keys[i]] = {scores[i]};
      entry.insert(entry.end(), values.begin() + i * dim, values.begin() + (i + 1) * dim);
      entry.insert(entry.end(), state.begin() + i * states, state.begin() + (i + 1) * states);
    }
    return contents;
  }

  void ExpectSameTables() {
    for (size_t t = 0; t < members_.size(); ++t) {
      const kv::TableStats ours = members_[t]->stats(), theirs = alone_[t]->stats();
      EXPECT_EQ(std::tie(ours.size, ours.step, ours.evicted),
                std::tie(theirs.size, theirs.step, theirs.evicted))
          << "table " << t;
      EXPECT_TRUE(ContentsOf(*members_[t]) == ContentsOf(*alone_[t])) << "table " << t;
    }
  }

  std::vector<FeatureOf> features_;
  std::vector<std::unique_ptr<Table>> members_, alone_;
  std::unique_ptr<Group> group_;
};

}  // namespace test
