/// \file
/// The library's exception.
#pragma once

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

/// How a value reads in a message. Specialised where <sstream> would slow every build.
template <typename Value>
struct Text {
  static std::string Of(const Value& value) {
    if constexpr (std::is_convertible_v<const Value&, std::string>) {
      return value;
    } else {
      return std::to_string(value);
    }
  }
};

template <typename... Parts>
[[noreturn]] __attribute__((noinline, cold)) void Fail(const char* call, Parts... parts) {
  std::string message = std::string(call) + ": ";
  (message.append(Text<Parts>::Of(parts)), ...);
  throw Error(message);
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
