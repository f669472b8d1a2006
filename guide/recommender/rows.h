// Delimited text, cut into rows of fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace recommender {

struct Row {
  int64_t line = 0;
  std::vector<std::string> fields;  ///< Without their quotes, and the blanks around them.
  /// What follows the first line break within quotes, up to the row's end; empty if there is none.
  std::string_view later_lines;
  /// Whether a field begins with a quote that is not closed, or is closed on a later line but not
  /// at the field's end.
  bool stray_quote = false;
};

/// Reads the rows that are not empty. A separator must not be empty, and `text` must outlive it.
class RowReader {
 public:
  /// Unless it `reads_quotes`, they are like any other character.
  RowReader(std::string_view text, std::string_view separator, bool reads_quotes = true)
      : rest_(text), separator_(separator), reads_quotes_(reads_quotes) {}

  std::optional<Row> Next();

 private:
  bool At(std::string_view text) const { return rest_.substr(0, text.size()) == text; }
  bool AtFieldEnd() const { return rest_.empty() || At(separator_) || At("\n") || At("\r"); }
  bool Skip(std::string_view text);
  bool SkipLineEnd();
  char Take();
  std::string NextQuoted(Row* row);
  std::string NextField(Row* row);

  std::string_view rest_;
  std::string_view separator_;
  bool reads_quotes_;
  int64_t line_ = 1;
};

}  // namespace recommender
