/// \file
/// *Lowering* turns a plan into one for the loop of exec/map_rows.h, in which the reductions along
/// that loop's rows are steps. Whatever else reduces stays as it is, and is computed first when it
/// is bound.
#pragma once

#include "../exec/row_job.h"
#include "row_steps.h"

namespace mshadow::detail {

/// Row `y` is element number `y` of `plan`, whose rows have `cols` elements.
template <typename Plan>
struct ElementOfRow {
  Plan plan;
  Divider cols;

  MSHADOW_XINLINE auto Eval(int64_t y, int64_t /*x*/) const {
    const auto [row, x] = cols(y);
    return plan.Eval(row, x);
  }

  template <typename Saver, typename DType>
  MSHADOW_XINLINE void Store(int64_t y, DType value) const {
    const auto [row, x] = cols(y);
    plan.template Store<Saver>(row, x, Splat<1>(value));
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return plan.Bind(binder).Gathered();
  }
};

/// Whether a lowered plan is the same all along a row.
template <typename Plan>
inline constexpr bool kIsRowConstant = kIsStep<Plan> || kIsScalar<Plan>;

template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans>
inline constexpr bool kIsRowConstant<MapNode<Function, DType, dim, dev_mask, kind, Plans...>> =
    (kIsRowConstant<Plans> && ...);

/// A lowered plan, for a loop over a row's elements.
template <typename Plan>
auto Hoisted(const Plan& plan) {
  if constexpr (kIsMap<Plan> && kIsRowConstant<Plan>) {
    return RowConstant<Plan>(plan);
  } else {
    return plan;
  }
}

/// How the loop reads a plan: at its own (y, x), or element number `y` for the whole of row `y`.
enum class Indexing { kAlongRows, kOneARow };

/// The reductions of a plan that can be steps: those that surely can, and those that can if their
/// axes turn out to be the right ones.
inline constexpr int kSureSteps = 1, kPossibleSteps = 2, kAllSteps = kSureSteps | kPossibleSteps;

/// A node that specialises this defines `Lower(lowering)`, for the one indexing that has steps.
template <typename Plan, Indexing indexing>
inline constexpr int kStepsOf = 0;

template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans,
          Indexing indexing>
inline constexpr int kStepsOf<MapNode<Function, DType, dim, dev_mask, kind, Plans...>, indexing> =
    (kStepsOf<Plans, indexing> | ...);

template <typename Src, int dim, int dev_mask>
inline constexpr int kStepsOf<OneARowNode<Src, dim, dev_mask>, Indexing::kOneARow> =
    kStepsOf<Src, Indexing::kAlongRows>;

/// Those of a node that may turn out to repeat an element of `Src` along each row.
template <typename Src>
inline constexpr int kStepsIfRepeated = kStepsOf<Src, Indexing::kOneARow> != 0 ? kPossibleSteps : 0;

/// Lowers the plans of one loop, with `steps` of their reductions as steps.
template <int steps>
class Lowering {
 public:
  Lowering(int64_t rows, int64_t cols) : job_{rows, cols, cols} {}

  template <typename Plan>
  auto AlongRows(const Plan& plan) {
    if constexpr (kIsMatrix<Plan>) job_.Reads(plan.data, plan.cols, plan.stride);
    if constexpr (kIsMap<Plan>) {
      return LowerMap(plan, [&](const auto& operand) { return AlongRows(operand); });
    } else if constexpr ((kStepsOf<Plan, Indexing::kAlongRows> & steps) != 0) {
      return plan.Lower(*this);
    } else {
      return plan;
    }
  }

  /// The plan's own rows have `cols` elements.
  template <typename Plan>
  auto OneARow(const Plan& plan, int64_t cols) {
    if constexpr (kIsScalar<Plan>) {
      return plan;
    } else if constexpr ((kStepsOf<Plan, Indexing::kOneARow> & steps) == 0) {
      return RowConstant<ElementOfRow<Plan>>({plan, Divider(cols)});
    } else if constexpr (kIsMap<Plan>) {
      return LowerMap(plan, [&](const auto& operand) { return OneARow(operand, cols); });
    } else {
      return plan.Lower(*this);
    }
  }

  template <typename Folder, typename Src>
  auto Fold(const Src& src, int64_t cols) {
    job_.widest = Max(job_.widest, cols);
    auto terms = Hoisted(AlongRows(src));
    return RowFold<Folder, decltype(terms)>(terms, cols);
  }

  /// `function` of lowered plans.
  template <typename DType, typename Function, typename... Plans>
  static auto Map(const Function& function, const Plans&... plans) {
    if constexpr ((kIsRowConstant<Plans> && ...)) {
      return Mapped<DType, Function, Plans...>(function, plans...);
    } else {
      return Mapped<DType, Function, decltype(Hoisted(plans))...>(function, Hoisted(plans)...);
    }
  }

  /// Where a node says whether its possible steps do run along the loop's rows.
  void Expect(bool along_rows) { fits_ = fits_ && along_rows; }

  bool fits() const { return fits_; }
  const RowJob& job() const { return job_; }

 private:
  template <typename DType, typename Function, typename... Plans>
  using Mapped = MapNode<Function, DType, 1, kAnyDevice, expr::type::kMapper, Plans...>;

  template <typename Plan, typename Lower>
  auto LowerMap(const Plan& plan, const Lower& lower) {
    return plan.operands().Apply([&](const auto&... operands) {
      return Map<ElementOf<Plan>>(plan.function(), lower(operands)...);
    });
  }

  RowJob job_;
  bool fits_ = true;
};

}  // namespace mshadow::detail
