/// \file
/// Sparse optimizer steps, fused into the sum of the gradients.
#pragma once

#include "batch.h"
#include "optimizer.h"

namespace mshadow {
namespace detail {

/// One of the two `Narrow` numbers around `value`, chosen so that the mean over `noise` is `value`.
template <typename Narrow>
MSHADOW_XINLINE Narrow RoundStochastically(float value, uint64_t noise) {
  const Narrow near = value;
  const float error = value - static_cast<float>(near);
  const Narrow far =
      Narrow::Binary(BitCast<uint16_t>(near) + (fabsf(value) > fabsf(near) ? 1 : -1));
  const float draw = static_cast<float>(noise >> 40) * 0x1p-24F;
  // False if `value` is exact, or if either neighbour is not finite.
  const bool away = draw * fabsf(static_cast<float>(far) - static_cast<float>(near)) < fabsf(error);
  return away ? far : near;
}

/// A rule with its live numbers read, ready for its first row.
template <typename Rule>
MSHADOW_XINLINE Rule Prepared(Rule rule) {
  rule.rate.Fetch();
  rule.step.Fetch();
  rule.grad_scale.Fetch();
  rule.Prepare();
  return rule;
}

template <typename Device, typename Rule>
void RequireRule(const Call<Device>& call, const Rule& rule) {
  static_assert(std::is_base_of_v<kv::Optimizer, Rule>, "a rule derives from kv::Optimizer");
  rule.rate.Check(call, "rate");
  rule.step.Check(call, "step");
  rule.grad_scale.Check(call, "grad_scale");
}

/// A sink that applies a rule to each row and its state. It may hold the rule by reference.
template <typename Rule, typename DType, typename HeldRule = Rule>
struct UpdateRows {
  using Real = Accumulator<DType>;
  static constexpr int kSlots = Max(Rule::kStates, 1);

  HeldRule rule;
  Matrix<DType> weights;
  Matrix<float> state;
  const uint32_t* positions;
  uint32_t first_position = 0;  ///< That of the table's first id, in a batch for several.

  MSHADOW_XINLINE UpdateRows Ready() const {
    return {Prepared(rule), weights, state, positions, first_position};
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) const {
    Access access = weights.Bind(binder);
    const Access of_state = state.Bind(binder);
    if (!Rule::kRowWise && Rule::kStates > 0) {
      access.packs_rows = access.packs_rows && of_state.packs_rows &&
                          (Rule::kStates == 1 || binder.PacksAt(weights.cols));
    }
    return access;
  }

  template <int n, typename Sum>
  MSHADOW_XINLINE void Finish(const Lanes& lanes, const Columns& columns, const Run& run,
                              const Sum& sum) const {
    float row_state[kSlots] = {};
    decltype(sum(0, Width<n>())) last{};
    if constexpr (Rule::kRowWise) ObserveRow<n>(lanes, columns, run, sum, row_state, &last);
    uint64_t noise = 0;
    if constexpr (kIsNarrowFloat<DType>)
      noise = Mix(Mix(rule.seed, rule.step), positions[run.begin] - first_position);

    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      constexpr int kItems = decltype(width)::kItems;
      constexpr int kOwnStates = Rule::kRowWise ? 0 : Rule::kStates;
      auto row = weights.template Load<kItems>(run.row, x);
      Packet<float, kItems> states[kSlots] = {};
      MSHADOW_UNROLL
      for (int s = 0; s < kOwnStates; ++s)
        states[s] = state.Load<kItems>(run.row, s * weights.cols + x);
      const auto total = [&] {
        if constexpr (Rule::kRowWise && kItems == n) {
          if (columns.packed <= n * lanes.count()) return last;
        }
        return sum(x, width);
      }();
      MSHADOW_UNROLL
      for (int i = 0; i < kItems; ++i) {
        float own[kSlots];
        MSHADOW_UNROLL
        for (int s = 0; s < kSlots; ++s) own[s] = s < kOwnStates ? states[s][i] : row_state[s];
        const Real weight = rule.Apply(static_cast<Real>(row[i]), Adjusted(total[i], row[i]), own);
        if constexpr (kIsNarrowFloat<DType>) {
          row[i] = RoundStochastically<DType>(weight, Mix(noise, x + i));
        } else {
          row[i] = weight;
        }
        MSHADOW_UNROLL
        for (int s = 0; s < kOwnStates; ++s) states[s][i] = own[s];
      }
      weights.Store(run.row, x, row);
      MSHADOW_UNROLL
      for (int s = 0; s < kOwnStates; ++s) state.Store(run.row, s * weights.cols + x, states[s]);
    });
  }

