// The training loop, for either device.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iomanip>
#include <ostream>
#include <random>
#include <stdexcept>
#include <vector>

#include "guide/recommender/recommend.h"
#include "guide/recommender/saves.h"

namespace recommender {

/// Copies one field of every rating to the device.
template <typename xpu, typename T>
void Upload(const std::vector<Rating>& ratings, T Rating::* field,
            TensorContainer<xpu, 1, T>* out) {
  std::vector<T> column(ratings.size());
  std::transform(ratings.begin(), ratings.end(), column.begin(), std::mem_fn(field));
  out->Resize(Shape1(static_cast<index_t>(column.size())));
  Copy(*out, Tensor<cpu, 1, T>(column.data(), out->shape_));
}

/// Ratings on the device.
template <typename xpu>
class Dataset {
 public:
  void Load(const std::vector<Rating>& ratings) {
    Upload(ratings, &Rating::user, &users_);
    Upload(ratings, &Rating::item, &items_);
    Upload(ratings, &Rating::value, &values_);
    errors_.Resize(values_.shape_);
  }

  /// Runs the model over every batch, and returns the root of the mean squared error.
  double Pass(Model<xpu>& model, index_t batch, bool learning) {
    const index_t n = values_.size(0);
    for (index_t begin = 0; begin < n; begin += batch) {
      const index_t end = std::min(n, begin + batch);
      model.Run({users_.Slice(begin, end), items_.Slice(begin, end), values_.Slice(begin, end)},
                errors_.Slice(begin, end), learning);
    }
    squares_ = sum_rows(reshape(errors_ * errors_, Shape2(n, 1)));
    float sum = 0;
    Copy(Tensor<cpu, 1>(&sum, Shape1(1)), squares_);
    return std::sqrt(sum / static_cast<double>(n));
  }

 private:
  TensorContainer<xpu, 1, uint64_t> users_, items_;
  TensorContainer<xpu, 1> values_, errors_, squares_{Shape1(1)};
};

/// Holds out every tenth rating, trains on the rest, and returns the error on those held out.
template <typename xpu>
double Train(const std::vector<Rating>& ratings, const Settings& settings, std::ostream& log,
             const Names& names = {}) {
  const uint64_t user = settings.recommend.empty() ? 0 : KeyOfUser(names, settings.recommend);
  if (!settings.save.empty()) std::filesystem::create_directories(settings.save);
  std::vector<Rating> train, test;
  for (size_t i = 0; i < ratings.size(); ++i) (i % 10 == 9 ? test : train).push_back(ratings[i]);
  if (test.empty())
    throw std::runtime_error("at least 10 ratings are needed: every tenth is held out");
  double sum = 0;
  for (const Rating& rating : train) sum += rating.value;

  Model<xpu> model(settings, static_cast<float>(sum / static_cast<double>(train.size())));
  Dataset<xpu> train_set, test_set;
  test_set.Load(test);
  double test_error = test_set.Pass(model, settings.batch, false);
  log << std::fixed << std::setprecision(4) << train.size() << " ratings to train on, "
      << test.size() << " to test; the mean alone has error " << test_error << '\n';

  const int done = settings.resume.empty() ? 0 : LoadModel(model, settings.resume);
  if (!settings.resume.empty()) {
    test_error = test_set.Pass(model, settings.batch, false);
    log << "resumed after epoch " << done << '\n';
  }
  if (!settings.save.empty() && done >= settings.epochs) SaveModel(model, settings.save, done);

  // Each shuffle builds on those before it.
  std::mt19937_64 random(settings.seed);
  for (int epoch = 1; done < settings.epochs && epoch <= done; ++epoch)
    std::shuffle(train.begin(), train.end(), random);
  for (int epoch = done + 1; epoch <= settings.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    std::shuffle(train.begin(), train.end(), random);
    train_set.Load(train);
    const double train_error = train_set.Pass(model, settings.batch, true);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    test_error = test_set.Pass(model, settings.batch, false);
    if (!std::isfinite(train_error + test_error))
      throw std::runtime_error("training diverged: try a lower --rate");
    log << "epoch " << std::setw(2) << epoch << "  train " << train_error << "  test " << test_error
        << "  " << std::llround(static_cast<double>(train.size()) / seconds.count())
        << " ratings/s\n"
        << std::flush;
    if (!settings.save.empty()) SaveModel(model, settings.save, epoch);
  }
  log << "learned " << model.users().size() << " users and " << model.items().size() << " items\n";
  if (!settings.recommend.empty()) Recommend(model, ratings, names, user, log);
  log << "test RMSE " << test_error << '\n';
  return test_error;
}

}  // namespace recommender
