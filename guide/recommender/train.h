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
#include "guide/recommender/threads.h"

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

  /// Each runs the model over every batch, and returns the root of the mean squared error.
  double Learn(Model<xpu>& model, index_t batch, ThreadChooser& threads) {
    return Pass(model, batch, &threads);
  }
  double Test(Model<xpu>& model, index_t batch) { return Pass(model, batch, nullptr); }

 private:
  double Pass(Model<xpu>& model, index_t batch, ThreadChooser* threads) {
    const index_t n = values_.size(0);
    for (index_t begin = 0; begin < n; begin += batch) {
      const index_t end = std::min(n, begin + batch);
      const auto step = [&] {
        model.Run({users_.Slice(begin, end), items_.Slice(begin, end), values_.Slice(begin, end)},
                  errors_.Slice(begin, end), threads != nullptr);
      };
      threads != nullptr ? threads->Run(static_cast<double>(end - begin), step) : step();
    }
    squares_ = sum_rows(reshape(errors_ * errors_, Shape2(n, 1)));
    float sum = 0;
    Copy(Tensor<cpu, 1>(&sum, Shape1(1)), squares_);
    return std::sqrt(sum / static_cast<double>(n));
  }

  TensorContainer<xpu, 1, uint64_t> users_, items_;
  TensorContainer<xpu, 1> values_, errors_, squares_{Shape1(1)};
};

/// The ratings that are held out to test, which is every tenth, or else the rest.
inline std::vector<Rating> PartOf(const std::vector<Rating>& ratings, bool held_out) {
  std::vector<Rating> part;
  for (size_t i = 0; i < ratings.size(); ++i) {
    if ((i % 10 == 9) == held_out) part.push_back(ratings[i]);
  }
  return part;
}

/// Loads the saved model, gives the ratings its keys, and returns the epoch after which it was
/// saved.
template <typename xpu>
int Resume(Model<xpu>& model, const std::string& folder, std::vector<Rating>* ratings, Names* names,
           std::ostream& log) {
  const Saved saved = LoadModel(model, folder);
  if (!saved.names) {
    log << "note: this folder has no mean and no ids, so it needs the ratings that it was trained "
           "on\n";
  } else if (!names->users.empty()) {
    AdoptKeys(*saved.names, ratings, names);
  }
  log << "resumed after epoch " << saved.epoch << '\n';
  return saved.epoch;
}

/// Trains on the ratings that are not held out, and returns the error on those that are.
template <typename xpu>
double Train(std::vector<Rating> ratings, const Settings& settings, std::ostream& log,
             Names names = {}) {
  if (!settings.save.empty()) std::filesystem::create_directories(settings.save);
  std::vector<Rating> train = PartOf(ratings, false), test = PartOf(ratings, true);
  if (test.empty())
    throw std::runtime_error("at least 10 ratings are needed: every tenth is held out");
  double sum = 0;
  for (const Rating& rating : train) sum += rating.value;

  Model<xpu> model(settings, static_cast<float>(sum / static_cast<double>(train.size())));
  ThreadChooser threads;
  Dataset<xpu> train_set, test_set;
  test_set.Load(test);
  double test_error = test_set.Test(model, settings.batch);
  log << std::fixed << std::setprecision(4) << train.size() << " ratings to train on, "
      << test.size() << " to test; the mean alone has error " << test_error << '\n';

  int done = 0;
  if (!settings.resume.empty()) {
    done = Resume(model, settings.resume, &ratings, &names, log);
    train = PartOf(ratings, false);
    test_set.Load(PartOf(ratings, true));
    test_error = test_set.Test(model, settings.batch);
  }
  const uint64_t user = settings.recommend.empty() ? 0 : KeyOfUser(names, settings.recommend);
  if (!settings.save.empty() && done >= settings.epochs)
    SaveModel(model, names, settings.save, done);

  // Each shuffle builds on those before it.
  std::mt19937_64 random(settings.seed);
  for (int epoch = 1; done < settings.epochs && epoch <= done; ++epoch)
    std::shuffle(train.begin(), train.end(), random);
  for (int epoch = done + 1; epoch <= settings.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    std::shuffle(train.begin(), train.end(), random);
    train_set.Load(train);
    const double train_error = train_set.Learn(model, settings.batch, threads);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    test_error = test_set.Test(model, settings.batch);
    if (!std::isfinite(train_error + test_error))
      throw std::runtime_error("training diverged: try a lower --rate");
    log << "epoch " << std::setw(2) << epoch << "  train " << train_error << "  test " << test_error
        << "  " << std::llround(static_cast<double>(train.size()) / seconds.count())
        << " ratings/s\n"
        << std::flush;
    if (!settings.save.empty()) SaveModel(model, names, settings.save, epoch);
  }
  log << "learned " << model.users().size() << " users and " << model.items().size() << " items\n";
  if (!settings.recommend.empty()) Recommend(model, ratings, names, user, log);
  log << "test RMSE " << test_error << '\n';
  return test_error;
}

}  // namespace recommender
