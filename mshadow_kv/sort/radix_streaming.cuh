/// \file
/// The radix sort for segments of any length. Keys are read twice a pass: to count, then to move.
#pragma once

#include "radix.cuh"

namespace mshadow::detail {

/// One block's share of the counting of a segment. A segment's chunks are numbered in a row, and so
/// are a chunk's tiles.
struct Chunk {
  uint32_t begin, end;
  uint32_t first_tile;
  uint32_t segment_begin;
  uint32_t first;  ///< The segment's first chunk.
  uint32_t count;  ///< The segment's number of chunks.
};

/// One segment, cut evenly.
struct EvenChunks {
  int64_t n;
  int64_t length;
  uint32_t tiles_each, tiles;

  __device__ uint32_t size() const { return gridDim.x; }
  __device__ uint32_t tile_count() const { return tiles; }
  __device__ Chunk operator[](uint32_t i) const {
    return {static_cast<uint32_t>(i * length),
            static_cast<uint32_t>(Min(n, (i + 1) * length)),
            i * tiles_each,
            0,
            0,
            gridDim.x};
  }
};

/// Two blocks of this size share a multiprocessor, so that one ranks while the other moves data.
template <typename Key, typename Value>
using StreamingBlock = RadixBlock<512, PairsIn<Key, Value>(12), false, Key, Value>;

template <typename Key, typename Value, typename Chunks>
struct StreamingRadix {
  using Block = StreamingBlock<Key, Value>;
  static constexpr int kBlocksEach = 2;
  static_assert(sizeof(typename Block::Storage) <= kSureSharedBytes);

  struct alignas(16) Tile {
    Span span;
    uint32_t chunk;
  };

  Chunks chunks;
  Tile* tiles;
  // A row of digits for each tile or chunk. A tile's starts are counted from its chunk's.
  uint32_t *tile_starts, *chunk_counts, *chunk_starts;

  /// The length of chunk, in whole tiles, that gives each of `blocks` at most one of `n` items.
  static int64_t ChunkLength(int64_t n, int blocks) {
    return RoundUp(CeilDiv(n, blocks), Block::kTile);
  }

  static StreamingRadix InScratch(Call<gpu>& call, const Chunks& chunks, int64_t n,
                                  int64_t most_chunks) {
    const int64_t most_tiles = n / Block::kTile + most_chunks;
    return {chunks, call.Scratch<Tile>(most_tiles), call.Scratch<uint32_t>(most_tiles * kRadix),
            call.Scratch<uint32_t>(most_chunks * kRadix),
            call.Scratch<uint32_t>(most_chunks * kRadix)};
  }

  __device__ bool empty() const { return chunks.size() == 0; }

  template <typename Input>
  __device__ void Pass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit) const {
    const Block block(digit);
    for (uint32_t c = blockIdx.x; c < chunks.size(); c += gridDim.x) Count(block, from, c);
    SyncGrid();
    for (uint32_t c = blockIdx.x; c < chunks.size(); c += gridDim.x) {
      const Chunk chunk = chunks[c];
      const uint32_t start =
          block.Start(chunk_counts + int64_t{chunk.first} * kRadix, chunk.count, c - chunk.first);
      if (Block::HasDigit()) Own(chunk_starts, c) = chunk.segment_begin + start;
    }
    SyncGrid();
    Move(block, from, to);
  }

 private:
  __device__ static uint32_t& Own(uint32_t* rows, int64_t row) {
    return rows[row * kRadix + threadIdx.x];
  }

  template <typename Input>
  __device__ void Count(const Block& block, const Input& from, uint32_t c) const {
    const Chunk chunk = chunks[c];
    uint32_t t = chunk.first_tile;
    const uint32_t total =
        block.Count(from, chunk.begin, chunk.end, [&](Span span, uint32_t before) {
          if (threadIdx.x == 0) tiles[t] = {span, c};
          Own(tile_starts, t++) = before;
        });
    if (Block::HasDigit()) Own(chunk_counts, c) = total;
  }

  /// Blocks take neighbouring tiles at the same time, so that their short writes join up in the L2
  /// cache before they reach memory.
  template <typename Input>
  __device__ void Move(const Block& block, const Input& from, const Pairs<Key, Value>& to) const {
    const uint32_t count = chunks.tile_count();
    const auto tile_at = [&](uint32_t t) { return t < count ? tiles[t] : Tile{}; };
    Tile tile = tile_at(blockIdx.x);
    for (uint32_t t = blockIdx.x; t < count; t += gridDim.x) {
      const Tile next = tile_at(t + gridDim.x);
      const uint32_t start =
          Block::HasDigit() ? Own(chunk_starts, tile.chunk) + Own(tile_starts, t) : 0;
      const auto bin = block.Stage(from, tile.span.begin, tile.span.length);
      block.Write(to, tile.span.length, bin, start);
      tile = next;
    }
  }
};

/// `spare` has room for the job's pairs.
template <typename Key, typename Value, typename Input>
void StreamingSort(Call<gpu>& call, const SortJob<Key, Value, Input>& job,
                   const Pairs<Key, Value>& spare) {
  using Method = StreamingRadix<Key, Value, EvenChunks>;
  constexpr int kTile = Method::Block::kTile;
  const int64_t length = Method::ChunkLength(job.n, RadixBlocks<Method, Key, Value, Input>(call));
  const int64_t blocks = CeilDiv(job.n, length);
  const EvenChunks chunks{job.n, length, static_cast<uint32_t>(length / kTile),
                          static_cast<uint32_t>(CeilDiv(job.n, kTile))};
  const ScratchScope::Frame frame(call);
  LaunchRadix(call, job, spare, Method::InScratch(call, chunks, job.n, blocks), blocks);
}

}  // namespace mshadow::detail
