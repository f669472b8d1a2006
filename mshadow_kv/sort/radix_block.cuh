/// \file
/// One block's part in a radix pass: moving a tile to its places.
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
/// A thread takes an item in each *round*. Rounds go by steps of `step`, whose loads overlap, and a
/// tile of 64-bit pairs takes `steps` of those at most.
template <int threads, int step, int steps, typename Key, typename Value>
class RadixBlock {
  static_assert(threads >= kRadix);
  static constexpr int kWarps = threads / kWarpSize;
  static constexpr int kItems = step * PairsIn<Key, Value>(steps);

 public:
  static constexpr int kThreads = threads;
  static constexpr int kTile = threads * kItems;
  /// What the block takes in one step. Other sizes of tile are padded to a multiple.
  static constexpr int kGrain = threads * step;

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

  /// For a tile of `size` items. The storage is the kernel's dynamic memory.
  __device__ RadixBlock(Digit<Key> digit, int size)
      : digit_(digit), size_(size), rounds_((size + kGrain - 1) / kGrain * step) {}

  __device__ static bool HasDigit() { return threadIdx.x < kRadix; }

  /// Where the items of chunk `mine` go, for each digit, given a row of counts for each of `chunks`
  /// chunks. `read(i, four)` reads the counts from the ith on, or returns false to be asked again.
  template <typename Read>
  __device__ static uint32_t Start(int chunks, int mine, const Read& read) {
    auto& sums = Shared().per_digit;
    constexpr int kReaders = kRadix / 4;
    if (HasDigit()) sums[0][threadIdx.x] = sums[1][threadIdx.x] = 0;
    const int column = static_cast<int>(threadIdx.x % kReaders);
    Packet<uint32_t, 4> before, total;
    // Starting over, and not waiting at each row, lets the loads overlap.
    for (bool complete = false; !complete;) {
      complete = true;
      before = total = {};
#pragma unroll 8
      for (int chunk = static_cast<int>(threadIdx.x / kReaders); chunk < chunks;
           chunk += threads / kReaders) {
        Packet<uint32_t, 4> four;
        complete &= read(chunk * kRadix + column * 4, four);
        total += four;
        if (chunk < mine) before += four;
      }
    }
    __syncthreads();
    MSHADOW_UNROLL
    for (int i = 0; i < 4; ++i) {
      atomicAdd(&sums[0][column * 4 + i], before[i]);
      atomicAdd(&sums[1][column * 4 + i], total[i]);
    }
    __syncthreads();
    const uint32_t lower_digits = BlockPrefixSum(HasDigit() ? sums[1][threadIdx.x] : 0).before;
    return HasDigit() ? lower_digits + sums[0][threadIdx.x] : 0;
  }

  /// Puts the pairs from `begin` into shared memory, in the order of their digits. It calls
  /// `counted(count)` for each digit as soon as that is known.
  template <typename Input, typename Counted>
  __device__ Bin Stage(const Input& input, int64_t begin, const Counted& counted) const {
    Packet<decltype(input.key(0)), kItems> loaded{};
    ForEachItem([&](int k, int i) { loaded[k] = input.key(begin + i); });
    const int held = Held();
    const auto keys = Decode(input, loaded, held);

    // First the digit, then below it the place among the warp's equal digits. What pads the tile
    // takes the last digit, and so the last places.
    Packet<uint32_t, kItems> places;
    uint16_t* counts = Shared().warp_counts[Warp()];
    reinterpret_cast<uint4*>(counts)[Lane()] = {};
    __syncwarp();
    ForEachRound([&](int k) {
      const uint32_t digit = k < held ? digit_(keys[k]) : kRadix - 1;
      const unsigned peers = MatchDigit(digit);
      const uint32_t place = counts[digit] + __popc(peers & LanesBelow());
      __syncwarp();
      if ((peers & ~LanesBelow() << 1) == 0) counts[digit] = static_cast<uint16_t>(place + 1);
      __syncwarp();
      places[k] = digit * 0x10000 + place;
    });

    // Values from memory arrive while the keys are placed. Computed ones would only hold registers.
    constexpr bool kLoadsValues = std::is_same_v<Input, Pairs<Key, Value>>;
    Value values[kItems] = {};
    const auto take_values = [&] {
      ForEachItem([&](int k, int i) { values[k] = input.value(begin + i); });
    };
    if constexpr (kHasValue<Value> && kLoadsValues) take_values();
    const Bin bin = PlaceWarps(counted);
    ForEachRound([&](int k) {
      places[k] = counts[places[k] >> 16] + (places[k] & 0xffffU);
      Shared().keys[places[k]] = keys[k];
    });
    if constexpr (kHasValue<Value>) {
      if constexpr (!kLoadsValues) take_values();
      ForEachRound([&](int k) { Shared().values[places[k]] = values[k]; });
    }
    return bin;
  }

