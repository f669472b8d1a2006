// A server, which answers for one user while another thread refreshes its rows.
#pragma once

#include <future>
#include <iomanip>
#include <thread>

#include "guide/recommender/dataset.h"
#include "guide/recommender/publications.h"
#include "guide/recommender/recommend.h"

namespace recommender {

/// Refreshes until the model has another publication than number `held`. Once it has any, one that
/// is refused is only reported, and the old rows go on serving.
template <typename xpu>
kv::Publication AwaitPublication(ServedModel<xpu>* model, int64_t held, std::ostream* log) {
  constexpr std::chrono::milliseconds kPoll(10);  // A look at the folder takes microseconds.
  for (std::string reported;; std::this_thread::sleep_for(kPoll)) {
    try {
      kv::Publication newest = model->Refresh();
      if (newest.number != held) return newest;
    } catch (const Error& error) {
      if (held == 0) throw;
      if (std::exchange(reported, error.what()) != error.what())
        *log << reported << '\n' << std::flush;
    }
  }
}

/// Serves until the trainer's last publication. `ratings` say what the user has seen, and give the
/// error of the served rows.
template <typename xpu>
void Serve(std::vector<Rating> ratings, Names names, const Settings& settings, std::ostream& log) {
  constexpr std::chrono::milliseconds kBetweenQueries(1);
  ServedModel<xpu> model(settings);
  kv::Publication held = AwaitPublication(&model, 0, &log);
  AdoptKeys(LoadIds(PublishedIds(settings.serve)), &ratings, &names);
  Dataset<xpu> test_set;
  test_set.Load(PartOf(ratings, true));
  const uint64_t user =
      settings.recommend.empty() ? ratings[0].user : KeyOfUser(names, settings.recommend);
  const std::vector<uint64_t> seen = SeenBy(user, ratings);

  log << std::fixed << std::setprecision(4);
  for (int64_t queries = 1;; ++queries) {
    model.mean = std::stof(held.notes.at("mean"));
    const std::vector<Recommendation> best = BestItems<xpu>(model, user, seen);
    const double error = test_set.Test(model, settings.batch);
    log << "served epoch " << std::setw(2) << held.notes.at("epoch") << "  test " << error
        << "  best " << (best.empty() ? "none" : IdOf(best[0].item, names.items)) << "  after "
        << queries << " queries\n"
        << std::flush;
    if (held.notes.at("last") == "yes") {
      Print(best, user, names, log);
      log << "test RMSE of the served rows " << error << '\n';
      return;
    }
    auto next = std::async(std::launch::async, AwaitPublication<xpu>, &model, held.number, &log);
    for (; next.wait_for(kBetweenQueries) != std::future_status::ready; ++queries)
      BestItems<xpu>(model, user, seen);
    held = next.get();
  }
}

}  // namespace recommender
