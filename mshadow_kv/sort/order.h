/// \file
/// The order of keys, and the arrays that sorts move.
#pragma once

#include "../core/number.h"
#include "../exec/packet.h"

namespace mshadow::detail {

/// Maps keys to unsigned ranks that compare as the keys should: -0 equals +0, and all NaNs are
/// equal and greatest.
template <typename Key>
class KeyOrder {
  static_assert(kIsNumber<Key>, "keys must be numbers");
  using Bits = BitsOf<Key>;
  static constexpr Bits kSign = kSignBit<Key>;
  static constexpr Bits kOnes = kHighest<Bits>;

 public:
  /// At least a word wide, which is what the GPU computes in.
  using Rank = std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>;

  MSHADOW_XINLINE explicit KeyOrder(bool ascending = true)
      : flip_((ascending ? Bits{0} : kOnes) ^ (std::is_unsigned_v<Key> ? Bits{0} : kSign)) {}

  MSHADOW_XINLINE Rank operator()(Key key) const {
    const Bits bits = Canonical(key);
    return static_cast<Bits>(bits ^ Inversion(bits) ^ flip_);
  }

  /// The key of a rank. It loses the sign of a zero and the payload of a NaN.
  MSHADOW_XINLINE Key KeyOf(Rank rank) const {
    const Bits bits = rank ^ flip_;
    return BitCast<Key>(static_cast<Bits>(bits ^ Inversion(bits)));
  }

  /// Whether KeyOf() gives this key back, bit for bit.
  MSHADOW_XINLINE static bool Recoverable(Key key) { return Canonical(key) == BitCast<Bits>(key); }

 private:
  /// The bits of `key`, with one pattern for both zeros and one for all NaNs.
  MSHADOW_XINLINE static Bits Canonical(Key key) {
#ifdef __CUDA_ARCH__
    // CUDA defines an addition to give exactly those. As assembly, no flag flushes subnormals.
    if constexpr (std::is_same_v<Key, float>) {
      asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(key));
      return BitCast<Bits>(key);
    }
#endif
    const auto bits = BitCast<Bits>(key);
    if (IsNan(key)) return kSign - 1;
    return kIsReal<Key> && bits == kSign ? 0 : bits;
  }

  /// The bits to invert so that a real number compares as a signed integer does.
  MSHADOW_XINLINE static Bits Inversion(Bits bits) {
    const auto sign_fill = static_cast<std::make_signed_t<Bits>>(bits) >> (8 * sizeof(Bits) - 1);
    return kIsReal<Key> ? sign_fill & (kSign - 1) : 0;
  }

  Bits flip_;
};

/// A radix sort takes ranks a byte at a time.
inline constexpr int kRadixBits = 8;
inline constexpr int kRadix = 1 << kRadixBits;

/// For SortJob::needed.
inline constexpr uint32_t kEveryByte = 0xff;

/// One byte of a key's rank.
template <typename Key>
struct Digit {
  KeyOrder<Key> order;
  int byte;

  MSHADOW_XINLINE uint32_t operator()(Key key) const {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Key) <= 4) return __byte_perm(order(key), 0, 0x4440 + byte);
#endif
    return static_cast<uint32_t>(order(key) >> (byte * kRadixBits)) % kRadix;
  }
};

/// The value of a sort that has only keys.
struct NoValue {};

template <typename Value>
inline constexpr bool kHasValue = !std::is_same_v<Value, NoValue>;

/// Keys and values in parallel arrays. A sort's input is this, or anything else with `key(i)` and
/// `value(i)`, which may run more than once for an i.
template <typename Key, typename Value>
struct Pairs {
  Key* keys;
  Value* values;

  template <typename Call>
  static Pairs InScratch(Call& call, int64_t n) {
    return {call.template Scratch<Key>(n), call.template Scratch<Value>(kHasValue<Value> ? n : 0)};
  }

  MSHADOW_XINLINE Key key(int64_t i) const { return keys[i]; }
  MSHADOW_XINLINE Value value([[maybe_unused]] int64_t i) const {
    if constexpr (kHasValue<Value>) {
      return values[i];
    } else {
      return {};
    }
  }
  MSHADOW_XINLINE void Put(int64_t i, Key key, [[maybe_unused]] Value value) const {
    keys[i] = key;
    if constexpr (kHasValue<Value>) values[i] = value;
  }
  MSHADOW_XINLINE Pairs From(int64_t first) const {
    return {keys + first, kHasValue<Value> ? values + first : values};
  }
};

/// An input whose values are the keys' positions.
template <typename Key, typename Position>
struct Numbered {
  const Key* keys;

  MSHADOW_XINLINE Key key(int64_t i) const { return keys[i]; }
  MSHADOW_XINLINE Position value(int64_t i) const { return static_cast<Position>(i); }
};

/// Turns what an input's `key(i)` gave into keys, of which the first `count` are wanted. An input
/// that overloads it lets a thread start all its loads before it decodes the first.
template <typename Input, typename Key, int n>
MSHADOW_XINLINE Packet<Key, n> Decode(const Input& /*input*/, const Packet<Key, n>& keys,
                                      int /*count*/) {
  return keys;
}

/// How many of a job's `passes` its keys need. An input that knows on the device overloads it.
template <typename Input>
MSHADOW_XINLINE int PassesFor(const Input& /*input*/, int passes) {
  return passes;
}

template <typename Input>
MSHADOW_XINLINE auto KeyAt(const Input& input, int64_t i) {
  return Decode(input, Splat<1>(input.key(i)), 1)[0];
}

/// A stable sort of `n` pairs. An input of type Pairs may be the output; no other may read it.
template <typename Key, typename Value, typename Input>
struct SortJob {
  static constexpr bool kInPlace = std::is_same_v<Input, Pairs<Key, Value>>;

  Input input;
  Pairs<Key, Value> output;
  int64_t n;
  KeyOrder<Key> order = KeyOrder<Key>();
  int bits = 8 * sizeof(Key);  ///< Those of a rank that must count. Higher ones may or may not.
  /// Optional, and on the device: a bit for each byte of the ranks that needs sorting. With none,
  /// nothing is done.
  const uint32_t* needed = nullptr;

  /// A radix sort in place needs an even number of passes, to end where it began.
  int Passes() const {
    return static_cast<int>(RoundUp(CeilDiv(Max(bits, 1), kRadixBits), kInPlace ? 2 : 1));
  }

  /// Room for what the passes need beside the output.
  template <typename Call>
  Pairs<Key, Value> Spare(Call& call) const {
    return Pairs<Key, Value>::InScratch(call, Passes() > 1 ? n : 0);
  }

  /// What radix pass `pass` writes, so that the last one writes the output.
  Pairs<Key, Value> Target(int pass, const Pairs<Key, Value>& spare) const {
    return (Passes() - pass) % 2 == 1 ? output : spare;
  }

  MSHADOW_XINLINE bool Skipped() const { return needed != nullptr && *needed == 0; }
};

template <typename Key, typename Value>
SortJob<Key, Value, Pairs<Key, Value>> InPlace(const Pairs<Key, Value>& pairs, int64_t n,
                                               bool ascending, const uint32_t* needed = nullptr) {
  return {pairs, pairs, n, KeyOrder<Key>(ascending), 8 * sizeof(Key), needed};
}

}  // namespace mshadow::detail