  /// Writes the staged tile, each digit's items from `start` on.
  __device__ void Write(const Pairs<Key, Value>& out, Bin bin, uint32_t start) const {
    uint32_t* shifts = Shared().per_digit[0];
    if (HasDigit()) shifts[threadIdx.x] = start - bin.start;
    __syncthreads();
    const int held = Held();
    ForEachStep([&](int first) {
      Key keys[step];
      Value values[step];
      uint32_t places[step];
      // The padding is read too, as a branch would hold up the next loads.
      MSHADOW_UNROLL
      for (int k = 0; k < step; ++k) {
        const int i = Position(first + k);
        keys[k] = Shared().keys[i];
        values[k] = Shared().values[kHasValue<Value> ? i : 0];
        places[k] = shifts[digit_(keys[k])] + static_cast<uint32_t>(i);
      }
      MSHADOW_UNROLL
      for (int k = 0; k < step; ++k) {
        if (first + k < held) out.Put(places[k], keys[k], values[k]);
      }
    });
  }

 private:
  __device__ static Storage& Shared() { return DynamicShared<Storage>(); }

  /// A warp holds a stretch of the tile, so its items rank in order: by `k`, then by lane.
  __device__ int Position(int k) const { return (Warp() * rounds_ + k) * kWarpSize + Lane(); }

  /// How many of this thread's rounds have an item.
  __device__ int Held() const {
    return Min(rounds_, (size_ - Position(0) + kWarpSize - 1) / kWarpSize);
  }

  template <typename Body>
  __device__ void ForEachStep(const Body& body) const {
    MSHADOW_UNROLL
    for (int first = 0; first < kItems; first += step) {
      if (first > 0 && first >= rounds_) break;
      body(first);
    }
  }

  template <typename Body>
  __device__ void ForEachRound(const Body& body) const {
    ForEachStep([&](int first) {
      MSHADOW_UNROLL
      for (int k = 0; k < step; ++k) body(first + k);
    });
  }

  template <typename Body>
  __device__ void ForEachItem(const Body& body) const {
    ForEachRound([&](int k) {
      if (Position(k) < size_) body(k, Position(k));
    });
  }

  /// Turns each warp's count of a digit into the place of its first such item.
  template <typename Counted>
  __device__ Bin PlaceWarps(const Counted& counted) const {
    __syncthreads();
    uint32_t count = 0;
    if (HasDigit()) {
      MSHADOW_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) count += Shared().warp_counts[warp][threadIdx.x];
      if (threadIdx.x == kRadix - 1) count -= rounds_ * threads - size_;
      counted(count);
    }
    const uint32_t start = BlockPrefixSum(count).before;
    if (HasDigit()) {
      uint32_t place = start;
      MSHADOW_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) {
        const uint32_t here = Shared().warp_counts[warp][threadIdx.x];
        Shared().warp_counts[warp][threadIdx.x] = static_cast<uint16_t>(place);
        place += here;
      }
    }
    __syncthreads();
    return {start, count};
  }

  Digit<Key> digit_;
  int size_, rounds_;
};

}  // namespace mshadow::detail
