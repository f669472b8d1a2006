/// \file
/// How a loop that cannot throw reports bad data to the host.
#pragma once

#include "error.h"

namespace mshadow::detail {

enum class Fault : uint32_t {
  kIdOutOfRange,     ///< The id, and the number of rows.
  kBadOffset,        ///< The offset's position, and the number of items.
  kTableFull,        ///< The number of keys refused, and the capacity.
  kTooManyKeys,      ///< The number of keys held, and the number expected.
  kShortOutput,      ///< The number of results, and the room for them.
  kBadCount,         ///< The count of some entries, and their length.
  kWaitingListFull,  ///< Nothing, and the list's capacity.
  kBadBag,           ///< The bag's number within its feature, and the batch's number of keys.
  kBadStart,         ///< The first offset, and nothing.
  kBadEnd,           ///< Where a feature's bags end, and the batch's number of keys.
  kBadSize,          ///< The keys in a feature's bags, and the size that was given.
  kTooFewRows,       ///< The number of distinct keys, and of the rows for them.
  kUnfitRow,         ///< The number of a row that cannot be quantized, and nothing.
  kUnfitKey,         ///< The key of such a row, and whether that is unsigned.
  kOutgrown,         ///< The rows that a table uses, and those that a captured call allowed for.
};

/// The first fault since the last check. It lives in host memory that the device can write, so
/// looking at it costs no wait.
class FaultRecord {
 public:
  MSHADOW_XINLINE void Report(const char* call, Fault fault, int64_t value, int64_t limit) {
#ifdef __CUDA_ARCH__
    volatile uint32_t& state = state_;
    if (state != kClear || atomicCAS(&state_, kClear, kWriting) != kClear) return;
    details_ = {call, fault, value, limit};
    __threadfence_system();
    state = kReady;
#else
    uint32_t expected = kClear;
    if (!__atomic_compare_exchange_n(&state_, &expected, kWriting, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED)) {
      return;
    }
    details_ = {call, fault, value, limit};
    __atomic_store_n(&state_, kReady, __ATOMIC_RELEASE);
#endif
  }

  /// Throws the fault, if there is one, and forgets it.
  void Check() {
    if (__atomic_load_n(&state_, __ATOMIC_ACQUIRE) != kReady) return;
    const auto [call, fault, value, limit] = details_;
    __atomic_store_n(&state_, kClear, __ATOMIC_RELEASE);
    switch (fault) {
      case Fault::kIdOutOfRange:
        Fail(call, "id ", value, " is out of range for ", limit, " rows");
      case Fault::kBadOffset:
        Fail(call, "offsets[", value, "] decreases or lies outside [0, ", limit, "]");
      case Fault::kTableFull:
        Fail(call, "the table is full at ", limit, " keys and refused ", value, " new ones");
      case Fault::kTooManyKeys:
        Fail(call, "there are more distinct keys than the ", limit, " expected; the map holds ",
             value, " and may have refused others");
      case Fault::kShortOutput:
        Fail(call, "there are ", value, " results, and the output has room for ", limit);
      case Fault::kBadCount:
        Fail(call, "the entries' count of ", value, " is not within [0, ", limit, "]");
      case Fault::kWaitingListFull:
        Fail(call, "the waiting list is full at ", limit,
             " keys and forgot some; Reserve() before a capture");
      case Fault::kBadBag:
        Fail(call, "its bag ", value, " has offsets that fall, or a length outside [0, ", limit,
             "]");
      case Fault::kBadStart:
        Fail(call, "the offsets start at ", value, ", not 0");
      case Fault::kBadEnd:
        Fail(call, "the lengths do not add up: the offsets after its last bag reach ", value,
             ", and the batch has ", limit, " keys");
      case Fault::kBadSize:
        Fail(call, "the lengths do not add up: its bags hold ", value, " keys, not ", limit);
      case Fault::kTooFewRows:
        Fail(call, "there are ", value, " distinct keys, and only ", limit, " rows for them");
      case Fault::kUnfitRow:
        Fail(call, "row ", value, kUnfit);
      case Fault::kUnfitKey:
        if (limit != 0) Fail(call, "the row of key ", static_cast<uint64_t>(value), kUnfit);
        Fail(call, "the row of key ", value, kUnfit);
      case Fault::kOutgrown:
        Fail(call, "the table has grown from ", limit, " rows to ", value,
             " since this call was captured; Reserve() before a capture");
    }
  }

 private:
  static constexpr uint32_t kClear = 0, kWriting = 1, kReady = 2;
  static constexpr const char* kUnfit =
      " has an element that is not finite, or is beyond the range of its row type";

  struct Details {
    const char* call;  // It is never freed, and the device only passes it along.
    Fault fault;
    int64_t value;
    int64_t limit;
  };

  uint32_t state_ = kClear;
  Details details_{};
};

/// Where the loops of one call report.
struct FaultSink {
  FaultRecord* record = nullptr;
  const char* call = nullptr;

  MSHADOW_XINLINE void Report(Fault fault, int64_t value, int64_t limit) const {
    if (record != nullptr) record->Report(call, fault, value, limit);
  }
};

}  // namespace mshadow::detail
