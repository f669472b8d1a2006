// Numbers as people write them, with either a point or a comma before the decimals.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace recommender {

/// All of `text` as a number in C's form.
template <typename Number>
std::optional<Number> Parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// What a text means under each decimal mark. The other mark may then group thousands.
struct Readings {
  std::optional<float> with_point, with_comma;

  bool any() const { return with_point || with_comma; }
};

/// Only finite numbers count.
Readings ReadNumber(std::string_view text);

}  // namespace recommender
