// Biased matrix factorisation on raw ids:
//
//   rating = mean + user's bias + item's bias + dot(user's factors, item's factors)
#pragma once

#include <string>

#include "mshadow_kv/checkpoint.h"
#include "mshadow_kv/publish.h"

namespace recommender {

using namespace mshadow;
using namespace mshadow::expr;

struct Settings {
  int epochs = 20;
  int batch = 1024;
  int factors = 32;
  std::string optimizer = "adagrad";
  float rate = 0.03F;
  float epsilon = 1e-8F;
  float l2 = 0.1F;
  float bias_l2 = 0.02F;
  float init_std = 0.01F;
  uint64_t seed = 1;
  int64_t max_size = 0;
  std::string save, resume, recommend, publish, serve;
  kv::RowType rows = kv::RowType::kInt8;
};

template <typename xpu>
struct Batch {
  Tensor<xpu, 1, uint64_t> users, items;
  Tensor<xpu, 1> ratings;
};

// A row holds an id's factors and then its bias.
template <typename xpu>
auto Factors(const Tensor<xpu, 2>& rows) {
  return slice<1>(rows, 0, rows.size(1) - 1);
}
template <typename xpu>
auto BiasColumn(const Tensor<xpu, 2>& rows) {
  return slice<1>(rows, rows.size(1) - 1, rows.size(1));
}
template <typename xpu>
auto Biases(const Tensor<xpu, 2>& rows) {
  return reshape(BiasColumn(rows), Shape1(rows.size(0)));
}

/// The rating for each pair of rows.
template <typename xpu>
auto Predictions(float mean, const Tensor<xpu, 2>& users, const Tensor<xpu, 2>& items) {
  return mean + Biases(users) + Biases(items) +
         reduce_with_axis<red::sum, false>(Factors(users) * Factors(items), 1);
}

/// The users, or the items.
template <typename xpu>
class Embeddings {
 public:
  Embeddings(const Settings& settings, uint64_t seed)
      : settings_(settings), table_(Options(settings, seed)) {}

  /// Fetches the rows of a batch. Ids that are new get a row if `learning`, else read as zeros.
  void Fetch(const Tensor<xpu, 1, uint64_t>& ids, bool learning) {
    rows_.Resize(ids.shape_);
    fetched_.Resize(Shape2(ids.size(0), settings_.factors + 1));
    held_.Resize(ids.shape_);
    // With `held`, a batch that has more ids than the table may hold is no error.
    learning ? table_.FindOrInsertRows(ids, rows_, {{}, held_}) : table_.FindRows(ids, rows_);
    table_.Gather(fetched_, rows_);
  }

  const Tensor<xpu, 2>& fetched() const { return fetched_; }

  /// One step on the fetched rows, given each rating's error and the other side's rows.
  void Learn(const Tensor<xpu, 1>& errors, const Embeddings& other) {
    const index_t n = errors.size(0);
    grad_.Resize(fetched_.shape_);
    Factors(grad_) = broadcast<0>(errors, Shape2(n, settings_.factors)) * Factors(other.fetched_) +
                     settings_.l2 * Factors(fetched_);
    BiasColumn(grad_) = reshape(errors + settings_.bias_l2 * Biases(fetched_), Shape2(n, 1));
    if (settings_.optimizer == "sgd") {
      table_.Update(kv::Sgd(settings_.rate), rows_, grad_);
    } else {
      kv::Adagrad adagrad(settings_.rate);
      adagrad.epsilon = settings_.epsilon;
      table_.Update(adagrad, rows_, grad_);
    }
  }

  auto& table() { return table_; }

 private:
  static kv::TableOptions Options(const Settings& settings, uint64_t seed) {
    kv::TableOptions options;
    options.dim = settings.factors + 1;
    options.state_dim = settings.optimizer == "sgd" ? 0 : kv::StateDim<kv::Adagrad>(options.dim);
    options.initializer = kv::Initializer::Normal(0, settings.init_std);
    options.seed = seed;
    options.max_size = settings.max_size;
    options.eviction = kv::Eviction::kLru;
    return options;
  }

  Settings settings_;
  kv::HashTable<xpu, uint64_t> table_;
  TensorContainer<xpu, 1, int32_t> rows_;
  TensorContainer<xpu, 1, bool> held_;
  TensorContainer<xpu, 2> fetched_, grad_;
};

template <typename xpu>
class Model {
 public:
  Model(const Settings& settings, float mean_rating)
      : mean(mean_rating),
        users_(settings, 2 * settings.seed),
        items_(settings, 2 * settings.seed + 1) {}

  /// Writes each prediction minus its rating to `errors`, and learns from them if `learning`.
  void Run(const Batch<xpu>& batch, Tensor<xpu, 1> errors, bool learning) {
    users_.Fetch(batch.users, learning);
    items_.Fetch(batch.items, learning);
    errors = Predictions(mean, users_.fetched(), items_.fetched()) - batch.ratings;
    if (!learning) return;
    users_.Learn(errors, items_);
    items_.Learn(errors, users_);
  }

  auto& users() { return users_.table(); }
  auto& items() { return items_.table(); }

  float mean;

 private:
  Embeddings<xpu> users_, items_;
};

}  // namespace recommender
