/// \file
/// Which live rows a call erases or hands out.
#pragma once

#include "directory.h"

namespace mshadow::detail {

/// A *filter* says whether a live row is wanted. This one asks a user's predicate.
template <typename Predicate>
struct ByKeyAndScore {
  Predicate predicate;

  template <typename Key>
  MSHADOW_XINLINE bool operator()(const Directory<Key>& directory, int64_t row,
                                  uint64_t /*step*/) const {
    return predicate(directory.keys[row], directory.scores[row]);
  }
};

/// The rows that none of the last `steps` steps touched.
struct Idle {
  uint64_t steps;

  template <typename Key>
  MSHADOW_XINLINE bool operator()(const Directory<Key>& directory, int64_t row,
                                  uint64_t step) const {
    return step - directory.last_steps[row] >= steps;
  }
};

}  // namespace mshadow::detail
