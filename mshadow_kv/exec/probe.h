/// \file
/// The hash and the probe loop of every table.
#pragma once

#include <ctime>

#include "../core/bits.h"
#include "../core/number.h"

namespace mshadow::detail {

template <typename Key>
inline constexpr bool kIsKey = std::is_integral_v<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8);

/// Two multiplications between folds of the upper half into the lower. A fold undoes itself, so the
/// same steps with the factor's inverse undo them all.
template <typename Word>
MSHADOW_XINLINE constexpr Word FoldAndMultiply(Word word, Word factor) {
  constexpr int kHalf = 4 * sizeof(Word);
  word = (word ^ word >> kHalf) * factor;
  word = (word ^ word >> kHalf) * factor;
  return word ^ word >> kHalf;
}

/// Odd, and known to let every input bit move every output bit.
template <typename Word>
inline constexpr auto kHashFactor =
    static_cast<Word>(sizeof(Word) == 8 ? 0xd6e8feb86659fd93ULL : 0x45d9f3bU);
template <typename Word>
inline constexpr auto kHashInverse =
    static_cast<Word>(sizeof(Word) == 8 ? 0xcfee444d8b59a89bULL : 0x119de1f3U);

/// One of many hash functions. A structure that hands out keys in the order of their hashes would
/// crowd them into a corner of another with the same function, so each draws its own.
struct Hasher {
  /// Tests set it, to make keys with chosen hashes.
  static inline uint32_t forced_salt = 0;

  uint32_t salt;

  /// By the clock too, as keys pass between processes.
  static Hasher Draw() {
    static uint64_t draws = 0;
    if (forced_salt != 0) return {forced_salt};
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t draw = __atomic_add_fetch(&draws, 1, __ATOMIC_RELAXED);
    return {static_cast<uint32_t>(Mix(draw, now.tv_sec * 1000000000 + now.tv_nsec))};
  }

  /// A bijection, so a table may hold hashes in place of keys.
  template <typename Key>
  MSHADOW_XINLINE BitsOf<Key> operator()(Key key) const {
    using Word = BitsOf<Key>;
    return FoldAndMultiply<Word>(static_cast<Word>(key) ^ salt, kHashFactor<Word>);
  }

  template <typename Key>
  MSHADOW_XINLINE Key KeyOf(BitsOf<Key> hash) const {
    using Word = BitsOf<Key>;
    return static_cast<Key>(FoldAndMultiply<Word>(hash, kHashInverse<Word>) ^ salt);
  }

  /// A key's hash with its bytes reversed. Grouping by a tag's low bytes gathers the keys that have
  /// neighbouring homes in a table, while its high bytes still spread them over a small one.
  template <typename Key>
  MSHADOW_XINLINE BitsOf<Key> TagOf(Key key) const {
    return ReverseBytes((*this)(key));
  }
};

/// The first of `count` places for a hash, which its upper bits choose.
template <typename Word, typename Count>
MSHADOW_XINLINE Count HomeOf(Word hash, Count count) {
  if constexpr (sizeof(Word) == 4 && sizeof(Count) == 4) {
    return static_cast<Count>(uint64_t{hash} * count >> 32);
  } else {
    return static_cast<Count>(MulHigh(uint64_t{hash} << (64 - 8 * sizeof(Word)), count));
  }
}

/// Visits places from `first` on, each at most once, until `done(place)`. They are `step` apart,
/// which is at most `count`.
template <typename Count, typename Visit>
MSHADOW_XINLINE void ProbeFrom(Count first, Count count, const Visit& done, Given<Count> step = 1) {
  MSHADOW_ROLLED
  for (Count at = first; !done(at);) {
    at += at < count - step ? step : step - count;
    if (at == first) return;
  }
}

/// The same from the home of `hash`.
template <typename Word, typename Count, typename Visit>
MSHADOW_XINLINE void Probe(Word hash, Count count, const Visit& done, Given<Count> step = 1) {
  ProbeFrom(HomeOf(hash, count), count, done, step);
}

}  // namespace mshadow::detail
