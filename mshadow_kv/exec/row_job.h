/// \file
/// The sizes of a loop of map_rows.h.
#pragma once

#include "../core/bits.h"

namespace mshadow::detail {

struct RowJob {
  /// A matrix whose row `y` the loop reads for its own row `y`. Sizes are in bytes.
  struct Input {
    const char* data;
    int64_t width, pitch;
  };

  /// A backward pass reads three: the gradient, the input and the output.
  static constexpr int kMostInputs = 3;

  int64_t rows;
  int64_t cols;    ///< Those that are written; 0 if there is only one result a row.
  int64_t widest;  ///< The most that are written or folded.
  int folds = 0;   ///< Of each row.
  int input_count = 0;
  Input inputs[kMostInputs] = {};  ///< Some of them, to be fetched ahead.

  /// How often a row is read.
  MSHADOW_XINLINE int passes() const { return folds + (cols > 0 ? 1 : 0); }

  /// Those of one row.
  int64_t InputBytes() const {
    int64_t bytes = 0;
    for (int i = 0; i < input_count; ++i) bytes += inputs[i].width;
    return bytes;
  }

  template <typename T>
  void Reads(const T* data, int64_t width, int64_t stride) {
    constexpr int64_t kSize = sizeof(T);
    const Input input{reinterpret_cast<const char*>(data), width * kSize, stride * kSize};
    for (int i = 0; i < input_count; ++i) {
      if (inputs[i].data == input.data) return;
    }
    if (input_count < kMostInputs) inputs[input_count++] = input;
  }
};

}  // namespace mshadow::detail
