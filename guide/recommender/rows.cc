#include "guide/recommender/rows.h"

#include <algorithm>

namespace recommender {

std::optional<Row> RowReader::Next() {
  while (!rest_.empty()) {
    Row row;
    row.line = line_;
    bool filled = false;
    do {
      filled = !row.fields.emplace_back(NextField(&row)).empty() || filled;
    } while (Skip(separator_));
    if (!row.later_lines.empty()) row.later_lines.remove_suffix(rest_.size());
    SkipLineEnd();
    if (filled || row.stray_quote) return row;
  }
  return std::nullopt;
}

bool RowReader::Skip(std::string_view text) {
  const bool there = At(text);
  if (there) rest_.remove_prefix(text.size());
  return there;
}

bool RowReader::SkipLineEnd() {
  const bool there = Skip("\r\n") || Skip("\n") || Skip("\r");
  if (there) ++line_;
  return there;
}

char RowReader::Take() {
  const char next = rest_.front();
  rest_.remove_prefix(1);
  return next;
}

std::string RowReader::NextQuoted(Row* row) {
  const int64_t first_line = line_;
  std::string field;
  while (!rest_.empty()) {
    if (Skip("\"") && !At("\"")) {
      while (line_ > first_line && Skip(" ")) continue;
      row->stray_quote = row->stray_quote || (line_ > first_line && !AtFieldEnd());
      return field;
    }
    const bool breaks = SkipLineEnd();
    if (breaks && row->later_lines.empty()) row->later_lines = rest_;
    field += breaks ? '\n' : Take();
  }
  row->stray_quote = true;
  return field;
}

std::string RowReader::NextField(Row* row) {
  while (Skip(" ")) continue;
  std::string field = reads_quotes_ && Skip("\"") ? NextQuoted(row) : "";
  while (!AtFieldEnd()) field += Take();
  field.erase(field.find_last_not_of(" \t") + 1);
  return field.erase(0, field.find_first_not_of(" \t"));
}

}  // namespace recommender
