// A user's best items among those that they have not rated.
#pragma once

#include <cmath>
#include <ostream>
#include <vector>

#include "guide/recommender/model.h"
#include "guide/recommender/ratings.h"

namespace recommender {

inline uint64_t KeyOfUser(const Names& names, const std::string& id) {
  for (const auto& [key, name] : names.users) {
    if (name == id) return key;
  }
  throw std::runtime_error("--recommend: no rating is by the user \"" + id + "\"");
}

inline std::vector<uint64_t> SeenBy(uint64_t user, const std::vector<Rating>& ratings) {
  std::vector<uint64_t> seen;
  for (const Rating& rating : ratings) {
    if (rating.user == user) seen.push_back(rating.item);
  }
  return seen;
}

struct Recommendation {
  uint64_t item;
  float prediction;
};

template <typename xpu, typename T>
TensorContainer<xpu, 1, T> OnDevice(std::vector<T> items) {
  TensorContainer<xpu, 1, T> copy(Shape1(static_cast<index_t>(items.size())));
  Copy(copy, Tensor<cpu, 1, T>(items.data(), copy.shape_));
  return copy;
}

/// The ten best, from the model that is trained or from the one that is served.
template <typename xpu, typename AnyModel>
std::vector<Recommendation> BestItems(AnyModel& model, uint64_t user,
                                      const std::vector<uint64_t>& seen) {
  constexpr index_t kBest = 10;
  const auto id = OnDevice<xpu, uint64_t>({user}), excluded = OnDevice<xpu>(seen);
  const auto offsets = OnDevice<xpu, int64_t>({0, static_cast<int64_t>(seen.size())});
  const auto row = kv::lookup(model.users(), id);
  TensorContainer<xpu, 2> query(row.shape_), bias(Shape2(1, 1)), scores(Shape2(1, kBest));
  const TensorContainer<xpu, 2, uint64_t> items(scores.shape_);

  // With 1 in place of the user's bias, the inner product has the item's bias in it.
  query = row;
  bias = BiasColumn(query);
  BiasColumn(query) = 1;
  kv::Nearest(items, scores, model.items(), query, {kv::Metric::kInnerProduct, excluded, offsets});

  float user_bias = 0, best[kBest];
  uint64_t keys[kBest];
  Copy(Tensor<cpu, 2>(&user_bias, bias.shape_), bias);
  Copy(Tensor<cpu, 2>(best, scores.shape_), scores);
  Copy(Tensor<cpu, 2, uint64_t>(keys, items.shape_), items);
  std::vector<Recommendation> found;
  for (index_t i = 0; i < kBest && std::isfinite(best[i]); ++i)
    found.push_back({keys[i], model.mean + user_bias + best[i]});
  return found;
}

/// A folder of release 0.1.0 may have items that no id is known for.
inline std::string IdOf(uint64_t key, const Ids& ids) {
  return ids.count(key) != 0 ? ids.at(key) : std::to_string(key);
}

inline void Print(const std::vector<Recommendation>& best, uint64_t user, const Names& names,
                  std::ostream& log) {
  log << "the best " << best.size() << " unseen items for user " << names.users.at(user) << ":\n";
  for (const auto& [item, prediction] : best)
    log << "  " << prediction << "  " << IdOf(item, names.items) << '\n';
}

}  // namespace recommender
