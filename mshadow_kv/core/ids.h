/// \file
/// How an id of any element type names a row.
#pragma once

#include <cmath>

#include "fault.h"
#include "number.h"

namespace mshadow::detail {

inline constexpr int64_t kNoRow = -1;

/// What becomes of an id outside [0, rows).
enum class IdPolicy {
  kStrict,     ///< It is a fault.
  kSkipNoRow,  ///< -1 names no row, and any other is a fault.
  kClip,       ///< It names the nearest row.
  kWrap,       ///< It names its non-negative remainder.
};

/// Truncates toward zero. What int64 cannot hold saturates, so it never passes for a small id.
template <typename Id>
MSHADOW_XINLINE int64_t ToInt64(Id id) {
  if constexpr (kIsReal<Id>) {
    const Accumulator<Id> real = id;
    if (real >= 0x1p63F) return kHighest<int64_t>;
    return real > -0x1p63F ? static_cast<int64_t>(real) : kLowest<int64_t>;
  } else if constexpr (std::is_unsigned_v<Id> && sizeof(Id) == 8) {
    return static_cast<int64_t>(Min<uint64_t>(id, kHighest<int64_t>));
  } else {
    return id;
  }
}

/// Turns ids into row numbers under a policy.
struct RowResolver {
  int64_t rows;
  IdPolicy policy;
  FaultSink faults;

  /// Whether an id's value is already its row, or kNoRow.
  MSHADOW_XINLINE bool Plain(int64_t id) const {
    const int64_t lowest = policy == IdPolicy::kSkipNoRow ? kNoRow : 0;
    return static_cast<uint64_t>(id) - lowest < static_cast<uint64_t>(rows - lowest);
  }

  /// The row that `id` names, or kNoRow.
  template <typename Id>
  MSHADOW_XINLINE int64_t operator()(Id id) const {
    return Plain(ToInt64(id)) ? ToInt64(id) : OutOfLine(*this, id);
  }

  /// Keeps unrolled loops short.
  template <typename Id>
  MSHADOW_XOUTLINE static int64_t OutOfLine(RowResolver self, Id id) {
    return self.Resolve(id);
  }

  template <typename Id>
  MSHADOW_XINLINE int64_t Resolve(Id id) const {
    const int64_t row = ToInt64(id);
    if (Plain(row)) return row;
    if (policy == IdPolicy::kClip && !IsNan(id)) return row < 0 ? 0 : rows - 1;
    if (policy == IdPolicy::kWrap) {
      const int64_t remainder = Remainder(id);
      if (remainder > -rows) return remainder < 0 ? remainder + rows : remainder;
    }
    faults.Report(Fault::kIdOutOfRange, row, rows);
    return kNoRow;
  }

  /// In (-rows, rows), or the lowest int64 for an id that is not finite.
  template <typename Id>
  MSHADOW_XINLINE int64_t Remainder(Id id) const {
    if constexpr (kIsReal<Id>) {
      return ToInt64(fmod(static_cast<double>(id), static_cast<double>(rows)));
    } else if constexpr (std::is_unsigned_v<Id>) {
      return static_cast<int64_t>(id % static_cast<uint64_t>(rows));
    } else {
      return id % rows;
    }
  }
};

/// Refuses a real id type that would round some row's number to another's.
template <typename Id>
void RequireIdsCanName(const char* call, [[maybe_unused]] int64_t rows) {
  static_assert(kIsNumber<Id>, "ids must be numbers");
  if constexpr (kIsReal<Id>) {
    const int64_t exact = int64_t{1} << kDigits<Id>;
    Require(rows - 1 <= exact, call, "floating-point ids of this type are exact only up to ", exact,
            " and cannot name ", rows, " rows; use integer ids");
  }
}

}  // namespace mshadow::detail
