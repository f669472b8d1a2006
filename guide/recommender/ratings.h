// Ratings for the trainer: read from a file, or made up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "guide/recommender/columns.h"
#include "guide/recommender/keys.h"

namespace recommender {

struct Rating {
  uint64_t user;
  uint64_t item;
  float value;
};

struct Names {
  Ids users, items;
};

enum class Quotes {
  kChecked,  ///< They enclose a field, but one that runs on over a line like a rating is refused.
  kTrusted,  ///< They enclose a field, whatever is in it.
  kText,     ///< They are like any other character.
};

/// What a file may leave in doubt.
struct Format {
  ColumnChoice columns;
  char decimal_mark = 0;  ///< '.' or ','; 0 to tell from the ratings.
  Quotes quotes = Quotes::kChecked;
};

/// Parses user, item and rating from the columns of `text` that its header names, or else from the
/// first three.
///
/// Columns are separated by `::`, tab, semicolon or comma, and may be quoted. Empty rows, a header
/// and title lines above the header are skipped. Ids are any text, and get keys from a KeyBook.
/// \throws std::runtime_error naming `source` and the line, if a row is malformed, there is none,
/// or a column, a quote or a number could be read in two ways.
std::vector<Rating> ParseRatings(std::string_view text, const std::string& source,
                                 Names* names = nullptr, const Format& format = {});

/// ParseRatings() on a file. It also throws if the file cannot be read.
std::vector<Rating> ReadRatings(const std::string& path, Names* names = nullptr,
                                const Format& format = {});

/// Gives the `known` ids the keys that they have there, and no other id any of those. `names`,
/// which must have every id of `ratings`, then has the known ones too.
void AdoptKeys(const Names& known, std::vector<Rating>* ratings, Names* names);

/// Ratings from 1 to 5 that biases and a few hidden factors explain, up to noise of deviation 0.3.
/// Popularity is skewed, and ids use all 64 bits.
std::vector<Rating> GenerateRatings(int64_t count, uint64_t seed, Names* names = nullptr);

}  // namespace recommender
