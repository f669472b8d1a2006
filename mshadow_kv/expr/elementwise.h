/// \file
/// Element-wise expressions: arithmetic, `F<Op>` and `tcast`.
///
/// Operands have one element type, shape and device; nothing is broadcast except scalars, and a
/// plain number converts to the element type. Shapes that differ throw Error when the expression is
/// made.
#pragma once

#include "../core/number.h"
#include "operands.h"
#include "scalar.h"

namespace mshadow {
namespace detail {

template <typename Op, typename DType, int n>
struct ApplyToPackets {
  template <typename... Plans>
  MSHADOW_XINLINE Packet<DType, n> operator()(int64_t y, int64_t x, const Plans&... plans) const {
    return ToEach(plans.template Load<n>(y, x)...);
  }

  template <typename... Packets>
  MSHADOW_XINLINE static Packet<DType, n> ToEach(const Packets&... packets) {
    Packet<DType, n> result;
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) result[i] = Op::Map(packets[i]...);
    return result;
  }
};

template <typename Op, typename DType, int dim, int dev_mask, int kind, typename... Plans>
class MapNode
    : public Node<MapNode<Op, DType, dim, dev_mask, kind, Plans...>, DType, dim, dev_mask, kind> {
 public:
  explicit MapNode(const Plans&... plans) : operands_(plans...) {}

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return operands_.Pass(ApplyToPackets<Op, DType, n>(), y, x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    return operands_.Bind(binder);
  }

 private:
  Operands<Plans...> operands_;
};

template <typename Op, typename DType, int dim, int dev_mask, int kind, typename... Plans>
inline constexpr bool kMayTranspose<MapNode<Op, DType, dim, dev_mask, kind, Plans...>> =
    (kMayTranspose<Plans> || ...);

/// Scalars have no rank of their own.
template <typename... Ranks>
constexpr int RankOfFirst(Ranks... ranks) {
  int first = 0;
  ((first = first != 0 ? first : ranks), ...);
  return first;
}

template <typename Op, typename DType, int kind, typename... Es>
auto MakeMap(const Es&... operands) {
  constexpr int kKind = (kind | expr::type::kMapper) & expr::type::kChainer;
  constexpr int kDim = RankOfFirst(kDimOf<Es>...);
  static_assert(((kDimOf<Es> == kDim || kDimOf<Es> == 0) && ...),
                "the operands of an element-wise expression have different numbers of axes");
  MapNode<Op, DType, kDim, (kDevMaskOf<Es> & ...), kKind, PlanType<Es>...> node(
      PlanOf(operands)...);
  bool shaped = false;
  const auto match = [&](const auto& operand) {
    if constexpr (kDimOf<std::decay_t<decltype(operand)>> == Max(kDim, 1)) {
      const auto shape = ShapeOf(operand);
      Require(!shaped || shape == node.shape_, "element-wise expression", "shapes ", node.shape_,
              " and ", shape, " differ");
      node.shape_ = shape;
      shaped = true;
    }
  };
  (match(operands), ...);
  return node;
}

template <typename DType>
struct Cast {
  template <typename From>
  MSHADOW_XINLINE static DType Map(From value) {
    if constexpr (kIsNarrowFloat<From> && !std::is_same_v<From, DType>) {
      return static_cast<DType>(static_cast<float>(value));
    } else {
      return static_cast<DType>(value);
    }
  }
};

/// Cast for the library's own results, which must not drift toward zero as mshadow's bfloat16 does.
template <typename DType>
struct Round {
  template <typename From>
  MSHADOW_XINLINE static DType Map(From value) {
    if constexpr (std::is_same_v<DType, bfloat::bf16_t> && !std::is_same_v<From, DType>) {
      return DType::Binary(FloatToNearestBfloat(static_cast<float>(value)));
    } else {
      return Cast<DType>::Map(value);
    }
  }
};

/// Each item, by Round.
template <typename DType, typename From, int n>
MSHADOW_XINLINE Packet<DType, n> CastPacket(const Packet<From, n>& packet) {
  Packet<DType, n> result;
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) result[i] = Round<DType>::Map(packet[i]);
  return result;
}

