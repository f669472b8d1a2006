/// \file
/// The comparison behind `CHECK_EQ` and its kin.
#pragma once

#include <cstdint>
#include <functional>
#include <sstream>
#include <string>
#include <type_traits>

namespace mshadow::detail::logging {

template <typename T>
void Print(std::ostream& text, const T& value) {
  if constexpr (std::is_pointer_v<T>) {
    if (value == nullptr) return void(text << "NULL");  // Which a stream would take for a string.
  }
  text << value;
}

/// Both values as text, or nothing if they compare as they should.
template <typename Compare, typename A, typename B>
std::string Mismatch(const A& a, const B& b) {
  // `NULL` and 0 arrive as integers.
  if constexpr (std::is_pointer_v<A> && std::is_integral_v<B>) {
    return Mismatch<Compare>(a, reinterpret_cast<A>(static_cast<std::intptr_t>(b)));
  } else if constexpr (std::is_integral_v<A> && std::is_pointer_v<B>) {
    return Mismatch<Compare>(reinterpret_cast<B>(static_cast<std::intptr_t>(a)), b);
  } else {
    if (Compare()(a, b)) return {};
    std::ostringstream text;
    Print(text << " (", a);
    Print(text << " vs. ", b);
    return text.str() + "): ";
  }
}

}  // namespace mshadow::detail::logging

/// \cond
// The commas keep compilers from warning that `NULL` is passed as an integer.
#define MSHADOW_CHECK_THAT(compare, symbol, a, b)                                            \
  for (const ::std::string mshadow_values =                                                  \
           ::mshadow::detail::logging::Mismatch<::std::compare<>>((void(), a), (void(), b)); \
       !mshadow_values.empty();)                                                             \
  LOG(FATAL) << "Check failed: " #a " " #symbol " " #b << mshadow_values
/// \endcond
