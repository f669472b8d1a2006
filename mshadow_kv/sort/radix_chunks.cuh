/// \file
/// How the streaming radix sort shares its segments among blocks.
#pragma once

#include "radix_block.cuh"

namespace mshadow::detail {

/// One block's share of the counting of a segment.
struct Chunk {
  uint32_t begin, end;
  uint32_t first;  ///< The segment's first chunk.
  uint32_t first_tile;
};

/// What a block moves at a time. A segment's tiles are numbered in a row.
struct alignas(16) RadixTile {
  Span span;
  uint32_t first_chunk;  ///< Of its segment.
  uint32_t is_first;     ///< A whole word, so that no padding is read unwritten.
};

/// One segment, cut into tiles of one size and `most_blocks` chunks at most. A short tile at the
/// end of each chunk cost 2^26 pairs 2%, and reading the tiles from a list 1%.
struct EvenChunks {
  uint32_t n;
  uint32_t count, tiles;
  uint32_t tiles_each, tile_length;

  template <typename Block>
  static EvenChunks For(int64_t n, int64_t most_blocks) {
    const int64_t each = CeilDiv(n, most_blocks * Block::kTile);
    const int64_t length = RoundUp(CeilDiv(n, most_blocks * each), Block::kGrain);
    const int64_t tiles = CeilDiv(n, length);
    return {static_cast<uint32_t>(n), static_cast<uint32_t>(CeilDiv(tiles, each)),
            static_cast<uint32_t>(tiles), static_cast<uint32_t>(each),
            static_cast<uint32_t>(length)};
  }

  __device__ uint32_t size() const { return count; }
  __device__ uint32_t tile_count() const { return tiles; }

  __device__ Chunk operator[](uint32_t i) const {
    const int64_t length = int64_t{tiles_each} * tile_length;
    return {static_cast<uint32_t>(i * length),
            static_cast<uint32_t>(Min<int64_t>(n, (i + 1) * length)), 0, i * tiles_each};
  }

  __device__ RadixTile tile(uint32_t t) const {
    const uint32_t begin = t * tile_length;
    return {{begin, Min(tile_length, n - begin)}, 0, t == 0};
  }

  __device__ static void ListTiles(uint32_t /*chunk*/) {}
};

/// The chunks of the long segments, as the device lists them.
struct ListedChunks {
  struct Header {
    uint32_t count, tiles;
    uint32_t bad_offsets;  ///< Segments may then overlap, and a radix pass would lose its counts.
  };

  Header* header;
  Chunk* chunks;
  RadixTile* tiles;
  uint32_t capacity, tile_capacity;
  uint32_t longest_chunk, longest_tile, grain;  ///< Each is a multiple of the next.

  /// An empty list for `most_segments` segments of `n` items in all, which `blocks` will share.
  template <typename Block>
  static ListedChunks InScratch(Call<gpu>& call, int64_t n, int64_t most_segments, int blocks) {
    const int64_t capacity = n > 0 ? most_segments + blocks : 0;
    const int64_t tile_capacity = n / Block::kTile + capacity;
    auto* header = call.Scratch<Header>(1);
    if (n > 0) call.Zero(header, sizeof(Header));
    return {header,
            call.Scratch<Chunk>(capacity),
            call.Scratch<RadixTile>(tile_capacity),
            static_cast<uint32_t>(capacity),
            static_cast<uint32_t>(tile_capacity),
            static_cast<uint32_t>(RoundUp(CeilDiv(n, blocks), Block::kTile)),
            Block::kTile,
            Block::kGrain};
  }

  __device__ uint32_t size() const { return header->bad_offsets != 0 ? 0 : header->count; }
  __device__ uint32_t tile_count() const { return header->tiles; }
  __device__ Chunk operator[](uint32_t i) const { return chunks[i]; }
  __device__ RadixTile tile(uint32_t t) const { return tiles[t]; }

  __device__ void Add(Span segment) const {
    const uint32_t count = (segment.length - 1) / longest_chunk + 1;
    const uint32_t first = atomicAdd(&header->count, count);
    const uint32_t first_tile = atomicAdd(&header->tiles, (segment.length - 1) / longest_tile + 1);
    MSHADOW_ROLLED
    for (uint32_t i = 0; i < count && first + i < capacity; ++i) {
      const uint32_t begin = segment.begin + i * longest_chunk;
      const uint32_t end = begin + Min(longest_chunk, segment.length - i * longest_chunk);
      chunks[first + i] = {begin, end, first, first_tile + i * (longest_chunk / longest_tile)};
    }
  }

  /// The block cuts chunk `c` into the fewest tiles. They are about equal, as each waits for the
  /// one before.
  __device__ void ListTiles(uint32_t c) const {
    const Chunk chunk = chunks[c];
    const uint32_t last = chunk.end - chunk.begin - 1, count = last / longest_tile + 1;
    const uint32_t length = (last / count / grain + 1) * grain;
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      const uint32_t begin = chunk.begin + i * length;
      tiles[chunk.first_tile + i] = {
          {begin, Min(length, chunk.end - begin)}, chunk.first, c == chunk.first && i == 0};
    }
  }
};

}  // namespace mshadow::detail
