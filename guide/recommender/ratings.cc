#include "guide/recommender/ratings.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

#include "guide/recommender/rows.h"

namespace recommender {
namespace {

/// Where the separator and the header are looked for.
constexpr int kFirstRows = 100;

struct BadLine : std::runtime_error {
  BadLine(int64_t line, const std::string& problem)
      : std::runtime_error("line " + std::to_string(line) + ": " + problem) {}
};

std::string Quoted(const std::string& text) {
  constexpr size_t kLongest = 40;
  return "\"" + text.substr(0, kLongest) + "\"";
}

bool HasFields(const Row& row, const Columns& columns) {
  return std::all_of(columns.begin(), columns.end(), [&](size_t column) {
    return column < row.fields.size() && !row.fields[column].empty();
  });
}

bool IsRating(const Row& row, const Columns& columns) {
  return HasFields(row, columns) && ReadNumber(row.fields[columns[kRating]]).any();
}

bool IsNumber(const std::string& field) { return ReadNumber(field).any() || Parse<double>(field); }

/// Whether it has three fields or more, among which is a number, wherever its columns are.
bool MayBeRating(const Row& row) {
  return row.fields.size() >= kRoles && std::any_of(row.fields.begin(), row.fields.end(), IsNumber);
}

bool MayBeHeader(const Row& row) {
  const auto& fields = row.fields;
  return fields.size() - std::count(fields.begin(), fields.end(), "") >= kRoles &&
         std::none_of(fields.begin(), fields.begin() + kRoles, IsNumber);
}

/// The separator under which most of the first rows may be ratings or, failing that, have three
/// fields. Of two that tie, the first is the less likely to be within a field.
std::string_view FindSeparator(std::string_view text) {
  std::string_view best = ",";
  std::pair<int, int> best_score;
  for (const std::string_view separator : {"::", "\t", ";", ","}) {
    RowReader reader(text, separator);
    std::pair<int, int> score;
    for (int i = 0; i < kFirstRows; ++i) {
      const auto row = reader.Next();
      score.first += row && MayBeRating(*row) ? 1 : 0;
      score.second += row && row->fields.size() >= kRoles ? 1 : 0;
    }
    if (score > best_score) best = separator, best_score = score;
  }
  return best;
}

/// Among the rows above the first rating, the first that is clearly the most like a header, or else
/// the first that may be one. The rows above it are titles, and any row below it must be a rating.
std::optional<Row> FindHeader(RowReader reader, const ColumnChoice& choice) {
  std::optional<Row> header;
  int most = 0;
  for (int i = 0; i < kFirstRows; ++i) {
    const auto row = reader.Next();
    if (!row || IsRating(*row, {0, 1, 2})) break;
    const int likeness = MayBeHeader(*row) ? HeaderLikeness(row->fields, choice) : 0;
    if (most > 0 && MayBeRating(*row)) break;
    if (likeness > most || (!header && MayBeHeader(*row) && !MayBeRating(*row)))
      header = row, most = likeness;
  }
  return header;
}

/// Reads ratings with the decimal mark that they show, which is often only at a later row.
class RatingValues {
 public:
  explicit RatingValues(char given_mark) : given_mark_(given_mark) {}

  void Add(const std::string& text, int64_t line) {
    Readings readings = ReadNumber(text);
    if (given_mark_ != 0) (given_mark_ == '.' ? readings.with_comma : readings.with_point).reset();
    if (!readings.any())
      throw BadLine(line, "the rating " + Quoted(text) + " is not a finite number");
    shows_point_ = shows_point_ || !readings.with_comma;
    shows_comma_ = shows_comma_ || !readings.with_point;
    values_.push_back(readings.with_point.value_or(readings.with_comma.value_or(0)));
    if (!readings.with_point || !readings.with_comma || readings.with_point == readings.with_comma)
      return;
    doubtful_.emplace_back(values_.size() - 1, *readings.with_comma);
    // "1.200" is as a program writes a decimal, and is in doubt only where commas are about.
    auto& first = text.find(',') != std::string::npos ? first_with_comma_ : first_with_point_;
    if (!first)
      first.emplace(line, "the rating " + Quoted(text) +
                              " may have decimals or thousands; say which mark is the decimal one "
                              "with --decimal point or --decimal comma");
  }

  /// `commas_are_usual` in a file that is separated by semicolons.
  std::vector<float> Finish(bool commas_are_usual) {
    if (shows_point_ == shows_comma_) {
      if (first_with_comma_) throw BadLine(*first_with_comma_);
      if (first_with_point_ && (shows_comma_ || commas_are_usual))
        throw BadLine(*first_with_point_);
    } else if (shows_comma_) {
      for (const auto& [i, with_comma] : doubtful_) values_[i] = with_comma;
    }
    return std::move(values_);
  }

