/// \file
/// One block's part in a radix pass: counting digits, and moving a tile to its places.
#pragma once

#include "../exec/block.cuh"
#include "../exec/packet.h"
#include "order.h"

namespace mshadow::detail {

/// Items [begin, begin + length) of a list.
struct alignas(8) Span {
  uint32_t begin, length;
};

/// How many pairs fit where `words` 64-bit ones would, but no more than that.
template <typename Key, typename Value>
constexpr int PairsIn(int words) {
  return static_cast<int>(words * 8 /
                          Max<size_t>(8, sizeof(Key) + (kHasValue<Value> ? sizeof(Value) : 0)));
}

/// The lanes whose digit equals this lane's. Ballots outrun `__match_any_sync`, whose time grows
/// with the number of distinct values.
__device__ inline unsigned MatchDigit(uint32_t digit) {
  // The bits of a byte become predicates in one instruction. Spread over two, they leave some
  // predicates free: given all seven to fill, ptxas 13.0 can fail to allocate the rest.
  const uint32_t spread = digit * 0x1001;
  unsigned same[kRadixBits];
  MSHADOW_UNROLL
  for (int bit = 0; bit < kRadixBits; ++bit) {
    // Spelled out, here and below, because these instructions bound the whole sort.
    asm volatile(
        "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff;"
        "  @!set not.b32 %0, %0; }"
        : "=r"(same[bit])
        : "r"(spread & (1U << (bit / 4 * 16 + bit % 4))));
  }
  const auto all = [](unsigned a, unsigned b, unsigned c) {
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  };
  return all(all(same[0], same[1], same[2]), all(same[3], same[4], same[5]), same[6] & same[7]);
}

/// Thread d of the block looks after digit d, wherever a function takes or gives a number a digit.
///
/// A block that has a multiprocessor to itself is `alone`: it has registers to spare, and no other
/// block to hide its waits.
template <int threads, int items, bool alone, typename Key, typename Value>
class RadixBlock {
  static_assert(threads >= kRadix);
  static constexpr int kWarps = threads / kWarpSize;

 public:
  static constexpr int kThreads = threads;
  static constexpr int kTile = threads * items;
  /// A thread takes fewer than `items` in steps of this many.
  static constexpr int kStep = 2;

  struct Storage {
    Key keys[kTile];
    Value values[kHasValue<Value> ? kTile : 1];
    alignas(16) uint16_t warp_counts[kWarps][kRadix];
    uint32_t per_digit[2][kRadix];
  };

  /// A digit's items in a staged tile.
  struct Bin {
    uint32_t start, count;
  };

  /// Each thread takes up to `rounds` items of a tile. The storage is the kernel's dynamic memory.
  __device__ explicit RadixBlock(Digit<Key> digit, int rounds = items)
      : shared_(DynamicShared<Storage>()), digit_(digit), rounds_(rounds) {}

  __device__ static bool HasDigit() { return threadIdx.x < kRadix; }

  /// Counts the digits of [begin, end) a tile at a time, and returns the totals. After each tile it
  /// calls `visit(span, before)` with the counts of the tiles before that one.
  template <typename Input, typename Visit>
  __device__ uint32_t Count(const Input& input, int64_t begin, int64_t end,
                            const Visit& visit) const {
    __syncthreads();
    if (HasDigit()) shared_.per_digit[0][threadIdx.x] = shared_.per_digit[1][threadIdx.x] = 0;
    __syncthreads();
    uint32_t total = 0;
    // Two sets of counters take turns, so that one barrier a tile is enough.
    for (int turn = 0; begin < end; begin += kTile, turn ^= 1) {
      const int size = static_cast<int>(Min<int64_t>(kTile, end - begin));
      uint32_t* counts = shared_.per_digit[turn];
      const auto keys = Decode(input, LoadKeys(input, begin, size), Held(size));
      ForEachItem(size, [&](int k, int /*i*/) { atomicAdd(&counts[digit_(keys[k])], 1U); });
      __syncthreads();
      if (!HasDigit()) continue;
      visit(Span{static_cast<uint32_t>(begin), static_cast<uint32_t>(size)}, total);
      total += counts[threadIdx.x];
      counts[threadIdx.x] = 0;
    }
    return total;
  }

  /// Where the items of chunk `mine` go, for each digit, given the counts of all `chunks` chunks.
  template <typename Counter>
  __device__ uint32_t Start(const Counter* counts, int chunks, int mine) const {
    // A row of counts is read by a quarter as many threads as digits, four each.
    constexpr int kReaders = kRadix / 4;
    if (HasDigit()) shared_.per_digit[0][threadIdx.x] = shared_.per_digit[1][threadIdx.x] = 0;
    uint32_t before[4] = {}, total[4] = {};
    const int column = static_cast<int>(threadIdx.x % kReaders);
#pragma unroll 8
    for (int chunk = static_cast<int>(threadIdx.x / kReaders); chunk < chunks;
         chunk += threads / kReaders) {
      const auto row = LoadPacket<4>(counts + chunk * kRadix + column * 4);
      MSHADOW_UNROLL
      for (int i = 0; i < 4; ++i) {
        total[i] += row[i];
        before[i] += chunk < mine ? row[i] : 0;
      }
    }
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < 4; ++i) {
      atomicAdd(&shared_.per_digit[0][column * 4 + i], before[i]);
      atomicAdd(&shared_.per_digit[1][column * 4 + i], total[i]);
    }
    __syncthreads();
    const uint32_t lower_digits =
        BlockPrefixSum(HasDigit() ? shared_.per_digit[1][threadIdx.x] : 0).before;
    return HasDigit() ? lower_digits + shared_.per_digit[0][threadIdx.x] : 0;
  }

