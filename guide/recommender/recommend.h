// A user's best items among those that they have not rated.
#pragma once

#include <algorithm>
#include <ostream>
#include <set>

#include "guide/recommender/model.h"
#include "guide/recommender/ratings.h"
#include "mshadow_kv/sort.h"

namespace recommender {

inline uint64_t KeyOfUser(const Names& names, const std::string& id) {
  for (const auto& [key, name] : names.users) {
    if (name == id) return key;
  }
  throw std::runtime_error("--recommend: no rating is by the user \"" + id + "\"");
}

template <typename xpu>
void Recommend(Model<xpu>& model, const std::vector<Rating>& ratings, const Names& names,
               uint64_t user, std::ostream& log) {
  constexpr index_t kBest = 10;
  std::set<uint64_t> unseen;
  for (const auto& [item, name] : names.items) unseen.insert(item);
  for (const Rating& rating : ratings) {
    if (rating.user == user) unseen.erase(rating.item);
  }
  std::vector<uint64_t> keys(unseen.begin(), unseen.end());
  const Tensor<cpu, 1, uint64_t> on_host(keys.data(), Shape1(static_cast<index_t>(keys.size())));
  const TensorContainer<xpu, 1, uint64_t> users(on_host.shape_, user), items(on_host.shape_);
  Copy(items, on_host);

  // Against ratings of 0, the errors are the predictions.
  const TensorContainer<xpu, 1> zeros(on_host.shape_, 0), predictions(on_host.shape_);
  model.Run({users, items, zeros}, predictions, false);
  SortByKey(predictions, items, false);

  const index_t count = std::min(kBest, on_host.size(0));
  const TensorContainer<cpu, 1> best(Shape1(count));
  Copy(best, predictions.Slice(0, count));
  Copy(on_host, items);
  log << "the best " << count << " unseen items for user " << names.users.at(user) << ":\n";
  for (index_t i = 0; i < count; ++i)
    log << "  " << best[i] << "  " << names.items.at(keys[i]) << '\n';
}

}  // namespace recommender
