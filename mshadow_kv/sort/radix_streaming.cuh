/// \file
/// The radix sort for segments of any length. One reading of the keys counts the digits of every
/// pass. A tile then learns its places by a *look-back* at the counts of the tiles before it.
#pragma once

#include "../exec/mailbox.cuh"
#include "radix.cuh"
#include "radix_chunks.cuh"

namespace mshadow::detail {

/// Its loops go by index: given a pointer that steps through one, nvcc 13.0 never finishes.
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

  struct alignas(16) Tile {
    Span span;
    uint32_t first_chunk;  ///< Of its segment.
    uint32_t is_first;     ///< A whole word, so that no padding is read unwritten.
  };

  Chunks chunks;
  Tile* tiles;
  /// A row of digits for each tile: first its counts, and then where its items end.
  Box* boxes;
  /// A row of digits for each byte and chunk. A segment's first then tells where its digits start.
  uint32_t* counts;

  static StreamingRadix InScratch(Call<gpu>& call, const Chunks& chunks, int64_t n,
                                  int64_t most_chunks) {
    const int64_t most_tiles = n / Block::kTile + most_chunks;
    return {chunks, call.Scratch<Tile>(most_tiles), call.Scratch<Box>(most_tiles * kRadix),
            call.Scratch<uint32_t>(kBytes * most_chunks * kRadix)};
  }

  __device__ bool empty() const { return chunks.size() == 0; }

  template <typename Input>
  __device__ void Prepare(const Input& input, KeyOrder<Key> order, uint32_t bytes) const {
    const uint32_t count = chunks.size();
    for (uint32_t c = blockIdx.x; c < count; c += gridDim.x) {
      ListTiles(chunks[c]);
      Count(input, order, bytes, c);
    }
    SyncGrid();
    for (uint32_t i = blockIdx.x; i < count * kBytes; i += gridDim.x) {
      const uint32_t c = i % count, byte = i / count;
      const Chunk chunk = chunks[c];
      if (chunk.first != c || (bytes >> byte & 1) == 0) continue;
      uint32_t* rows = CountsOf(byte, c);
      const auto read = [&](int at, auto& four) { return four = LoadPacket<4>(rows + at), true; };
      rows[threadIdx.x] = chunk.segment_begin + Block::Start(chunk.count, 0, read);
    }
    SyncGrid();
  }

  /// Blocks take neighbouring tiles at the same time, so that their short writes join up in the L2
  /// cache before they reach memory.
  template <typename Input>
  __device__ void Pass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit,
                       int pass) const {
    const uint32_t count = chunks.tile_count();
    const auto tile_at = [&](uint32_t t) { return t < count ? tiles[t] : Tile{}; };
    const uint32_t counted = 2 * pass + 1, placed = counted + 1;
    Tile tile = tile_at(blockIdx.x);
    for (uint32_t t = blockIdx.x; t < count; t += gridDim.x) {
      const Tile next = tile_at(t + gridDim.x);
      const Block block(digit, static_cast<int>(tile.span.length));
      const auto bin = block.Stage(from, tile.span.begin, [&](uint32_t items) {
        if (!tile.is_first) BoxOf(t).Put(items, counted);
      });
      const uint32_t start = tile.is_first ? CountsOf(digit.byte, tile.first_chunk)[threadIdx.x]
                                           : LookBack(t, counted);
      BoxOf(t).Put(start + bin.count, placed);
      block.Write(to, bin, start);
      tile = next;
    }
  }

 private:
  /// That of this thread's digit.
  __device__ Box& BoxOf(int64_t tile) const { return boxes[tile * kRadix + threadIdx.x]; }

  __device__ uint32_t* CountsOf(int64_t byte, uint32_t chunk) const {
    return counts + (byte * chunks.size() + chunk) * kRadix;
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

  /// Cuts a chunk into the fewest tiles. They are about equal, as each waits for the one before.
  __device__ void ListTiles(const Chunk& chunk) const {
    const uint32_t last = chunk.end - chunk.begin - 1;
    const int64_t size = RoundUp(last / (last / Block::kTile + 1) + 1, Block::kGrain);
    uint32_t t = chunk.first_tile;
    for (int64_t begin = chunk.begin; begin < chunk.end; begin += size, ++t) {
      const Span span{static_cast<uint32_t>(begin),
                      static_cast<uint32_t>(Min(size, chunk.end - begin))};
      if (threadIdx.x == 0) tiles[t] = {span, chunk.first, span.begin == chunk.segment_begin};
      BoxOf(t).Clear();
    }
  }

  template <typename Input>
  __device__ void Count(const Input& input, KeyOrder<Key> order, uint32_t bytes, uint32_t c) const {
    // With 16 loads in flight for each thread, a sort of 2^24 ids took 4% longer.
    constexpr int kItems = 32, kThreads = Block::kThreads;
    auto& tally = DynamicShared<uint32_t[kBytes][kRadix]>();
    for (int byte = 0; byte < kBytes; ++byte) tally[byte][threadIdx.x] = 0;
    __syncthreads();
    const Chunk chunk = chunks[c];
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
          if (k < held) atomicAdd(&tally[digit.byte][digit(keys[k])], 1U);
        }
      }
    }
    __syncthreads();
    for (int byte = 0; byte < kBytes; ++byte)
      CountsOf(byte, c)[threadIdx.x] = tally[byte][threadIdx.x];
  }
};

template <typename Key, typename Value, typename Input>
void StreamingSort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  using Method = StreamingRadix<Key, Value, EvenChunks>;
  const int resident = RadixBlocks<Method, Key, Value, Input>(call);
  const auto chunks = EvenChunks::For<typename Method::Block>(job.n, resident);
  const int64_t blocks = CeilDiv(job.n, chunks.length);
  const ScratchScope::Frame frame(call);
  const auto spare = job.Spare(call);
  LaunchRadix(call, job, spare, Method::InScratch(call, chunks, job.n, blocks), blocks);
}

}  // namespace mshadow::detail
