/// \file
/// The radix sort for segments of any length. One reading of the keys counts the digits of every
/// pass. A tile then learns its places by a *look-back* at the counts of the tiles before it.
#pragma once

#include "../exec/mailbox.cuh"
#include "radix.cuh"
#include "radix_chunks.cuh"

namespace mshadow::detail {

/// Its loops carry only an index. Given a pointer that steps, or a tile read a round ahead,
/// nvcc 13.0 never finishes.
template <typename Key, typename Value, typename Chunks>
struct StreamingRadix {
  /// Two blocks share a multiprocessor, so that one ranks while the other moves data. With 512
  /// threads of 12 or 16 items they were 11% or 3% slower.
  using Block = RadixBlock<kRadix, 4, (kSureSharedBytes > (72 << 10) ? 8 : 7), Key, Value>;
  using Box = Mailbox<uint32_t>;
  static constexpr int kBlocksEach = 2;
  /// A sort in place takes two passes at least.
  static constexpr int kBytes = Max<int>(2, sizeof(Key));
  static_assert(sizeof(typename Block::Storage) <= kSureSharedBytes);

  Chunks chunks;
  /// A row of digits for each tile: first its counts, and then where its items end.
  Box* boxes;
  /// A row of digits for each chunk and byte. A segment's counts add up in its first chunk's.
  uint32_t* counts;

  static StreamingRadix InScratch(Call<gpu>& call, const Chunks& chunks, int64_t most_chunks,
                                  int64_t most_tiles) {
    return {chunks, call.Scratch<Box>(most_tiles * kRadix),
            call.Scratch<uint32_t>(most_chunks * kBytes * kRadix)};
  }

  __device__ bool empty() const { return chunks.size() == 0; }

  template <typename Input>
  __device__ void Prepare(const Input& input, KeyOrder<Key> order, uint32_t bytes) const {
    const uint32_t count = chunks.size(), tiles = chunks.tile_count();
    for (uint32_t c = blockIdx.x; c < count; c += gridDim.x) {
      for (int byte = 0; byte < kBytes; ++byte) CountOf(c, byte) = 0;
    }
    SyncGrid();
    for (uint32_t t = blockIdx.x; t < tiles; t += gridDim.x) BoxOf(t).Clear();
    for (uint32_t c = blockIdx.x; c < count; c += gridDim.x) {
      chunks.ListTiles(c);
      Count(input, order, bytes, chunks[c]);
    }
    SyncGrid();
  }

  /// Blocks take neighbouring tiles at the same time, so that their short writes join up in the L2
  /// cache before they reach memory.
  template <typename Input>
  __device__ void Pass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit,
                       int pass) const {
    const uint32_t count = chunks.tile_count();
    const uint32_t counted = 2 * pass + 1, placed = counted + 1;
    for (uint32_t t = blockIdx.x; t < count; t += gridDim.x) {
      const RadixTile tile = chunks.tile(t);
      const Block block(digit, static_cast<int>(tile.span.length));
      const auto bin = block.Stage(from, tile.span.begin, [&](uint32_t items) {
        if (!tile.is_first) BoxOf(t).Put(items, counted);
      });
      const uint32_t start =
          tile.is_first
              ? tile.span.begin + BlockPrefixSum(CountOf(tile.first_chunk, digit.byte)).before
              : LookBack(t, counted);
      BoxOf(t).Put(start + bin.count, placed);
      block.Write(to, bin, start);
    }
  }

 private:
  /// These two are of this thread's digit.
  __device__ Box& BoxOf(int64_t tile) const { return boxes[tile * kRadix + threadIdx.x]; }
  __device__ uint32_t& CountOf(int64_t chunk, int byte) const {
    return counts[(chunk * kBytes + byte) * kRadix + threadIdx.x];
  }

  /// Where a digit's items end in the tile before `tile`. All blocks are resident and take their
  /// tiles in order, so no wait is endless. Reading four tiles at a time was 4% slower.
  __device__ uint32_t LookBack(uint32_t tile, uint32_t counted) const {
    for (uint32_t sum = 0;;) {
      const auto [value, stamp] = BoxOf(--tile).AwaitAtLeast(counted);
      sum += value;
      if (stamp != counted) return sum;
    }
  }

  template <typename Input>
  __device__ void Count(const Input& input, KeyOrder<Key> order, uint32_t bytes,
                        Chunk chunk) const {
    // Loads in flight for each thread. Counting 2^26 keys took 1% longer with 16, and 6% with 64.
    constexpr int kItems = 32, kThreads = Block::kThreads;
    // Padding is counted too, past the last digit. A branch for each atomic took 50% longer.
    auto& tally = DynamicShared<uint32_t[kBytes][kRadix + 1]>();
    for (int byte = 0; byte < kBytes; ++byte) tally[byte][threadIdx.x] = 0;
    __syncthreads();
    for (int64_t i = int64_t{chunk.begin} + threadIdx.x; i < chunk.end; i += kItems * kThreads) {
      const auto held = static_cast<int>(Min<int64_t>(kItems, CeilDiv(chunk.end - i, kThreads)));
      Packet<decltype(input.key(0)), kItems> loaded{};
      MSHADOW_UNROLL
      for (int k = 0; k < kItems; ++k) {
        if (k < held) loaded[k] = input.key(i + k * kThreads);
      }
      const auto keys = Decode(input, loaded, held);
      MSHADOW_ROLLED
      for (uint32_t left = bytes; left != 0; left &= left - 1) {
        const Digit<Key> digit{order, __ffs(static_cast<int>(left)) - 1};
        MSHADOW_UNROLL
        for (int k = 0; k < kItems; ++k) {
          const uint32_t bin = digit(keys[k]);
          atomicAdd(&tally[digit.byte][k < held ? bin : kRadix], 1U);
        }
      }
    }
    __syncthreads();
    for (int byte = 0; byte < kBytes; ++byte) {
      const uint32_t items = tally[byte][threadIdx.x];
      if (items > 0) atomicAdd(&CountOf(chunk.first, byte), items);
    }
  }
};

template <typename Key, typename Value, typename Input>
void StreamingSort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  using Method = StreamingRadix<Key, Value, EvenChunks>;
  const int resident = RadixBlocks<Method, Key, Value, Input>(call);
  const auto chunks = EvenChunks::For<typename Method::Block>(job.n, resident);
  const int64_t blocks = Min<int64_t>(resident, chunks.tiles);
  const ScratchScope::Frame frame(call);
  const auto spare = job.Spare(call);
  LaunchRadix(call, job, spare, Method::InScratch(call, chunks, chunks.count, chunks.tiles),
              blocks);
}

}  // namespace mshadow::detail
