// Which columns of a file hold the user, the item and the rating.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace recommender {

enum Role { kUser, kItem, kRating, kRoles };

/// For each role, a column's name or its number from 1; empty to leave it to the header.
using ColumnChoice = std::array<std::string, kRoles>;

/// For each role, its column from 0.
using Columns = std::array<size_t, kRoles>;

/// Greater the more roles `fields` would name as a header. It is 0 for a user or an item alone, as
/// an id may well be "book".
int HeaderLikeness(const std::vector<std::string>& fields, const ColumnChoice& choice);

/// Roles that are neither chosen nor named by `header`, which may be empty, take the first columns
/// that are left.
/// \throws std::runtime_error, naming the flag to give, if that would be a guess.
Columns FindColumns(const std::vector<std::string>& header, const ColumnChoice& choice);

}  // namespace recommender
