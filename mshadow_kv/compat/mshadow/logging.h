/// \file
/// `CHECK`, `LOG` and `dmlc::Error`: dmlc-core's where it is at hand, else our own.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "compare.h"

#ifndef MSHADOW_USE_DMLC
/// Whether the macros come from `<dmlc/logging.h>`.
#define MSHADOW_USE_DMLC __has_include(<dmlc/logging.h>)
#endif

#if MSHADOW_USE_DMLC
#include <dmlc/logging.h>
#endif

// The guard of dmlc/logging.h: if that came first these stand back, and if it comes later it does.
#ifndef DMLC_LOGGING_H_
#define DMLC_LOGGING_H_
#define MSHADOW_OWN_CHECKS

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

#ifndef DMLC_LOG_FATAL_THROW
/// 0 makes a failed `CHECK` print and abort.
#define DMLC_LOG_FATAL_THROW 1
#endif

namespace dmlc {

/// What a failed `CHECK` throws.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Does nothing: logging needs no setting up.
inline void InitLogging(const char* /*program*/) {}

}  // namespace dmlc

namespace mshadow::detail::logging {

class Message {
 public:
  Message(const char* file, int line) { text_ << file << ":" << line << ": "; }
  std::ostream& stream() { return text_; }

 protected:
  std::ostringstream text_;
};

struct Note : Message {
  using Message::Message;
  ~Note() { std::cerr << text_.str() + "\n"; }
};

struct Fatal : Message {
  using Message::Message;
  [[noreturn]] ~Fatal() noexcept(false) {  // NOLINT(bugprone-exception-escape): that is its job.
    if (DMLC_LOG_FATAL_THROW) throw dmlc::Error(text_.str());
    std::cerr << text_.str() + "\n";
    std::abort();
  }
};

/// Binds more loosely than `<<`, and makes the whole a `void`.
struct Discard {
  void operator&(const std::ostream& /*text*/) const {}
};

template <typename Pointer>
Pointer NotNull(const char* file, int line, const char* name, Pointer&& pointer) {
  if (pointer == nullptr) Fatal(file, line).stream() << "Check failed: " << name << " is null";
  return std::forward<Pointer>(pointer);
}

}  // namespace mshadow::detail::logging

#define LOG_INFO ::mshadow::detail::logging::Note(__FILE__, __LINE__)
#define LOG_WARNING LOG_INFO
#define LOG_ERROR LOG_INFO
#define LOG_FATAL ::mshadow::detail::logging::Fatal(__FILE__, __LINE__)
#define LOG_QFATAL LOG_FATAL
#define LOG(severity) LOG_##severity.stream()
#define LG LOG(INFO)
#define VLOG(level) LOG(INFO)
#define LOG_EVERY_N(severity, n) LOG(severity)
#define LOG_IF(severity, condition) \
  !(condition) ? void() : ::mshadow::detail::logging::Discard() & LOG(severity)

#define CHECK(condition) LOG_IF(FATAL, !(condition)) << "Check failed: " #condition ": "
#define CHECK_LT(a, b) MSHADOW_CHECK_THAT(less, <, a, b)
#define CHECK_LE(a, b) MSHADOW_CHECK_THAT(less_equal, <=, a, b)
#define CHECK_GT(a, b) MSHADOW_CHECK_THAT(greater, >, a, b)
#define CHECK_GE(a, b) MSHADOW_CHECK_THAT(greater_equal, >=, a, b)
#define CHECK_NOTNULL(pointer) \
  ::mshadow::detail::logging::NotNull(__FILE__, __LINE__, #pointer, pointer)

#ifdef NDEBUG
#define MSHADOW_IN_DEBUG while (false)
#define DFATAL ERROR
#define LOG_DFATAL LOG_ERROR
#else
#define MSHADOW_IN_DEBUG
#define DFATAL FATAL
#define LOG_DFATAL LOG_FATAL
#endif
#define DLOG_IF(severity, condition) MSHADOW_IN_DEBUG LOG_IF(severity, condition)
#define DLOG(severity) MSHADOW_IN_DEBUG LOG(severity)
#define DCHECK(condition) MSHADOW_IN_DEBUG CHECK(condition)
#define DCHECK_EQ(a, b) MSHADOW_IN_DEBUG CHECK_EQ(a, b)
#define DCHECK_NE(a, b) MSHADOW_IN_DEBUG CHECK_NE(a, b)
#define DCHECK_LT(a, b) MSHADOW_IN_DEBUG CHECK_LT(a, b)
#define DCHECK_LE(a, b) MSHADOW_IN_DEBUG CHECK_LE(a, b)
#define DCHECK_GT(a, b) MSHADOW_IN_DEBUG CHECK_GT(a, b)
#define DCHECK_GE(a, b) MSHADOW_IN_DEBUG CHECK_GE(a, b)

#endif

// dmlc-core's CHECK_EQ and CHECK_NE refuse NULL, which mshadow's took.
#if MSHADOW_USE_DMLC || defined(MSHADOW_OWN_CHECKS)
#undef MSHADOW_OWN_CHECKS
#undef CHECK_EQ
#undef CHECK_NE
#define CHECK_EQ(a, b) MSHADOW_CHECK_THAT(equal_to, ==, a, b)
#define CHECK_NE(a, b) MSHADOW_CHECK_THAT(not_equal_to, !=, a, b)
#endif

#pragma pop_macro("min")
#pragma pop_macro("max")
