// A folder through which a model's rows go from the trainer to a server. The ids are beside them,
// and the mean and the epoch are in each publication's notes.
#pragma once

#include "guide/recommender/saves.h"

namespace recommender {

inline std::string PublishedIds(const std::string& folder) { return folder + "/ids.cbor"; }

template <typename xpu>
class ModelPublisher {
 public:
  ModelPublisher(Model<xpu>& model, const Names& names, const Settings& settings)
      : publisher_(settings.publish, {settings.rows}), mean_(model.mean), last_(settings.epochs) {
    publisher_.Add("users", model.users());
    publisher_.Add("items", model.items());
    const std::string ids = PublishedIds(settings.publish);
    SaveIds(names, ids + ".partial");
    std::filesystem::rename(ids + ".partial", ids);
  }

  void Publish(int epoch) {
    publisher_.Publish({{"epoch", std::to_string(epoch)},
                        {"mean", nlohmann::json(mean_).dump()},
                        {"last", epoch >= last_ ? "yes" : "no"}});
  }

 private:
  kv::Publisher publisher_;
  float mean_;
  int last_;
};

/// The model as a server has it: small rows, and nothing to learn with.
template <typename xpu>
class ServedModel {
 public:
  explicit ServedModel(const Settings& settings)
      : folder_(settings.serve),
        users_(settings.factors + 1, settings.rows),
        items_(settings.factors + 1, settings.rows) {}

  /// Other threads may read the tables meanwhile.
  kv::Publication Refresh() {
    return kv::Refresh({{"users", &users_}, {"items", &items_}}, folder_);
  }

  /// As Model::Run().
  void Run(const Batch<xpu>& batch, Tensor<xpu, 1> errors, bool /*learning*/) {
    for (auto* rows : {&of_users_, &of_items_}) rows->Resize(Shape2(errors.size(0), users_.dim()));
    users_.Find(batch.users, of_users_);
    items_.Find(batch.items, of_items_);
    errors = Predictions(mean, of_users_, of_items_) - batch.ratings;
  }

  auto& users() { return users_; }
  auto& items() { return items_; }

  float mean = 0;

 private:
  std::string folder_;
  kv::ServingTable<xpu, uint64_t> users_, items_;
  TensorContainer<xpu, 2> of_users_, of_items_;
};

}  // namespace recommender