 private:
  char given_mark_;
  bool shows_point_ = false, shows_comma_ = false;
  std::vector<float> values_;
  std::vector<std::pair<size_t, float>> doubtful_;
  std::optional<BadLine> first_with_comma_, first_with_point_;
};

/// Two stray quotes can pass for a field of several lines, which would swallow the rows between.
void RequireSoundQuotes(const Row& row, std::string_view separator, const Columns& columns,
                        Quotes quotes) {
  const std::string remedy = "; give --quotes text if quotes enclose nothing in this file";
  if (row.stray_quote) throw BadLine(row.line, "a quote is never closed at a field's end" + remedy);
  RowReader within(quotes == Quotes::kChecked ? row.later_lines : "", separator,
                   /*reads_quotes=*/false);
  while (const auto line = within.Next()) {
    if (IsRating(*line, columns)) {
      throw BadLine(row.line, "a quote runs on over line " + std::to_string(row.line + line->line) +
                                  ", which looks like a rating" + remedy +
                                  ", or --quotes trusted if it is meant to");
    }
  }
}

/// Notices a rating such as 1,200 or 3,5 without quotes, by which its row has a field too many.
class SplitRatings {
 public:
  explicit SplitRatings(const std::optional<Row>& header)
      : has_header_(header), width_(header ? header->fields.size() : SIZE_MAX) {}

  void Check(const Row& row, size_t column) {
    const std::vector<std::string>& fields = row.fields;
    if (!has_header_) width_ = std::min(width_, fields.size());
    if (fields.size() > std::max(suspect_width_, column + 1) && Parse<int>(fields[column]) &&
        fields[column + 1].size() <= 3 && Parse<unsigned>(fields[column + 1]))
      suspect_line_ = row.line, suspect_width_ = fields.size();
    if (suspect_width_ > width_)
      throw BadLine(suspect_line_,
                    "it has more fields than others; a rating with a comma needs quotes");
  }

 private:
  bool has_header_;
  size_t width_, suspect_width_ = 0;
  int64_t suspect_line_ = 0;
};

std::vector<Rating> Read(std::string_view text, Names* names, const Format& format) {
  const std::string_view separator = FindSeparator(text);
  RowReader reader(text, separator, format.quotes != Quotes::kText);
  const std::optional<Row> header = FindHeader(reader, format.columns);
  const int64_t header_line = header ? header->line : 0;
  Columns columns{};
  try {
    columns = FindColumns(header ? header->fields : std::vector<std::string>(), format.columns);
  } catch (const std::runtime_error& error) {
    throw BadLine(std::max<int64_t>(header_line, 1), error.what());
  }

  KeyBook users, items;
  RatingValues values(format.decimal_mark);
  SplitRatings split_ratings(header);
  std::vector<Rating> ratings;
  while (const auto row = reader.Next()) {
    RequireSoundQuotes(*row, separator, columns, format.quotes);
    if (row->line <= header_line) continue;
    if (!HasFields(*row, columns)) {
      throw BadLine(
          row->line,
          "expected a user, an item and a rating, separated by comma, tab, semicolon or ::");
    }
    if (separator == ",") split_ratings.Check(*row, columns[kRating]);
    values.Add(row->fields[columns[kRating]], row->line);
    ratings.push_back(
        {users.KeyOf(row->fields[columns[kUser]]), items.KeyOf(row->fields[columns[kItem]]), 0});
  }
  const std::vector<float> read = values.Finish(separator == ";");
  for (size_t i = 0; i < read.size(); ++i) ratings[i].value = read[i];
  if (names != nullptr) *names = {users.ids(), items.ids()};
  return ratings;
}

}  // namespace

std::vector<Rating> ParseRatings(std::string_view text, const std::string& source, Names* names,
                                 const Format& format) {
  if (text.find('\0') != std::string_view::npos) {
    throw std::runtime_error(source + ": this is binary or UTF-16; save it as CSV in UTF-8");
  }
  if (text.substr(0, 3) == "\xEF\xBB\xBF") text.remove_prefix(3);
  try {
    std::vector<Rating> ratings = Read(text, names, format);
    if (ratings.empty()) throw std::runtime_error(source + ": there are no ratings");
    return ratings;
  } catch (const BadLine& error) {
    throw std::runtime_error(source + ", " + error.what());
  }
}

std::vector<Rating> ReadRatings(const std::string& path, Names* names, const Format& format) {
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + ": is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path + ": " + std::strerror(errno));
  return ParseRatings(std::string(std::istreambuf_iterator<char>(file), {}), path, names, format);
}

void AdoptKeys(const Names& known, std::vector<Rating>* ratings, Names* names) {
  KeyBook users(known.users), items(known.items);
  for (Rating& rating : *ratings) {
    rating.user = users.KeyOf(names->users.at(rating.user));
    rating.item = items.KeyOf(names->items.at(rating.item));
  }
  *names = {users.ids(), items.ids()};
}

}  // namespace recommender
