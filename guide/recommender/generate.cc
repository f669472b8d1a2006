#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "guide/recommender/ratings.h"

namespace recommender {
namespace {

/// A user or an item, with what decides its ratings.
struct Entity {
  uint64_t id;
  float bias;
  std::array<float, 4> factors;
};

class Population {
 public:
  Population(int64_t size, std::mt19937_64& random) : entities_(size) {
    std::normal_distribution<float> bias(0, 0.3F), factor(0, 0.55F);
    std::vector<double> popularity;
    for (Entity& entity : entities_) {
      entity = {
          random(), bias(random), {factor(random), factor(random), factor(random), factor(random)}};
      popularity.push_back(std::pow(popularity.size() + 10, -0.9));
    }
    rank_ = {popularity.begin(), popularity.end()};
  }

  const Entity& Draw(std::mt19937_64& random) { return entities_[rank_(random)]; }

 private:
  std::vector<Entity> entities_;
  std::discrete_distribution<size_t> rank_;
};

}  // namespace

std::vector<Rating> GenerateRatings(int64_t count, uint64_t seed, Names* names) {
  std::mt19937_64 random(seed);
  Population users(count / 100 + 1, random), items(count / 200 + 1, random);
  std::normal_distribution<float> noise(0, 0.3F);
  std::vector<Rating> ratings(count);
  for (Rating& rating : ratings) {
    const Entity& user = users.Draw(random);
    const Entity& item = items.Draw(random);
    const float value =
        std::inner_product(user.factors.begin(), user.factors.end(), item.factors.begin(),
                           3 + user.bias + item.bias + noise(random));
    rating = {user.id, item.id, std::clamp(value, 1.F, 5.F)};
    if (names == nullptr) continue;
    names->users[user.id] = std::to_string(user.id);
    names->items[item.id] = std::to_string(item.id);
  }
  return ratings;
}

}  // namespace recommender
