/// \file
/// How the streaming radix sort shares its segments among blocks.
#pragma once

#include "radix_block.cuh"

namespace mshadow::detail {

/// One block's share of the counting of a segment. A segment's chunks are numbered in a row, and so
/// are their tiles.
struct Chunk {
  uint32_t begin, end;
  uint32_t first_tile;
  uint32_t segment_begin;
  uint32_t first;  ///< The segment's first chunk.
  uint32_t count;  ///< The segment's number of chunks.
};

/// One segment, cut evenly, with a chunk for each block of the grid.
struct EvenChunks {
  int64_t n;
  int64_t length;
  uint32_t tiles_each, tiles;

  template <typename Block>
  static EvenChunks For(int64_t n, int most_blocks) {
    const int64_t length = RoundUp(CeilDiv(n, most_blocks), Block::kGrain);
    const int64_t each = CeilDiv(length, Block::kTile);
    const int64_t tiles = n / length * each + CeilDiv(n % length, Block::kTile);
    return {n, length, static_cast<uint32_t>(each), static_cast<uint32_t>(tiles)};
  }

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

/// The chunks of the long segments, as the device lists them.
struct ListedChunks {
  struct Header {
    uint32_t count, tiles;
    uint32_t bad_offsets;  ///< Segments may then overlap, and a radix pass would lose its counts.
  };

  Header* header;
  Chunk* chunks;
  uint32_t capacity;
  uint32_t length, tile;  ///< The longest chunk, which is a multiple of the longest tile.

  __device__ uint32_t size() const { return header->bad_offsets != 0 ? 0 : header->count; }
  __device__ uint32_t tile_count() const { return header->tiles; }
  __device__ Chunk operator[](uint32_t i) const { return chunks[i]; }

  __device__ void Add(Span segment) const {
    const uint32_t count = (segment.length - 1) / length + 1;
    const uint32_t first = atomicAdd(&header->count, count);
    const uint32_t first_tile = atomicAdd(&header->tiles, (segment.length - 1) / tile + 1);
    MSHADOW_ROLLED
    for (uint32_t i = 0; i < count && first + i < capacity; ++i) {
      const uint32_t begin = segment.begin + i * length;
      const uint32_t end = begin + Min(length, segment.length - i * length);
      chunks[first + i] = {begin,         end,   first_tile + i * (length / tile),
                           segment.begin, first, count};
    }
  }
};

}  // namespace mshadow::detail
