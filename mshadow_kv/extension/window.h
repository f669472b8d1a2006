/// \file
/// A window that slides along one axis, as pooling and convolution use it.
#pragma once

#include "../expr/formula.h"

namespace mshadow::detail {

struct Interval {
  int64_t begin, end;
};

class Window {
 public:
  /// A window of `size` that starts `pad` before an axis of `length`, and stops wherever it fits.
  Window(const char* call, int64_t length, int64_t size, int64_t stride, int64_t pad = 0)
      : length_(length), size_(size), pad_(pad), stride_(stride) {
    Require(size >= 1 && stride >= 1 && pad >= 0, call, "a window of ", size, " with a stride of ",
            stride, " and a border of ", pad, " is not valid");
    Require(size <= length + 2 * pad, call, "a window of ", size, " does not fit an axis of ",
            length);
    set_stops((length + 2 * pad - size) / stride + 1);
  }

  MSHADOW_XINLINE int64_t length() const { return length_; }
  MSHADOW_XINLINE int64_t stride() const { return stride_.divisor(); }
  MSHADOW_XINLINE int64_t stops() const { return stops_; }
  void set_stops(int64_t stops) { stops_ = stops; }

  /// The indices that the window covers at a stop.
  MSHADOW_XINLINE Interval Covered(int64_t stop) const {
    const int64_t first = stop * stride() - pad_;
    return {Max<int64_t>(first, 0), Min(first + size_, length_)};
  }

  /// The stops at which it covers an index.
  MSHADOW_XINLINE Interval Covering(int64_t index) const {
    const int64_t at = index + pad_;
    return {stride_(Max<int64_t>(at - size_ + stride(), 0)).quotient,
            Min(stride_(at).quotient + 1, stops_)};
  }

 private:
  int64_t length_, size_, pad_, stops_ = 0;
  Divider stride_;
};

}  // namespace mshadow::detail
