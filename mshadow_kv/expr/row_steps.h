/// \file
/// The *steps* of a plan for the loop of exec/map_rows.h. A step computes one value for a row
/// before the row's elements are, and holds it meanwhile.
#pragma once

#include "../exec/divider.h"
#include "map_node.h"
#include "scalar.h"

namespace mshadow::detail {

struct StepTag {};

template <typename Plan>
inline constexpr bool kIsStep = std::is_base_of_v<StepTag, Plan>;

template <typename DType, typename Src>
struct RowStep : StepTag {
  Src src;
  int id = 0;
  /// The `id` of the first step with the same value, as where a named expression is used twice.
  /// Only that one runs.
  int first = 0;
  DType value{};

  explicit RowStep(const Src& terms) : src(terms) {}

  MSHADOW_XINLINE DType Eval(int64_t /*y*/, int64_t /*x*/) const { return value; }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t /*y*/, int64_t /*x*/) const {
    return Splat<n>(value);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return first == id ? src.Bind(binder) : Access();
  }
};

/// The step for what is the same all along a row, so that it is not computed for each element.
template <typename Src>
struct RowConstant : RowStep<ElementOf<Src>, Src> {
  static constexpr bool kFolds = false;

  using RowStep<ElementOf<Src>, Src>::RowStep;

  template <typename Team>
  MSHADOW_XINLINE void Run(Team& /*team*/, int64_t y) {
    this->value = this->src.Eval(y, 0);
  }
};

/// The step that folds a row of `src`.
template <typename Folder, typename Src>
struct RowFold : RowStep<decltype(Folder::Result(Folder::Empty())), Src> {
  using Step = RowStep<decltype(Folder::Result(Folder::Empty())), Src>;

  static constexpr bool kFolds = true;

  int64_t cols;

  RowFold(const Src& terms, int64_t count) : Step(terms), cols(count) {}

  MSHADOW_ANY_CALLEE
  template <typename Team>
  MSHADOW_XINLINE void Run(Team& team, int64_t y) {
    this->value = Folder::Result(team.template Fold<Folder>(this->src, y, cols));
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    Access access = Step::Bind(binder);
    access.packs_rows = access.packs_rows && (Device::kDevCPU || binder.PacksAt(cols));
    return access;
  }
};

/// Calls `visit(step)` for the steps of a plan that are within no other.
MSHADOW_ANY_CALLEE
template <typename Plan, typename Visit>
MSHADOW_XINLINE void ForOuterSteps(Plan& plan, const Visit& visit) {
  if constexpr (kIsMap<Plan>) {
    ForOuterStepsOf(plan.operands(), visit);
  } else if constexpr (kIsStep<Plan>) {
    visit(plan);
  }
}

template <size_t... i, typename... Plans, typename Visit>
MSHADOW_XINLINE void ForOuterStepsOf(OperandList<std::index_sequence<i...>, Plans...>& plans,
                                     const Visit& visit) {
  (ForOuterSteps(At<i>(plans), visit), ...);
}

/// Makes `visit` reach every step, in the order in which they run.
template <typename Visit>
struct AtEveryDepth {
  Visit visit;

  MSHADOW_ANY_CALLEE
  template <typename Step>
  MSHADOW_XINLINE void operator()(Step& step) const {
    ForOuterSteps(step.src, *this);
    visit(step);
  }
};

template <typename Visit>
AtEveryDepth(Visit) -> AtEveryDepth<Visit>;

/// Whether two plans are known to give the same elements.
template <typename Plan>
bool SamePlans(const Plan& a, const Plan& b) {
  if constexpr (kIsMap<Plan>) {
    if constexpr (!std::is_empty_v<std::decay_t<decltype(a.function())>>) {
      if (!a.function().SameAs(b.function())) return false;
    }
    return a.operands().Apply([&](const auto&... of_a) {
      return b.operands().Apply(
          [&](const auto&... of_b) { return (SamePlans(of_a, of_b) && ...); });
    });
  } else if constexpr (kIsStep<Plan>) {
    if constexpr (Plan::kFolds) {
      if (a.cols != b.cols) return false;
    }
    return SamePlans(a.src, b.src);
  } else if constexpr (std::is_same_v<Plan, expr::ScalarExp<ElementOf<Plan>>>) {
    return memcmp(&a.scalar_, &b.scalar_, sizeof(a.scalar_)) == 0;  // NOLINT(bugprone-*): as bits.
  } else if constexpr (std::has_unique_object_representations_v<Plan>) {
    return memcmp(&a, &b, sizeof(Plan)) == 0;  // NOLINT(bugprone-*): it has no padding.
  } else {
    return false;
  }
}

/// Numbers the steps of a body that has `ForOuterSteps(visit)`, and finds those that repeat.
/// Returns how many folds will run.
template <typename Body>
int NumberSteps(Body& body) {
  int count = 0, folds = 0;
  body.ForOuterSteps(AtEveryDepth{[&](auto& step) {
    step.first = step.id = ++count;
    body.ForOuterSteps(AtEveryDepth{[&](const auto& other) {
      if constexpr (std::is_same_v<std::decay_t<decltype(step)>, std::decay_t<decltype(other)>>) {
        if (0 < other.id && other.id < step.first && SamePlans(step, other)) step.first = other.id;
      }
    }});
    folds += step.kFolds && step.first == step.id ? 1 : 0;
  }});
  return folds;
}

template <typename Repeat>
struct TakeFromFirst {
  Repeat& repeat;

  template <typename Step>
  MSHADOW_XINLINE void operator()([[maybe_unused]] const Step& step) const {
    if constexpr (std::is_same_v<Step, Repeat>) {
      if (step.id == repeat.first) repeat.value = step.value;
    }
  }
};

/// Gives an outer step of `body` its value for row `y`.
template <typename Body, typename Team>
struct RunStep {
  Body& body;
  Team& team;
  int64_t y;

  template <typename Step>
  MSHADOW_XINLINE void operator()(Step& step) const {
    if (step.first != step.id) return body.ForOuterSteps(AtEveryDepth<TakeFromFirst<Step>>{{step}});
    ForOuterSteps(step.src, *this);
    step.Run(team, y);
  }
};

}  // namespace mshadow::detail
