// Ratings for the trainer: read from a file, or made up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace recommender {

struct Rating {
  uint64_t user;
  uint64_t item;
  float value;
};

/// The id, as the file has it, behind each key.
struct Names {
  std::unordered_map<uint64_t, std::string> users, items;
};

/// Parses user, item and rating from the first three columns of `text`.
///
/// Columns are separated by `::`, tab, semicolon or comma, and may be quoted. Empty rows, a header
/// and title lines above the header are skipped. Ids are any text, and different texts always get
/// different keys; an id that is a decimal number is its own key.
/// \throws std::runtime_error naming `source` and the line, if a row is malformed or there is none.
std::vector<Rating> ParseRatings(std::string_view text, const std::string& source,
                                 Names* names = nullptr);

/// ParseRatings() on a file. It also throws if the file cannot be read.
std::vector<Rating> ReadRatings(const std::string& path, Names* names = nullptr);

/// Ratings from 1 to 5 that biases and a few hidden factors explain, up to noise of deviation 0.3.
/// Popularity is skewed, and ids use all 64 bits.
std::vector<Rating> GenerateRatings(int64_t count, uint64_t seed, Names* names = nullptr);

}  // namespace recommender
