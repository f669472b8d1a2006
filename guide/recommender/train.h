// The training loop, for either device.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <random>
#include <stdexcept>
#include <vector>

#include "guide/recommender/dataset.h"
#include "guide/recommender/publications.h"
#include "guide/recommender/recommend.h"

namespace recommender {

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
  std::optional<ModelPublisher<xpu>> publisher;
  if (!settings.publish.empty()) publisher.emplace(model, names, settings);
  if (publisher && done >= settings.epochs) publisher->Publish(done);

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
    if (publisher) publisher->Publish(epoch);
  }
  log << "learned " << model.users().size() << " users and " << model.items().size() << " items\n";
  if (!settings.recommend.empty())
    Print(BestItems<xpu>(model, user, SeenBy(user, ratings)), user, names, log);
  log << "test RMSE " << test_error << '\n';
  return test_error;
}

}  // namespace recommender
