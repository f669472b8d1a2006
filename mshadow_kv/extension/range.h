/// \file
/// Evenly spaced numbers.
#pragma once

#include <cmath>

#include "../core/number.h"
#include "../exec/divider.h"
#include "../expr/elementwise.h"

namespace mshadow {
namespace detail {

template <typename DType>
class RangeNode : public Node<RangeNode<DType>, DType, 1, kAnyDevice> {
 public:
  RangeNode(DType start, DType step, int repeat, index_t size)
      : start_(start), step_(step), repeat_(repeat) {
    this->shape_[0] = size;
  }

  MSHADOW_XINLINE DType Eval(int64_t /*y*/, int64_t x) const {
    // Integers wrap, so a product that overflows on the way to a value in range does no harm.
    using Wide = std::conditional_t<kIsReal<DType>, Accumulator<DType>, uint64_t>;
    const auto steps = static_cast<Wide>(repeat_(x).quotient);
    return Round<DType>::Map(static_cast<Wide>(start_) + steps * static_cast<Wide>(step_));
  }

  template <typename Device>
  Access Bind(Binder<Device>& /*binder*/) const {
    return {};
  }

 private:
  DType start_, step_;
  Divider repeat_;
};

}  // namespace detail

namespace expr {

/// The length of range(): `repeat * ceil((stop - start) / step)`, or 0 if that is negative. It is
/// exact for integers, and computed in double for reals.
/// \throws Error if `step` is 0, `repeat` is below 1, or the length does not fit `index_t`.
template <typename DType>
index_t RangeOutSize(DType start, DType stop, DType step, int repeat) {
  detail::Require(step != DType(0) && repeat >= 1, "range", "step ", step,
                  " must not be 0, and repeat ", repeat, " must be at least 1");
  uint64_t steps = 0;
  if constexpr (detail::kIsReal<DType>) {
    const double real = std::ceil((double{stop} - double{start}) / double{step});
    detail::Require(real < 0x1p63, "range", "from ", start, " to ", stop, " has no finite length");
    steps = real > 0 ? static_cast<uint64_t>(real) : 0;
  } else if (const bool up = step > DType(0); up ? start < stop : stop < start) {
    const uint64_t distance = static_cast<uint64_t>(stop) - static_cast<uint64_t>(start);
    const auto stride = static_cast<uint64_t>(step);
    steps = (up ? (distance - 1) / stride : (-distance - 1) / -stride) + 1;
  }
  index_t size = 0;
  detail::Require(!__builtin_mul_overflow(steps, repeat, &size), "range", steps, " x ", repeat,
                  " items are more than index_t can count");
  return size;
}

/// `start`, `start + step`, ... up to but not including `stop`, each `repeat` times: one axis, on
/// any device. Throws as RangeOutSize() does.
template <typename DType>
auto range(DType start, DType stop, DType step = DType(1), int repeat = 1) {
  return detail::RangeNode<DType>(start, step, repeat, RangeOutSize(start, stop, step, repeat));
}

}  // namespace expr
}  // namespace mshadow