  template <typename Grad>
  MSHADOW_XINLINE Real Adjusted(Grad total, DType weight) const {
    auto grad = static_cast<Real>(total);
    if (rule.grad_scale != 1) grad *= rule.grad_scale;  // So that no compiler fuses it with a sum.
    if (rule.weight_decay == 0) return grad;            // 0 * infinity would be NaN.
    return grad + rule.weight_decay * static_cast<Real>(weight);
  }

  /// Brings a row-wise state up to date. A lane keeps its `last` packet of the row's sum; if it has
  /// more, they are computed again afterwards, from cache.
  template <int n, typename Sum, typename Total>
  MSHADOW_XINLINE void ObserveRow(const Lanes& lanes, const Columns& columns, const Run& run,
                                  const Sum& sum, float* row_state, Total* last) const {
    for (int s = 0; s < Rule::kStates; ++s) row_state[s] = state.Eval(run.row, s);
    Real squares = 0;
    lanes.ForEachPacket<n>(columns, [&](int64_t x, auto width) {
      const auto row = weights.template Load<decltype(width)::kItems>(run.row, x);
      const auto total = sum(x, width);
      if constexpr (decltype(width)::kItems == n) *last = total;
      MSHADOW_UNROLL
      for (int i = 0; i < decltype(width)::kItems; ++i) {
        const Real grad = Adjusted(total[i], row[i]);
        squares += grad * grad;
      }
    });
    rule.Observe(lanes.Sum(squares) / static_cast<Real>(columns.count), row_state);
    for (int s = 0; s < Rule::kStates && lanes.leader(); ++s)
      state.REval(run.row, s) = row_state[s];
  }
};

/// The work of kv::Update(). Returns the batch, as it sorted it.
template <typename Rule, typename Device, typename DType, typename Rows, typename Grad>
SortedBatch ApplyRule(Call<Device>& call, const Rule& rule, const Tensor<Device, 2, DType>& weights,
                      Tensor<Device, 2, float> state, const Rows& rows, const Grad& grad) {
  static_assert(kIsReal<DType>, "weights must be real numbers");
  if constexpr (Rule::kStates == 0) {
    state = {};
  } else {
    RequireShape(call, "state", state,
                 Shape2(weights.size(0), kv::StateDim<Rule>(weights.size(1))));
  }
  RequireRule(call, rule);
  const auto batch = PrepareBatch(call, weights, rows, IdPolicy::kSkipNoRow, grad);
  SumGradient(call, batch, grad,
              UpdateRows<Rule, DType>{rule, PlanOf(weights), PlanOf(state), batch.positions});
  return batch;
}

}  // namespace detail

namespace kv {

/// One step of `rule` on the rows of `weights` that a batch touches. Each row's gradients are
/// summed as AddTakeGrad() does, and the rule applied once; other rows and their state stay as they
/// are. half and bfloat16 weights round stochastically, drawing on the rule's seed and step, the
/// row's first position in the batch, and the column. It runs on the stream of `weights`, and does
/// not wait.
/// \param rule an Optimizer
/// \param weights real numbers, such as a table's `values()`
/// \param state a row for each row of `weights`, StateDim() columns wide; unused if that is 0
/// \param rows a 1-D tensor of ids, or a Grouping of one. -1 is skipped; any other id out of range
/// is skipped and is an error that the stream throws later.
/// \param grad an expression of any real type with a row for each id, or Bags::Grad()
/// \throws Error if shapes do not agree, or a floating-point id type cannot name every row.
template <typename Rule, typename Device, typename DType, typename Rows, typename Grad>
void Update(const Rule& rule, Tensor<Device, 2, DType> weights, Tensor<Device, 2, float> state,
            const Rows& rows, const Grad& grad) {
  detail::Call<Device> call("kv::Update", weights.stream_);
  detail::ApplyRule(call, rule, weights, state, rows, grad);
  call.Finish();
}

/// Update() for a rule that has no state.
template <typename Rule, typename Device, typename DType, typename Rows, typename Grad>
void Update(const Rule& rule, Tensor<Device, 2, DType> weights, const Rows& rows,
            const Grad& grad) {
  static_assert(Rule::kStates == 0, "this rule needs a state tensor");
  Update(rule, weights, Tensor<Device, 2, float>(), rows, grad);
}

}  // namespace kv
}  // namespace mshadow
