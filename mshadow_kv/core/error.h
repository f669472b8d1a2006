/// \file
/// The library's exception.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "config.h"

namespace mshadow {

/// What every failure throws. The message names the call and the offending values.
class Error : public MSHADOW_ERROR_BASE {
  using Base = MSHADOW_ERROR_BASE;

 public:
  /// An error whose `what()` is `message`.
  explicit Error(const std::string& message) : Base(message) {}
};

namespace detail {

/// A text, a number or a shape, as part of a message. One function words them all, since one for
/// each kind of message would slow every build.
class Phrase {
 public:
  template <typename Value>
  Phrase(const Value& value) : value_(static_cast<const void*>(&value)), append_(Append<Value>) {}

  void AppendTo(std::string& message) const { append_(message, value_); }

 private:
  template <typename Value>
  __attribute__((cold)) static void Append(std::string& message, const void* address) {
    const Value& value = *static_cast<const Value*>(address);
    if constexpr (std::is_convertible_v<const Value&, std::string>) {
      message += value;
    } else if constexpr (std::is_convertible_v<const Value&, double>) {
      // Unlike std::to_string it keeps small reals readable.
      constexpr bool kWhole = std::is_integral_v<Value>;
      char digits[32];
      std::snprintf(digits, sizeof(digits), "%.*Lg", kWhole ? 20 : 6,
                    static_cast<long double>(value));
      message += digits;
    } else {
      for (int axis = 0; axis < Value::kDimension; ++axis) {
        message += axis == 0 ? "(" : ",";
        Phrase(value[axis]).AppendTo(message);
      }
      message += Value::kDimension == 1 ? ",)" : ")";
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

[[noreturn]] __attribute__((noinline, cold)) inline void Raise(
    std::initializer_list<Phrase> phrases) {
  std::string message;
  for (const Phrase& phrase : phrases) phrase.AppendTo(message);
  throw Error(message);
}

template <typename... Parts>
// NOLINTNEXTLINE(performance-unnecessary-value-param): so that callers keep values in registers.
[[noreturn]] __attribute__((noinline, cold)) void Fail(const char* call, Parts... parts) {
  [[maybe_unused]] const char* colon = ": ";
  Raise({call, colon, parts...});
}

/// Throws unless `holds`. Device code cannot throw, and skips the check.
template <typename... Parts>
MSHADOW_XINLINE void Require([[maybe_unused]] bool holds, [[maybe_unused]] const char* call,
                             [[maybe_unused]] const Parts&... parts) {
#ifndef __CUDA_ARCH__
  if (!holds) Fail(call, parts...);
#endif
}

}  // namespace detail
}  // namespace mshadow
