// The 64-bit key that stands for each id of a file.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "guide/recommender/numbers.h"

namespace recommender {

/// The id, as the file has it, behind each key.
using Ids = std::unordered_map<uint64_t, std::string>;

/// Gives each distinct id a key of its own: a whole number's value, or a hash of other text. If an
/// earlier id has that key, as "7" does after "007", it takes another.
class KeyBook {
 public:
  /// The `known` ids keep their keys, whether or not they come again.
  explicit KeyBook(Ids known = {}) : ids_(std::move(known)) {
    for (const auto& [key, id] : ids_) keys_.emplace(id, key);
  }

  uint64_t KeyOf(const std::string& id) {
    const auto [entry, added] = keys_.try_emplace(id);
    if (added) {
      uint64_t key = WholeNumber(id).value_or(Hash(id, kHashStart));
      while (!ids_.try_emplace(key, id).second) key = Hash(id, key + 1);
      entry->second = key;
    }
    return entry->second;
  }

  const Ids& ids() const { return ids_; }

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

  Ids ids_;
  std::unordered_map<std::string, uint64_t> keys_;
};

}  // namespace recommender
