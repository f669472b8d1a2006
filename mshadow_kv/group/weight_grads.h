/// \file
/// The gradient of the weights of a group's batch.
#pragma once

#include "../embedding/weight_grad.h"
#include "terms.h"

namespace mshadow::detail {

/// The gradient of key `i`'s weight, at the key's place in the batch.
template <typename Key, typename DType>
struct GroupWeightGrads {
  LookupView<Key, DType> lookup;
  Matrix<DType> grad;
  float* out;

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t i) const {
    if (i >= lookup.used()) {
      if (lanes.leader()) out[i] = 0;
      return;
    }
    const auto [feature, sample, count] = KeyTerm<Key, DType>::Of(lookup, i);
    const int32_t row = lookup.CurrentRow(i, feature, lookup.IsStale(feature.table));
    const Matrix<DType> columns{grad.data + feature.column, grad.rows, feature.width, grad.stride};
    const ScaledRow<Accumulator<DType>> term{sample, Accumulator<DType>{1} / Max(count, 1U)};
    const float dot =
        row < 0 ? 0
                : WeightGrad(lanes, lookup.RowsOf(feature).Row(row), feature.width, columns, term);
    if (lanes.leader()) out[lookup.record.SourceOf(i, &feature - lookup.group.features)] = dot;
  }
};

}  // namespace mshadow::detail
