/// \file
/// The node of every element-wise expression.
#pragma once

#include "apply.h"
#include "operands.h"
#include "row_value.h"

namespace mshadow::detail {

/// `Function` takes a packet of each operand. It is a base, so that an empty one takes no room.
template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans>
class MapNode : public Node<MapNode<Function, DType, dim, dev_mask, kind, Plans...>, DType, dim,
                            dev_mask, kind>,
                private Function {
 public:
  explicit MapNode(const Function& function, const Plans&... plans)
      : Function(function), operands_{{plans}...} {}

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return LoadFrom<n>(y, x, std::index_sequence_for<Plans...>());
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return operands_.Bind(binder);
  }

  MSHADOW_XINLINE const Function& function() const { return *this; }
  MSHADOW_XINLINE const Operands<Plans...>& operands() const { return operands_; }
  MSHADOW_XINLINE Operands<Plans...>& operands() { return operands_; }

 private:
  template <int n, size_t... i>
  MSHADOW_XINLINE Packet<DType, n> LoadFrom(int64_t y, int64_t x,
                                            std::index_sequence<i...> /*operands*/) const {
    return function()(At<i>(operands_).template Load<n>(y, x)...);
  }

  Operands<Plans...> operands_;
};

template <typename Plan>
inline constexpr bool kIsMap = false;

template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans>
inline constexpr bool kIsMap<MapNode<Function, DType, dim, dev_mask, kind, Plans...>> = true;

template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans>
inline constexpr bool kMayTranspose<MapNode<Function, DType, dim, dev_mask, kind, Plans...>> =
    (kMayTranspose<Plans> || ...);

/// Whether a plan gives one number everywhere.
template <typename Plan>
inline constexpr bool kIsScalar = kDimOf<Plan> == 0;

template <typename Function, typename DType, int dim, int dev_mask, int kind, typename... Plans>
inline constexpr bool kIsRowValue<MapNode<Function, DType, dim, dev_mask, kind, Plans...>> =
    (kIsRowValue<Plans> || ...) && ((kIsRowValue<Plans> || kIsScalar<Plans>) && ...);

/// That of the first operand with a rank of its own, or else the least among row values.
template <typename... Es>
constexpr int CommonRank() {
  int own = 0, least = 0;
  ((own = own != 0 || kIsRowValue<Es> ? own : kDimOf<Es>), ...);
  ((least = kIsRowValue<Es> && (least == 0 || kDimOf<Es> < least) ? kDimOf<Es> : least), ...);
  return own != 0 ? own : least;
}

template <typename DType, int kind, int dim, typename Function, typename... Es>
auto MakeMapInRank(const Function& function, const Es&... operands) {
  constexpr int kKind = (kind | expr::type::kMapper) & expr::type::kChainer;
  static_assert(((kDimOf<Es> == dim || kDimOf<Es> == 0) && ...),
                "the operands of an element-wise expression have different numbers of axes");
  MapNode<Function, DType, dim, (kDevMaskOf<Es> & ...), kKind, PlanType<Es>...> node(
      function, PlanOf(operands)...);
  node.shape_ = CommonShape<Max(dim, 1)>({FitOf<Max(dim, 1)>(operands)...});
  return node;
}

template <typename DType, int kind, typename Function, typename... Es>
auto MakeMapBy(const Function& function, const Es&... operands) {
  constexpr int kDim = CommonRank<Es...>();
  return MakeMapInRank<DType, kind, kDim>(function, InRank<kDim>(operands)...);
}

template <typename Op, typename DType, int kind, typename... Es>
auto MakeMap(const Es&... operands) {
  return MakeMapBy<DType, kind>(Apply<Op, DType>(), operands...);
}

/// `tcast` by Round.
template <typename DType, typename A, typename From, int kind>
auto Rounded(const expr::Exp<A, From, kind>& a) {
  return MakeMap<Round<DType>, DType, kind>(a.self());
}

}  // namespace mshadow::detail
