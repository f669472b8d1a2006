/// \file
/// One block's part in a radix pass: counting digits, and moving a tile to its places.
#pragma once

#include "../exec/block.cuh"
#include "../exec/packet.h"
#include "order.h"

namespace mshadow::detail {

/// The lanes whose digit equals this lane's. Ballots outrun `__match_any_sync`, whose time grows
/// with the number of distinct values.
__device__ inline unsigned MatchDigit(uint32_t digit) {
  unsigned same[kRadixBits];
  MSHADOW_UNROLL
  for (int bit = 0; bit < kRadixBits; ++bit) {
    // Spelled out, here and below, because these instructions bound the whole sort.
    asm volatile(
        "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff;"
        "  @!set not.b32 %0, %0; }"
        : "=r"(same[bit])
        : "r"(digit & (1U << bit)));
  }
  const auto all = [](unsigned a, unsigned b, unsigned c) {
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  };
  return all(all(same[0], same[1], same[2]), all(same[3], same[4], same[5]), same[6] & same[7]);
}

/// Thread d of the block looks after digit d, wherever a function takes or gives a number a digit.
template <int threads, int items, typename Key, typename Value>
class RadixBlock {
  static_assert(threads >= kRadix);
  static constexpr int kWarps = threads / kWarpSize;

 public:
  static constexpr int kTile = threads * items;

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

  __device__ RadixBlock(Storage& shared, Digit<Key> digit) : shared_(shared), digit_(digit) {}

  __device__ static bool HasDigit() { return threadIdx.x < kRadix; }

  /// How many keys of [begin, end) have each digit.
  template <typename Input>
  __device__ uint32_t Count(const Input& input, int64_t begin, int64_t end) const {
    uint32_t* counts = shared_.per_digit[0];
    if (HasDigit()) counts[threadIdx.x] = 0;
    __syncthreads();
    for (; begin < end; begin += kTile) {
      const int size = static_cast<int>(Min<int64_t>(kTile, end - begin));
      decltype(input.key(0)) keys[items] = {};
      ForEachItem(size, [&](int k, int i) { keys[k] = input.key(begin + i); });
      ForEachItem(
          size, [&](int k, int /*i*/) { atomicAdd(&counts[digit_(Decode(input, keys[k]))], 1U); });
    }
    __syncthreads();
    return HasDigit() ? counts[threadIdx.x] : 0;
  }

  /// Where the items of chunk `mine` go, for each digit, given the counts of all `chunks` chunks.
  __device__ uint32_t Start(const uint32_t* counts, int chunks, int mine) const {
    // A row of counts is read by a quarter as many threads as digits, 16 bytes each.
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
    decltype(input.key(0)) loaded[items] = {};
    Value values[items] = {};
    ForEachItem(size, [&](int k, int i) { loaded[k] = input.key(begin + i); });
    const auto load_values = [&] {
      ForEachItem(size, [&](int k, int i) { values[k] = input.value(begin + i); });
    };
    if constexpr (kEarlyValues) load_values();
    Key keys[items] = {};
    // First the digit, then below it the place among the warp's equal digits. What pads a short
    // tile takes the last digit, and so the last places.
    auto places = Splat<items, uint32_t>(kRadix - 1);
    ForEachItem(size,
                [&](int k, int /*i*/) { places[k] = digit_(keys[k] = Decode(input, loaded[k])); });

    uint16_t* counts = shared_.warp_counts[Warp()];
    reinterpret_cast<uint4*>(counts)[Lane()] = {};
    __syncwarp();
    MSHADOW_UNROLL
    for (int k = 0; k < items; ++k) {
      const uint32_t digit = places[k];
      const unsigned peers = MatchDigit(digit);
      const uint32_t place = counts[digit] + __popc(peers & LanesBelow());
      __syncwarp();
      if ((peers & ~LanesBelow() << 1) == 0) counts[digit] = static_cast<uint16_t>(place + 1);
      __syncwarp();
      places[k] = digit * 0x10000 + place;
    }
    Bin bin = PlaceWarps();
    if (threadIdx.x == kRadix - 1) bin.count -= kTile - size;

    MSHADOW_UNROLL
    for (int k = 0; k < items; ++k) {
      places[k] = counts[places[k] >> 16] + (places[k] & 0xffffU);
      shared_.keys[places[k]] = keys[k];
    }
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
  /// Few items leave registers for the values to arrive while the keys are ranked.
  static constexpr bool kEarlyValues = kHasValue<Value> && items <= 8;

  /// A warp holds a stretch of the tile, so its items rank in order: by `k`, then by lane.
  __device__ static int Position(int k) { return (Warp() * items + k) * kWarpSize + Lane(); }

  template <typename Body>
  __device__ static void ForEachItem(int size, const Body& body) {
    if (items > 8 && size == kTile) {
      MSHADOW_UNROLL
      for (int k = 0; k < items; ++k) body(k, Position(k));
    } else {
      MSHADOW_UNROLL
      for (int k = 0; k < items; ++k) {
        if (Position(k) < size) body(k, Position(k));
      }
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
};

}  // namespace mshadow::detail
