// Trains a click model on four features of raw ids, with a kv::TableGroup. `make clicks` runs it.
#include <cmath>
#include <random>

#include "guide/tutorial.h"
#include "mshadow_kv/table_group.h"

constexpr index_t kSamples = 512, kDim = 8, kFeatures = 4;

struct Sigmoid {
  MSHADOW_XINLINE static float Map(float x) { return 1 / (1 + expf(-x)); }
};

// Generated impressions. Whether one is clicked follows a hidden taste of each of its ids.
struct Impressions {
  std::vector<int64_t> ids, lengths;
  std::vector<float> clicks = std::vector<float>(kSamples);

  explicit Impressions(std::mt19937_64& random) {
    constexpr uint64_t kPopulations[kFeatures] = {2000, 300, 300, 20};
    for (index_t bag = 0; bag < kFeatures * kSamples; ++bag) {
      const bool is_history = bag / kSamples == 2;
      lengths.push_back(is_history ? static_cast<int64_t>(random() % 6) : 1);
      for (int64_t i = 0; i < lengths.back(); ++i) {
        const uint64_t number = random() % kPopulations[bag / kSamples];
        ids.push_back(static_cast<int64_t>(number * 0x9e3779b97f4a7c15ULL));
        clicks[bag % kSamples] += (number % 7 - 3.F) / lengths.back();
      }
    }
    for (float& click : clicks) click = click > 0 ? 1 : 0;
  }
};

template <typename xpu>
void Train() {
  kv::TableOptions options;
  options.dim = kDim;
  options.state_dim = kv::StateDim<kv::RowWiseAdagrad>(kDim);
  kv::HashTable<xpu, int64_t> users(options), ads(options), sites(options);
  kv::TableGroup<xpu, int64_t> group(
      {{"user", &users}, {"ad", &ads}, {"history", &ads, kv::Pooling::kMean}, {"site", &sites}});

  TensorContainer<xpu, 2> pooled(Shape2(kSamples, group.width())), grad(pooled.shape_);
  TensorContainer<xpu, 1> errors(Shape1(kSamples));
  kv::GroupLookup<xpu> lookup;
  std::mt19937_64 random(1);
  for (int step = 0; step < 200; ++step) {
    const Impressions given(random);
    const auto ids = Upload<xpu>(given.ids), lengths = Upload<xpu>(given.lengths);
    kv::JaggedBatch<xpu, int64_t> batch{ids, kSamples};
    batch.lengths = lengths;

    group.FindOrInsert(batch, pooled, &lookup);
    errors = sumall_except_dim<0>(pooled);  // The logit is the sum of a sample's rows.
    errors = F<Sigmoid>(errors) - Upload<xpu>(given.clicks);
    grad = broadcast<0>(errors, grad.shape_);
    group.Update(kv::RowWiseAdagrad(0.1F), lookup, grad);
  }

  TensorContainer<xpu, 1> learned(Shape1(1));
  learned = sumall_except_dim<0>(reshape(errors * errors, Shape2(1, kSamples)));
  learned = tcast<float>(tcast<int>(10.F * (1.F - learned / (0.25F * kSamples))));
  Print("tenths of the clicks' variance that the model explains", learned);  // 8
}

int main() {
  return OnTheBestDevice([](auto device) { Train<decltype(device)>(); });
}
