/// \file
/// The split of keys among workers.
#pragma once

#include "../core/bits.h"

namespace mshadow::kv {

/// Which of `count` shards owns `key`. Patterned keys spread evenly, and one shard's keys still
/// spread over a whole table. The function never changes, so that files and jobs agree on it.
template <typename Key>
MSHADOW_XINLINE int ShardOf(Key key, int count) {
  return static_cast<int>(detail::MulHigh(detail::Mix(static_cast<uint64_t>(key)), count));
}

/// One of several shards; by default the only one.
struct Shard {
  int index = 0;  ///< Which, from 0.
  int count = 1;  ///< Of how many.

  /// Whether `key` belongs to it.
  template <typename Key>
  MSHADOW_XINLINE bool Owns(Key key) const {
    return ShardOf(key, count) == index;
  }
};

}  // namespace mshadow::kv
