// Ratings on the device, and a model's error on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <vector>

#include "guide/recommender/model.h"
#include "guide/recommender/ratings.h"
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
  template <typename AnyModel>
  double Test(AnyModel& model, index_t batch) {
    return Pass(model, batch, nullptr);
  }

 private:
  template <typename AnyModel>
  double Pass(AnyModel& model, index_t batch, ThreadChooser* threads) {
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
  if (ratings.size() < 10)
    throw std::runtime_error("at least 10 ratings are needed: every tenth is held out");
  std::vector<Rating> part;
  for (size_t i = 0; i < ratings.size(); ++i) {
    if ((i % 10 == 9) == held_out) part.push_back(ratings[i]);
  }
  return part;
}

}  // namespace recommender
