#include "guide/recommender/ratings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <regex>
#include <stdexcept>

namespace recommender {
namespace {

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

template <typename Number>
std::optional<Number> Parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// A rating has no thousands, so a comma within its field is a decimal one.
std::optional<float> ParseRating(std::string text) {
  std::replace(text.begin(), text.end(), ',', '.');
  const auto rating = Parse<float>(std::string_view(text).substr(text.rfind('+', 0) == 0 ? 1 : 0));
  return rating && std::isfinite(*rating) ? rating : std::nullopt;
}

struct Row {
  int64_t line = 0;
  std::array<std::string, 3> fields;
  int filled = 0;  ///< Fields that are not empty, those past the third included.
  bool open_quote = false;
  size_t called_rating = 0;  ///< The column, from 1, that holds the word "rating".

  bool HasThreeFields() const {
    return !fields[0].empty() && !fields[1].empty() && !fields[2].empty();
  }
  bool IsData() const { return HasThreeFields() && ParseRating(fields[2]); }
  bool CouldBeHeader() const {
    const auto is_name = [](const std::string& field) {
      return !field.empty() && !Parse<double>(field);
    };
    return !IsData() && std::all_of(fields.begin(), fields.end(), is_name);
  }
  bool NamesTheRating() const {
    static const std::regex names("rating|score|stars", std::regex::icase);
    return CouldBeHeader() && std::regex_search(fields[2], names);
  }
};

/// Cuts text into rows of fields, passing over the empty rows.
class RowReader {
 public:
  RowReader(std::string_view text, std::string_view separator)
      : rest_(text), separator_(separator) {}

  std::optional<Row> Next() {
    while (!rest_.empty()) {
      Row row;
      row.line = line_;
      size_t column = 0;
      do {
        std::string field = NextField(&row);
        row.filled += field.empty() ? 0 : 1;
        if (strcasecmp(field.c_str(), "rating") == 0) row.called_rating = column + 1;
        if (column < row.fields.size()) row.fields[column] = std::move(field);
        ++column;
      } while (Skip(separator_));
      SkipLineEnd();
      if (row.filled > 0 || row.open_quote) return row;
    }
    return std::nullopt;
  }

 private:
  bool At(std::string_view text) const { return rest_.substr(0, text.size()) == text; }

  bool Skip(std::string_view text) {
    const bool there = At(text);
    if (there) rest_.remove_prefix(text.size());
    return there;
  }

  bool SkipLineEnd() {
    const bool there = Skip("\r\n") || Skip("\n") || Skip("\r");
    if (there) ++line_;
    return there;
  }

  char Take() {
    const char next = rest_.front();
    rest_.remove_prefix(1);
    return next;
  }

  std::string NextField(Row* row) {
    std::string field;
    while (Skip(" ")) continue;
    for (bool quoted = Skip("\""); quoted;) {
      if (rest_.empty()) {
        row->open_quote = true;
        break;
      }
      if (Skip("\"") && !At("\"")) break;
      field += SkipLineEnd() ? '\n' : Take();
    }
    while (!rest_.empty() && !At(separator_) && !At("\n") && !At("\r")) field += Take();
    return std::string(Trim(field));
  }

  std::string_view rest_;
  std::string_view separator_;
  int64_t line_ = 1;
};

/// The separator under which most of the first rows are ratings or, failing that, have three
/// fields.
std::string_view FindSeparator(std::string_view text) {
  constexpr int kRowsToTry = 100;
  std::string_view best = ",";
  std::pair<int, int> best_score;
  for (const std::string_view separator : {"::", "\t", ";", ","}) {
    RowReader reader(text, separator);
    std::pair<int, int> score;
    for (int i = 0; i < kRowsToTry; ++i) {
      const auto row = reader.Next();
      score.first += row && row->IsData() ? 1 : 0;
      score.second += row && row->HasThreeFields() ? 1 : 0;
    }
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

/// The line of the header, or 0. Among the rows above the first rating it is the first that names
/// the rating column, or else the first with three names; any row below it must be a rating.
int64_t FindHeader(RowReader reader) {
  int64_t header = 0;
  for (auto row = reader.Next(); row && !row->IsData(); row = reader.Next()) {
    if (row->NamesTheRating()) return row->line;
    if (header == 0 && row->CouldBeHeader()) header = row->line;
  }
  return header;
}

/// Gives each distinct id a key of its own.
class KeyBook {
 public:
  uint64_t KeyOf(const std::string& id) {
    const auto [entry, added] = keys_.try_emplace(id);
    if (added) {
      uint64_t key = WholeNumber(id).value_or(Hash(id, kHashStart));
      while (!names.try_emplace(key, id).second)
        key = Hash(id, key + 1);  // As for "7" after "007".
      entry->second = key;
    }
    return entry->second;
  }

  std::unordered_map<uint64_t, std::string> names;

 private:
  static constexpr uint64_t kHashStart = 0xcbf29ce484222325;

  /// Spreadsheets may write 12 as 12.0.
  static std::optional<uint64_t> WholeNumber(std::string_view text) {
    const size_t last = text.find_last_not_of('0');
    return Parse<uint64_t>(
        last != std::string_view::npos && text[last] == '.' ? text.substr(0, last) : text);
  }

  /// FNV-1a. Unlike std::hash it is the same everywhere, and so are the rows that keys seed.
  static uint64_t Hash(const std::string& text, uint64_t hash) {
    for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
    return hash;
  }

  std::unordered_map<std::string, uint64_t> keys_;
};

std::string ProblemWith(const Row& row) {
  constexpr size_t kLongestQuoted = 40;
  if (row.open_quote) return "a quote is never closed";
  if (!row.HasThreeFields())
    return "expected a user, an item and a rating, separated by comma, tab, semicolon or ::";
  return "the rating \"" + row.fields[2].substr(0, kLongestQuoted) + "\" is not a finite number";
}

}  // namespace

std::vector<Rating> ParseRatings(std::string_view text, const std::string& source, Names* names) {
  if (text.find('\0') != std::string_view::npos) {
    throw std::runtime_error(source + ": this is binary or UTF-16; save it as CSV in UTF-8");
  }
  if (text.substr(0, 3) == "\xEF\xBB\xBF") text.remove_prefix(3);
  RowReader reader(text, FindSeparator(text));
  const int64_t header = FindHeader(reader);
  KeyBook users, items;
  std::vector<Rating> ratings;
  while (const auto row = reader.Next()) {
    if (row->line == header && row->called_rating != 0 && !row->NamesTheRating()) {
      throw std::runtime_error(source + ", line " + std::to_string(header) +
                               ": the rating is in column " + std::to_string(row->called_rating) +
                               "; the first three must be user, item and rating");
    }
    if (row->line <= header) continue;
    const auto value = ParseRating(row->fields[2]);
    if (!value || !row->HasThreeFields() || row->open_quote) {
      throw std::runtime_error(source + ", line " + std::to_string(row->line) + ": " +
                               ProblemWith(*row));
    }
    ratings.push_back({users.KeyOf(row->fields[0]), items.KeyOf(row->fields[1]), *value});
  }
  if (ratings.empty()) throw std::runtime_error(source + ": there are no ratings");
  if (names != nullptr) *names = {std::move(users.names), std::move(items.names)};
  return ratings;
}

std::vector<Rating> ReadRatings(const std::string& path, Names* names) {
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + ": is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path + ": " + std::strerror(errno));
  return ParseRatings(std::string(std::istreambuf_iterator<char>(file), {}), path, names);
}

}  // namespace recommender
