#include "guide/recommender/columns.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <optional>
#include <regex>
#include <stdexcept>

#include "guide/recommender/numbers.h"

namespace recommender {
namespace {

constexpr std::array<const char*, kRoles> kRoleNames = {"user", "item", "rating"};

/// No name is longer, and std::regex needs stack for each character.
constexpr size_t kLongestName = 100;

std::string FlagOf(int role) { return std::string("--") + kRoleNames[role] + "-column"; }

/// In lower case, without punctuation or RecBole's type: "User ID" and "user_id:token" are
/// "userid".
std::string Simplified(const std::string& name) {
  std::string simple;
  for (const unsigned char letter : name.substr(0, std::min(name.find(':'), kLongestName))) {
    if (std::isalnum(letter) != 0 || letter > 127)
      simple += static_cast<char>(std::tolower(letter));
  }
  return simple;
}

/// How surely `name` means the role: 0 for not at all.
int Aptness(const std::string& name, int role) {
  static const std::string users = "(user|customer|reviewer|member|visitor|client|account|profile)";
  static const std::string items =
      "(item|movie|film|product|business|book|song|track|artist|anime|game|recipe|article|video|"
      "joke|beer|restaurant|hotel|app)";
  // The surest come first.
  static const std::array<std::vector<std::regex>, kRoles> patterns = {{
      {std::regex("userid|uid"), std::regex("user"), std::regex(users + "id"),
       std::regex(users + "(s|name|key|no|number|idx|index)?")},
      {std::regex("itemid|iid"), std::regex("item"), std::regex(items + "id|(parent)?asin|isbn"),
       std::regex(items + "(s|name|title|key|no|number|idx|index)?")},
      {std::regex("ratings?"),
       std::regex("stars?|score|overall|(user|book|movie|star|my)(rating|score)"),
       std::regex(".*(rating|stars|score)(value|outof)?\\d*|plays|playcount|label")},
  }};
  const std::string simple = Simplified(name);
  const std::vector<std::regex>& own = patterns[role];
  return static_cast<int>(own.end() -
                          std::find_if(own.begin(), own.end(), [&](const auto& pattern) {
                            return std::regex_match(simple, pattern);
                          }));
}

/// Whether `name` is one that real files give to a column of no role, or of any.
bool MayBeOther(const std::string& name) {
  static const std::regex others("|id|index|row|unnamed\\d*|.*(time|timestamp|date|year)|ts");
  const auto names = [&](int role) { return Aptness(name, role) > 0; };
  return std::regex_match(Simplified(name), others) || names(kUser) || names(kItem) ||
         names(kRating);
}

/// The columns with the most apt name, or with the chosen one.
std::vector<size_t> Candidates(const std::vector<std::string>& header, int role,
                               const std::string& chosen) {
  std::vector<size_t> best;
  int most = 1;
  for (size_t column = 0; column < header.size(); ++column) {
    const std::string& name = header[column];
    const int aptness = chosen.empty()   ? Aptness(name, role)
                        : name == chosen ? 2
                                         : static_cast<int>(Simplified(name) == Simplified(chosen));
    if (aptness > most) best.clear(), most = aptness;
    if (aptness == most) best.push_back(column);
  }
  return best;
}

std::optional<size_t> NamedColumn(const std::vector<std::string>& header, int role,
                                  const std::string& chosen) {
  if (const auto number = Parse<size_t>(chosen); number && *number > 0) return *number - 1;
  std::vector<size_t> best = Candidates(header, role, chosen);
  // A name such as "mean_rating" is no surer than the usual place.
  if (chosen.empty() && role == kRating && best.size() == 1 && best[0] > kRating &&
      Aptness(header[best[0]], role) == 1 && !MayBeOther(header[kRating]))
    best.insert(best.begin(), kRating);
  if (best.size() > 1) {
    throw std::runtime_error("both \"" + header[best[0]] + "\" and \"" + header[best[1]] +
                             "\" could be the " + kRoleNames[role] + "; choose with " +
                             FlagOf(role));
  }
  if (best.empty() && !chosen.empty())
    throw std::runtime_error(FlagOf(role) + ": no column is named \"" + chosen + "\"");
  return best.empty() ? std::nullopt : std::optional(best[0]);
}

}  // namespace

int HeaderLikeness(const std::vector<std::string>& fields, const ColumnChoice& choice) {
  int count = 0;
  for (int role = 0; role < kRoles; ++role) {
    const std::string chosen = Parse<size_t>(choice[role]) ? "" : choice[role];
    count += Candidates(fields, role, chosen).empty() ? 0 : role == kRating ? 2 : 1;
  }
  return count > 1 ? count : 0;
}

Columns FindColumns(const std::vector<std::string>& header, const ColumnChoice& choice) {
  constexpr size_t kUnknown = SIZE_MAX;
  Columns columns;
  bool in_usual_order = true;
  for (size_t role = 0; role < kRoles; ++role) {
    columns[role] = NamedColumn(header, role, choice[role]).value_or(kUnknown);
    in_usual_order = in_usual_order && (columns[role] == kUnknown || columns[role] == role);
  }
  const auto uses = [&](size_t column) {
    return std::count(columns.begin(), columns.end(), column);
  };
  // The only column that is left can be no other.
  const bool determined = header.size() == kRoles && uses(kUnknown) == 1;
  for (int role = 0; role < kRoles; ++role) {
    if (columns[role] != kUnknown) continue;
    size_t column = 0;
    while (uses(column) > 0) ++column;
    const bool is_other = column < header.size() && MayBeOther(header[column]) &&
                          (role == kRating || header.size() > kRoles || !in_usual_order);
    if (is_other || !(in_usual_order || determined)) {
      throw std::runtime_error(std::string("it is not clear which column is the ") +
                               kRoleNames[role] + "; choose with " + FlagOf(role));
    }
    columns[role] = column;
  }
  for (int role = 0; role < kRoles; ++role) {
    if (uses(columns[role]) > 1) {
      throw std::runtime_error("column " + std::to_string(columns[role] + 1) +
                               " cannot have two roles; choose another with " + FlagOf(role));
    }
  }
  return columns;
}

}  // namespace recommender