/// `tcast` by Round.
template <typename DType, typename A, typename From, int kind>
auto Rounded(const expr::Exp<A, From, kind>& a) {
  return MakeMap<Round<DType>, DType, kind>(a.self());
}

/// Admits a plain number beside an expression. Complex expressions have operators of their own.
template <typename Number, int kind>
using IfNumber = std::enable_if_t<kIsNumber<Number> && kind != expr::type::kComplex, int>;

template <typename DType, typename... Others>
constexpr bool CheckSameType() {
  constexpr bool kSame = (std::is_same_v<DType, Others> && ...);
  static_assert(kSame, "the element types differ: convert with tcast");
  return kSame;
}

/// Takes the place of an operator that was refused, so that it adds no errors of its own.
struct Refused {
  template <typename DType, typename... Others>
  MSHADOW_XINLINE static DType Map(DType first, Others... /*others*/) {
    return first;
  }
};

template <typename Op, typename... DTypes>
using OnSameTypes = std::conditional_t<CheckSameType<DTypes...>(), Op, Refused>;

}  // namespace detail

namespace expr {

/// `Op::Map(a)` for each element.
template <typename Op, typename A, typename DType, int ka>
auto F(const Exp<A, DType, ka>& a) {
  return detail::MakeMap<Op, DType, ka>(a.self());
}

/// `Op::Map(a, b)` for each element.
template <typename Op, typename A, typename B, typename DType, typename BType, int ka, int kb>
auto F(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {
  return detail::MakeMap<detail::OnSameTypes<Op, DType, BType>, DType, ka | kb>(a.self(), b.self());
}

/// `Op::Map(a, number)` for each element.
template <typename Op, typename A, typename DType, int ka, typename Number,
          detail::IfNumber<Number, ka> = 0>
auto F(const Exp<A, DType, ka>& a, Number number) {
  return F<Op>(a, scalar(detail::Cast<DType>::Map(number)));
}

/// `Op::Map(number, b)` for each element.
template <typename Op, typename B, typename DType, int kb, typename Number,
          detail::IfNumber<Number, kb> = 0>
auto F(Number number, const Exp<B, DType, kb>& b) {
  return F<Op>(scalar(detail::Cast<DType>::Map(number)), b);
}

/// `Op::Map(a, b, c)` for each element.
template <typename Op, typename A, typename B, typename C, typename DType, typename BType,
          typename CType, int ka, int kb, int kc>
auto F(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b, const Exp<C, CType, kc>& c) {
  return detail::MakeMap<detail::OnSameTypes<Op, DType, BType, CType>, DType, ka | kb | kc>(
      a.self(), b.self(), c.self());
}

/// Each element converted to `DType`, as `static_cast` does.
template <typename DType, typename A, typename From, int ka>
auto tcast(const Exp<A, From, ka>& a) {
  return detail::MakeMap<detail::Cast<DType>, DType, ka>(a.self());
}

/// \cond
#define MSHADOW_ELEMENTWISE_OPERATOR(symbol, Op)                                                   \
  template <typename A, typename B, typename DType, typename BType, int ka, int kb>                \
  auto operator symbol(const Exp<A, DType, ka>& a, const Exp<B, BType, kb>& b) {                   \
    return F<Op>(a, b);                                                                            \
  }                                                                                                \
  template <typename A, typename DType, int ka, typename Number, detail::IfNumber<Number, ka> = 0> \
  auto operator symbol(const Exp<A, DType, ka>& a, Number number) {                                \
    return F<Op>(a, number);                                                                       \
  }                                                                                                \
  template <typename B, typename DType, int kb, typename Number, detail::IfNumber<Number, kb> = 0> \
  auto operator symbol(Number number, const Exp<B, DType, kb>& b) {                                \
    return F<Op>(number, b);                                                                       \
  }
MSHADOW_ELEMENTWISE_OPERATOR(+, op::plus)
MSHADOW_ELEMENTWISE_OPERATOR(-, op::minus)
MSHADOW_ELEMENTWISE_OPERATOR(*, op::mul)
MSHADOW_ELEMENTWISE_OPERATOR(/, op::div)
#undef MSHADOW_ELEMENTWISE_OPERATOR
/// \endcond

}  // namespace expr
}  // namespace mshadow