  /// Puts `size` pairs from `begin` into shared memory, in the order of their digits.
  template <typename Input>
  __device__ Bin Stage(const Input& input, int64_t begin, int size) const {
    const auto loaded = LoadKeys(input, begin, size);
    Value values[items] = {};
    const auto load_values = [&] {
      ForEachItem(size, [&](int k, int i) { values[k] = input.value(begin + i); });
    };
    if constexpr (kEarlyValues) load_values();
    const auto keys = Decode(input, loaded, Held(size));
    // First the digit, then below it the place among the warp's equal digits. What pads a short
    // tile takes the last digit, and so the last places.
    auto places = Splat<items, uint32_t>(kRadix - 1);
    ForEachItem(size, [&](int k, int /*i*/) { places[k] = digit_(keys[k]); });

    uint16_t* counts = shared_.warp_counts[Warp()];
    reinterpret_cast<uint4*>(counts)[Lane()] = {};
    __syncwarp();
    ForEachRound([&](int k) {
      const uint32_t digit = places[k];
      const unsigned peers = MatchDigit(digit);
      const uint32_t place = counts[digit] + __popc(peers & LanesBelow());
      __syncwarp();
      if ((peers & ~LanesBelow() << 1) == 0) counts[digit] = static_cast<uint16_t>(place + 1);
      __syncwarp();
      places[k] = digit * 0x10000 + place;
    });
    Bin bin = PlaceWarps();
    if (threadIdx.x == kRadix - 1) bin.count -= rounds_ * threads - size;

    ForEachRound([&](int k) {
      places[k] = counts[places[k] >> 16] + (places[k] & 0xffffU);
      shared_.keys[places[k]] = keys[k];
    });
    if constexpr (kHasValue<Value>) {
      if constexpr (!kEarlyValues) load_values();
      ForEachItem(size, [&](int k, int /*i*/) { shared_.values[places[k]] = values[k]; });
    }
    return bin;
  }

  /// Writes the staged tile, each digit's items from `start` on.
  __device__ void Write(const Pairs<Key, Value>& out, int size, Bin bin, uint32_t start) const {
    uint32_t* shifts = shared_.per_digit[0];
    if (HasDigit()) shifts[threadIdx.x] = start - bin.start;
    __syncthreads();
    ForEachItem(size, [&](int /*k*/, int i) {
      const Key key = shared_.keys[i];
      out.Put(shifts[digit_(key)] + static_cast<uint32_t>(i), key,
              shared_.values[kHasValue<Value> ? i : 0]);
    });
  }

 private:
  /// Whether the values arrive while the keys are ranked.
  static constexpr bool kEarlyValues = kHasValue<Value> && alone;

  /// A warp holds a stretch of the tile, so its items rank in order: by `k`, then by lane.
  __device__ int Position(int k) const { return (Warp() * rounds_ + k) * kWarpSize + Lane(); }

  /// How many items of a tile of `size` this thread holds.
  __device__ int Held(int size) const {
    return Min(rounds_, (size - Position(0) + kWarpSize - 1) / kWarpSize);
  }

  template <typename Input>
  __device__ auto LoadKeys(const Input& input, int64_t begin, int size) const {
    Packet<decltype(input.key(0)), items> loaded{};
    ForEachItem(size, [&](int k, int i) { loaded[k] = input.key(begin + i); });
    return loaded;
  }

  template <typename Body>
  __device__ void ForEachRound(const Body& body) const {
    MSHADOW_UNROLL
    for (int k = 0; k < items; ++k) {
      if (k > 0 && k % kStep == 0 && k >= rounds_) break;
      body(k);
    }
  }

  template <typename Body>
  __device__ void ForEachItem(int size, const Body& body) const {
    if (!alone && size == kTile) {
      ForEachRound([&](int k) { body(k, Position(k)); });
    } else {
      ForEachRound([&](int k) {
        if (Position(k) < size) body(k, Position(k));
      });
    }
  }

  /// Turns each warp's count of a digit into the place of its first such item.
  __device__ Bin PlaceWarps() const {
    __syncthreads();
    uint32_t count = 0;
    if (HasDigit()) {
      MSHADOW_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) count += shared_.warp_counts[warp][threadIdx.x];
    }
    const uint32_t start = BlockPrefixSum(count).before;
    if (HasDigit()) {
      uint32_t place = start;
      MSHADOW_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) {
        const uint32_t here = shared_.warp_counts[warp][threadIdx.x];
        shared_.warp_counts[warp][threadIdx.x] = static_cast<uint16_t>(place);
        place += here;
      }
    }
    __syncthreads();
    return {start, count};
  }

  Storage& shared_;
  Digit<Key> digit_;
  int rounds_;
};

}  // namespace mshadow::detail
