/// \file
/// An operator between an expression and a plain number, which keeps its value.
#pragma once

#include "map_node.h"
#include "scalar.h"

namespace mshadow::detail {

/// The base of the library's operators that can also compute in a wider type than the elements'.
struct Widens {};

template <typename Op>
inline constexpr bool kIsArithmetic = kIsRingOp<Op> || std::is_same_v<Op, op::div>;

/// Whether `value` as a `DType` is still that number: exactly so for integers, and for reals up to
/// the type's rounding.
template <typename DType>
bool Represents(long double value) {
  if constexpr (kIsReal<DType>) {
    const auto held =
        static_cast<long double>(Cast<Accumulator<DType>>::Map(Cast<DType>::Map(value)));
    const long double error = held - value, ulp = value / (uint64_t{1} << (kDigits<DType> - 1));
    return held == value || IsNan(static_cast<double>(value)) || error * error <= ulp * ulp;
  } else {
    return kLowest<DType> <= value && value <= kHighest<DType> &&
           static_cast<DType>(value) == value;
  }
}

/// Whether that holds, or makes no difference to `Op`, for every `Number`.
template <typename Op, typename DType, typename Number>
constexpr bool AlwaysRepresents() {
  if constexpr (!kIsNumber<DType> || !kIsNumber<Number> || std::is_same_v<DType, Number>) {
    return true;
  } else if constexpr (kIsReal<DType>) {
    return !kIsNarrowFloat<DType> &&
           (!kIsReal<Number> || sizeof(Number) <= sizeof(DType) || sizeof(DType) >= sizeof(double));
  } else if constexpr (std::is_integral_v<Number>) {
    // Sums and products wrap around alike, whether the number did so first or not.
    return kIsRingOp<Op> || (static_cast<__int128_t>(kLowest<DType>) <= kLowest<Number> &&
                             static_cast<__int128_t>(kHighest<DType>) >= kHighest<Number>);
  } else {
    return false;
  }
}

/// Whether `number` as an element gives the results that WithNumber would.
template <typename DType, typename Number>
bool StandsFor(Number number) {
  const auto value = Cast<long double>::Map(number);
  return kIsNarrowFloat<DType> ? Cast<long double>::Map(Cast<DType>::Map(number)) == value
                               : Represents<DType>(value);
}

/// Computes in the accumulator's type, or in double if only that represents the number.
template <typename Op, typename DType, bool number_first, bool may_need_double>
struct WithNumber {
  using Narrow = Accumulator<DType>;

  double wide;
  Narrow narrow;
  bool needs_double;

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> operator()(const Packet<DType, n>& items) const {
    using Back = std::conditional_t<kIsArithmetic<Op>, Cast<DType>, Round<DType>>;
    if constexpr (may_need_double) {
      using FromDouble = std::conditional_t<std::is_integral_v<DType>, Saturate<DType>, Back>;
      if (needs_double) return Apply<FromDouble, DType>()(InTypeOf(wide, items));
    }
    return Apply<Back, DType>()(InTypeOf(narrow, items));
  }

  bool SameAs(const WithNumber& other) const {
    return BitCast<uint64_t>(wide) == BitCast<uint64_t>(other.wide) && narrow == other.narrow;
  }

 private:
  template <typename T, int n>
  MSHADOW_XINLINE static Packet<T, n> InTypeOf(T number, const Packet<DType, n>& items) {
    if constexpr (number_first) {
      return Apply<Op, T>()(Splat<n>(number), CastPacket<T>(items));
    } else {
      return Apply<Op, T>()(CastPacket<T>(items), Splat<n>(number));
    }
  }
};

/// \throws Error if, as a `DType`, nothing of its value would be left or an integer would lose a
/// part.
template <typename DType, typename Number>
void RequireElement([[maybe_unused]] Number number) {
  if constexpr (!AlwaysRepresents<void, DType, Number>()) {
    const auto value = Cast<long double>::Map(number);
    bool kept = Represents<DType>(value);
    if constexpr (kIsReal<DType>) {
      const DType held = Cast<DType>::Map(number);
      kept = kept || (held != 0 && !IsInf(held));
    } else if constexpr (!std::is_same_v<DType, bool>) {
      // As a pattern of bits, -1 may stand for the greatest unsigned number.
      kept = kept || Represents<std::make_signed_t<DType>>(value) ||
             Represents<std::make_unsigned_t<DType>>(value);
    }
    Require(kept, "element-wise expression", "the element type cannot hold ", value,
            ": convert the expression with tcast, or the number with a cast");
  }
}

/// `number`, where only an element will do.
template <typename DType, typename Number>
expr::ScalarExp<DType> AsElement(Number number) {
  RequireElement<DType>(number);
  return Cast<DType>::Map(number);
}

/// \throws Error if `Op` has no result of an integer type for this number.
template <typename Op, typename DType, bool number_first, typename Number>
void RequireResult([[maybe_unused]] Number number) {
  if constexpr (std::is_integral_v<DType> && kIsArithmetic<Op> && kIsNumber<Number>) {
    const auto value = Cast<double>::Map(number);
    const bool divides = std::is_same_v<Op, op::div> && !number_first;
    Require(!IsNan(value) && (divides ? value != 0 : !IsInf(value)), "element-wise expression",
            "integers have no result for ", divides ? "a division by " : "arithmetic with ", value);
  }
}

/// `Op::Map(e, number)`, or the other way round, for each element.
template <typename Op, bool number_first, typename E, typename DType, int kind, typename Number>
auto MapWithNumber(const expr::Exp<E, DType, kind>& e, Number number) {
  constexpr bool kWidens = kIsArithmetic<Op> || std::is_base_of_v<Widens, Op>;
  RequireResult<Op, DType, number_first>(number);
  if constexpr (kWidens && !AlwaysRepresents<Op, DType, Number>()) {
    using Narrow = Accumulator<DType>;
    const auto value = Cast<long double>::Map(number);
    const bool fits = Represents<Narrow>(value);
    const WithNumber<Op, DType, number_first, !AlwaysRepresents<Op, Narrow, Number>()> function{
        static_cast<double>(value), fits ? Cast<Narrow>::Map(number) : Narrow(0), !fits};
    return MakeMapBy<DType, kind>(function, e.self());
  } else {
    if constexpr (!kWidens) RequireElement<DType>(number);
    const auto scalar = expr::scalar(Cast<DType>::Map(number));
    if constexpr (number_first) {
      return MakeMap<Op, DType, kind>(scalar, e.self());
    } else {
      return MakeMap<Op, DType, kind>(e.self(), scalar);
    }
  }
}

}  // namespace mshadow::detail
