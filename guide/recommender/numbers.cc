#include "guide/recommender/numbers.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace recommender {
namespace {

/// Whether `digits` are a first group that does not begin with 0, and then groups of three.
bool IsGrouped(std::string_view digits, char separator) {
  for (size_t i = 0; i < digits.size(); ++i) {
    const bool between_groups = (digits.size() - i) % 4 == 0;
    if (between_groups ? digits[i] != separator : digits[i] < '0' || digits[i] > '9') return false;
  }
  return digits.front() != '0' && digits.front() != separator;
}

std::optional<float> ReadWith(std::string_view text, char mark, char separator) {
  if (text.substr(0, 1) == "+") text.remove_prefix(1);
  std::string plain(text);
  if (const size_t last = text.rfind(separator); last != std::string_view::npos) {
    const size_t first = text.front() == '-' ? 1 : 0, end = text.find(mark);
    if (last > end || !IsGrouped(text.substr(first, end - first), separator)) return std::nullopt;
    plain.erase(std::remove(plain.begin(), plain.end(), separator), plain.end());
  }
  std::replace(plain.begin(), plain.end(), mark, '.');
  const auto number = Parse<float>(plain);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace

Readings ReadNumber(std::string_view text) {
  return {ReadWith(text, '.', ','), ReadWith(text, ',', '.')};
}

}  // namespace recommender
