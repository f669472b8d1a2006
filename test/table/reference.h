// What a kv::HashTable should do, over std::unordered_map.
#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>

#include "mshadow_kv/hash_table.h"
#include "test/support.h"

namespace test {

inline constexpr kv::Eviction kPolicies[] = {kv::Eviction::kNone, kv::Eviction::kLru,
                                             kv::Eviction::kLfu, kv::Eviction::kCustom};

inline kv::TableOptions Options(int64_t dim, int64_t max_size = 0,
                                kv::Eviction eviction = kv::Eviction::kNone) {
  kv::TableOptions options;
  options.dim = dim;
  options.max_size = max_size;
  options.eviction = eviction;
  return options;
}

struct PlainEntry {
  std::vector<double> row;
  uint64_t score = 0;
  float state = 0;

  bool operator==(const PlainEntry& other) const {
    return row == other.row && score == other.score && state == other.state;
  }
  friend void PrintTo(const PlainEntry& entry, std::ostream* out) {
    *out << "score " << entry.score << ", state " << entry.state << ", row "
         << testing::PrintToString(entry.row);
  }
};

template <typename Key>
class PlainTable {
 public:
  using Listing = std::map<Key, PlainEntry>;

  explicit PlainTable(const kv::TableOptions& options) : options_(options) {}

  // A call that refreshes scores. Absent keys get rows of `fill` if it `adds`. Returns the evicted.
  Listing Step(const std::vector<Key>& keys, bool adds, double fill,
               const std::vector<uint64_t>& scores = {}) {
    if (keys.empty()) return {};
    ++step_;
    std::vector<Key> wanted;
    std::unordered_map<Key, int64_t> absent;
    for (const Key key : keys) {
      if (entries.count(key) != 0) {
        touched_[key] = step_;
      } else if (adds && absent[key]++ == 0) {
        wanted.push_back(key);
      }
    }
    const auto waits = [&](Key key) {
      return (sightings_[key] += absent[key]) < options_.admit_after;
    };
    wanted.erase(std::remove_if(wanted.begin(), wanted.end(), waits), wanted.end());
    const Listing gone = Evict(static_cast<int64_t>(wanted.size()) - Room());
    for (const Key key : wanted) {
      sightings_.erase(key);
      if (Room() == 0) {
        ++refused;
        continue;
      }
      entries[key].row.assign(options_.dim, fill);
      touched_[key] = step_;
    }
    for (size_t i = 0; i < keys.size(); ++i) {
      if (entries.count(keys[i]) == 0) continue;
      uint64_t& score = entries[keys[i]].score;
      if (options_.eviction == kv::Eviction::kCustom) {
        score = scores.empty() ? score : scores[i];
      } else {
        score = options_.eviction == kv::Eviction::kLfu ? score + 1 : step_;
      }
    }
    return gone;
  }

  template <typename Predicate>
  Listing Where(const Predicate& predicate) const {
    Listing listing;
    for (const auto& [key, entry] : entries) {
      if (predicate(key, entry.score)) listing[key] = entry;
    }
    return listing;
  }

  template <typename Predicate>
  void EraseIf(const Predicate& predicate) {
    for (const auto& [key, entry] : Where(predicate)) entries.erase(key);
  }

  void Expire(uint64_t steps) {
    EraseIf([&](Key key, uint64_t /*score*/) { return touched_[key] + steps <= step_; });
  }

  void Clear() {
    entries.clear();
    sightings_.clear();
  }

  std::unordered_map<Key, PlainEntry> entries;
  uint64_t evicted = 0, refused = 0;

 private:
  int64_t Room() const {
    return (options_.max_size > 0 ? options_.max_size : 1 << 30) -
           static_cast<int64_t>(entries.size());
  }

  Listing Evict(int64_t count) {
    if (count <= 0 || options_.eviction == kv::Eviction::kNone) return {};
    std::vector<std::pair<uint64_t, Key>> ranked;
    for (const auto& [key, entry] : entries) {
      if (touched_[key] != step_) ranked.emplace_back(entry.score, key);
    }
    const auto end = ranked.begin() + std::min<int64_t>(count, ranked.size());
    std::nth_element(ranked.begin(), end, ranked.end());
    Listing gone;
    for (auto victim = ranked.begin(); victim != end; ++victim)
      gone[victim->second] = entries.extract(victim->second).mapped();
    evicted += gone.size();
    return gone;
  }

  kv::TableOptions options_;
  uint64_t step_ = 0;
  std::unordered_map<Key, uint64_t> touched_;
  std::unordered_map<Key, int64_t> sightings_;
};

}  // namespace test
