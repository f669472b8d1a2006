/// \file
/// Several results from one loop.
#pragma once

#include "rvalue.h"

namespace mshadow {
namespace detail {

template <typename... Es>
struct Tuple {
  Operands<Es...> items;
};

template <typename Device, typename... Dsts>
class Tie {
 public:
  explicit Tie(const Dsts&... dsts) : dsts_{{dsts}...} {}
  Tie(const Tie&) = default;
  void operator=(const Tie&) = delete;

  template <typename... Es>
  void operator=(const Tuple<Es...>& srcs) const {  // NOLINT(misc-unconventional-assign-operator)
    Save<sv::saveto>(srcs);
  }
  template <typename... Es>
  void operator+=(const Tuple<Es...>& srcs) const {
    Save<sv::plusto>(srcs);
  }
  template <typename... Es>
  void operator-=(const Tuple<Es...>& srcs) const {
    Save<sv::minusto>(srcs);
  }

 private:
  static constexpr int MostAxes() {
    int most = 0;
    ((most = Max(most, kDimOf<Dsts>)), ...);
    return most;
  }

  static constexpr int kDim = MostAxes();
  static_assert(((kDimOf<Dsts> >= kDim - 1) && ...),
                "tied tensors have the same axes, or all but the last");
  static_assert((((kDevMaskOf<Dsts> & Device::kDevMask) != 0) && ...),
                "tied tensors are on different devices");

  template <typename Saver, typename... Es>
  void Save(const Tuple<Es...>& srcs) const {
    static_assert(sizeof...(Es) == sizeof...(Dsts), "tie and tuple differ in length");
    if constexpr (sizeof...(Es) == sizeof...(Dsts)) {
      dsts_.Apply([&](const Dsts&... dsts) {
        srcs.items.Apply([&](const Es&... es) {
          if constexpr ((Accepts<Dsts, Es>() && ...)) Run(AssignmentOf<Saver>(dsts, es)...);
        });
      });
    }
  }

  template <typename Dst, typename E>
  static constexpr bool Accepts() {
    if constexpr (kIsNumber<E>) {
      return true;
    } else {
      return Assignable<Device, kDimOf<Dst>, ElementOf<PlanType<Dst>>, InRankType<kDimOf<Dst>, E>,
                        ElementOf<PlanType<E>>>();
    }
  }

  template <typename Saver, typename Dst, typename E>
  auto AssignmentOf(const Dst& dst, const E& e) const {
    if constexpr (kIsNumber<E>) {
      return AssignmentOf<Saver>(dst, AsElement<ElementOf<PlanType<Dst>>>(e));
    } else {
      constexpr int kOwn = kDimOf<Dst>;
      const Shape<kDim> shape = LoopShape();
      const Shape<kOwn> own = ShapeOf(dst);
      Require(own == shape.template Slice<0, kOwn>(), "kv::tie", "shapes ", shape, " and ", own,
              " differ");
      const auto& src = InRank<kOwn>(e);
      RequireAssignable(own, src);
      using Src = PlanType<InRankType<kOwn, E>>;
      constexpr Indexing kIndexing = kOwn == kDim ? Indexing::kAlongRows : Indexing::kOneARow;
      return Assignment<Saver, PlanType<Dst>, Src, kIndexing>{PlanOf(dst), PlanOf(src),
                                                              own[kOwn - 1]};
    }
  }

  /// That of the first destination with the most axes.
  Shape<kDim> LoopShape() const {
    Shape<kDim> shape{};
    bool found = false;
    const auto take = [&](const auto& dst) {
      if constexpr (kDimOf<std::decay_t<decltype(dst)>> == kDim) {
        if (!std::exchange(found, true)) shape = ShapeOf(dst);
      }
    };
    dsts_.Apply([&](const Dsts&... dsts) { (take(dsts), ...); });
    return shape;
  }

  template <typename... Parts>
  void Run(const Parts&... parts) const {
    const Shape<2> flat = LoopShape().FlatTo2D();
    if (flat[0] == 0 || (flat[1] == 0 && !(Parts::kOneARow || ...))) return;
    Call<Device> call("kv::tie", StreamOf(At<0>(dsts_)));
    const Footprint written[] = {FootprintIfTensor(parts.dst)...};
    for (size_t i = 0; i < sizeof...(Parts); ++i) {
      for (size_t j = 0; j < i; ++j)
        call.Require(!written[i].SharesBytes(written[j]), "tensors ", j, " and ", i, " overlap");
    }
    AssignSafely(call, flat[0], flat[1], parts...);
    call.Finish();
  }

  template <typename Plan>
  static Footprint FootprintIfTensor([[maybe_unused]] const Plan& plan) {
    if constexpr (kIsMatrix<Plan>) {
      return plan.footprint();
    } else {
      return {};
    }
  }

  Operands<Dsts...> dsts_;
};

/// What a tie or a tuple keeps of an argument: a copy, a view of a container, or the plan of a
/// client's expression, whose `E` may be only its base.
template <typename E, typename DType, int kind>
auto Kept(const expr::Exp<E, DType, kind>& e) {
  if constexpr (kind == expr::type::kRValue || kIsNode<E>) {
    return e.self();
  } else {
    return expr::F<op::identity>(e);
  }
}

template <typename Number, std::enable_if_t<kIsNumber<Number>, int> = 0>
Number Kept(Number number) {
  return number;
}

template <typename T>
using KeptType = decltype(Kept(std::declval<const T&>()));

}  // namespace detail

namespace kv {

/// The right sides of a tie(): expressions, tensors or numbers.
template <typename... Sources>
detail::Tuple<detail::KeptType<Sources>...> tuple(const Sources&... sources) {
  return {{{detail::Kept(sources)}...}};
}

/// Destinations that a tuple() is assigned to in one loop, by `=`, `+=` or `-=`, on the stream of
/// the first and without waiting. Every right side reads the old values, and a tensor among them is
/// copied. They may differ in element type. They have one shape, or that shape less its last axis,
/// for one result a row.
/// \throws Error at the assignment if shapes differ or two of the tensors overlap.
template <typename R, typename Device, int dim, typename DType, typename... Others>
auto tie(const TRValue<R, Device, dim, DType>& first, const Others&... others) {
  static_assert(
      (std::is_base_of_v<
           expr::RValueExp<detail::KeptType<Others>, detail::ElementOf<detail::PlanType<Others>>>,
           Others> &&
       ...),
      "only what can be assigned to can be tied");
  return detail::Tie<Device, R, detail::KeptType<Others>...>(first.self(), others...);
}

}  // namespace kv
}  // namespace mshadow
