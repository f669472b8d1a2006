/// \file
/// Groups pairs by the lowest bytes of their tags. As the order within a group does not matter,
/// atomics hand out the places, at half the cost of a sort's passes.
#pragma once

#include "../sort/radix.cuh"
#include "slots.h"

namespace mshadow::detail {

/// One pass, which splits each group of the last one by another byte.
template <typename Word, typename Bits>
class TagSplitter {
 public:
  /// The largest tile that shared memory is sure to hold, as a digit's share of it is one write.
  static constexpr int kThreads = 1024, kBlocksEach = 1;
  static constexpr int kItems = PairsIn<Word, Bits>(kOldestArch < 800 ? 7 : 11),
                       kTile = kThreads * kItems;

  struct Tile {
    Span span;
    uint32_t* cursors;  ///< Of its group.
  };

  struct Storage {
    Word tags[kTile];
    Bits values[kTile];
    uint32_t counts[kRadix], shifts[kRadix];
    Tile tile;
  };

  /// Thread g brings group g. The pass of byte 0 reads keys, and makes their tags.
  __device__ TagSplitter(const Pairs<Word, Bits>& from, Hasher hasher, int byte, Span group)
      : shared_(DynamicShared<Storage>()),
        from_(from),
        hasher_(hasher),
        byte_(byte),
        group_(group) {}

  /// `cursors` has a row of zeros for each of the `groups`, and is left with the new groups' ends.
  __device__ void Split(const Pairs<Word, Bits>& to, uint32_t* cursors, uint32_t groups) const {
    ForEachTile(cursors, [&](const Tile& tile) { Count(tile); });
    for (uint32_t g = blockIdx.x; g < groups; g += gridDim.x) {
      if (threadIdx.x == g) shared_.tile.span = group_;
      uint32_t* cursor = cursors + g * kRadix + threadIdx.x;
      const uint32_t before = BlockPrefixSum(HasDigit() ? *cursor : 0).before;
      if (HasDigit()) *cursor = shared_.tile.span.begin + before;
      __syncthreads();
    }
    SyncGrid();
    ForEachTile(cursors, [&](const Tile& tile) { Move(tile, to); });
  }

 private:
  __device__ static bool HasDigit() { return threadIdx.x < kRadix; }
  __device__ uint32_t DigitOf(Word tag) const {
    return static_cast<uint32_t>(tag) >> byte_ * kRadixBits & (kRadix - 1);
  }

  /// No tile straddles two groups.
  template <typename Body>
  __device__ void ForEachTile(uint32_t* cursors, const Body& body) const {
    const auto own = static_cast<uint32_t>(CeilDiv(group_.length, kTile));
    const PrefixSum tiles = BlockPrefixSum(own);
    for (uint32_t t = blockIdx.x; t < tiles.total; t += gridDim.x) {
      if (t - tiles.before < own) {
        const uint32_t skipped = (t - tiles.before) * kTile;
        shared_.tile = {{group_.begin + skipped, Min<uint32_t>(kTile, group_.length - skipped)},
                        cursors + threadIdx.x * kRadix};
      }
      if (HasDigit()) shared_.counts[threadIdx.x] = 0;
      __syncthreads();
      body(Tile(shared_.tile));
    }
    SyncGrid();
  }

  template <typename Body>
  __device__ static void ForEachItem(const Tile& tile, const Body& body) {
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) {
      const uint32_t i = k * kThreads + threadIdx.x;
      if (i < tile.span.length) body(k, i);
    }
  }

  __device__ Packet<Word, kItems> LoadTags(const Tile& tile) const {
    Packet<Word, kItems> tags{};
    const Word* words = from_.keys + tile.span.begin;
    ForEachItem(tile, [&](int k, uint32_t i) { tags[k] = words[i]; });
    if (byte_ > 0) return tags;
    MSHADOW_UNROLL
    for (int k = 0; k < kItems; ++k) tags[k] = hasher_.TagOf(tags[k]);
    return tags;
  }

  __device__ void Count(const Tile& tile) const {
    const auto tags = LoadTags(tile);
    ForEachItem(tile, [&](int k, uint32_t) { atomicAdd(&shared_.counts[DigitOf(tags[k])], 1U); });
    __syncthreads();
    if (HasDigit()) atomicAdd(tile.cursors + threadIdx.x, shared_.counts[threadIdx.x]);
  }

  __device__ void Move(const Tile& tile, const Pairs<Word, Bits>& to) const {
    const auto tags = LoadTags(tile);
    Bits values[kItems] = {};
    const Bits* given = from_.values + tile.span.begin;
    ForEachItem(tile, [&](int k, uint32_t i) { values[k] = given[i]; });
    ForEachItem(tile, [&](int k, uint32_t) { atomicAdd(&shared_.counts[DigitOf(tags[k])], 1U); });
    __syncthreads();

    const uint32_t count = HasDigit() ? shared_.counts[threadIdx.x] : 0;
    const uint32_t target = HasDigit() ? atomicAdd(tile.cursors + threadIdx.x, count) : 0;
    const uint32_t start = BlockPrefixSum(count).before;
    if (HasDigit()) shared_.counts[threadIdx.x] = start;
    __syncthreads();
    ForEachItem(tile, [&](int k, uint32_t) {
      const uint32_t place = atomicAdd(&shared_.counts[DigitOf(tags[k])], 1U);
      shared_.tags[place] = tags[k];
      shared_.values[place] = values[k];
    });
    if (HasDigit()) shared_.shifts[threadIdx.x] = target - start;
    __syncthreads();
    ForEachItem(tile, [&](int /*k*/, uint32_t i) {
      const Word tag = shared_.tags[i];
      to.Put(shared_.shifts[DigitOf(tag)] + i, tag, shared_.values[i]);
    });
  }

  Storage& shared_;
  Pairs<Word, Bits> from_;
  Hasher hasher_;
  int byte_;
  Span group_;
};

template <typename Word, typename Bits>
struct GroupJob {
  /// A row for the first pass, and one for each of its groups.
  static constexpr int kCursors = kRadix + kRadix * kRadix;

  Pairs<Word, Bits> input, spare, output;
  uint32_t n;
  Hasher hasher;
  const int* bytes;  ///< On the device: 0 to do nothing, 1 or 2.
};

template <typename Word, typename Bits, typename Splitter = TagSplitter<Word, Bits>>
__global__ void __launch_bounds__(Splitter::kThreads, Splitter::kBlocksEach)
    GroupTagsKernel(GroupJob<Word, Bits> job, uint32_t* cursors) {
  const int bytes = *job.bytes;
  if (bytes == 0) return;
  for (int64_t i = GlobalThread(); i < job.kCursors; i += gridDim.x * blockDim.x) cursors[i] = 0;
  SyncGrid();
  Span group{0, threadIdx.x == 0 ? job.n : 0};
  MSHADOW_ROLLED
  for (int byte = 0; byte < bytes; ++byte) {
    Splitter(Global(byte == 0 ? job.input : job.spare), job.hasher, byte, group)
        .Split(Global(byte + 1 == bytes ? job.output : job.spare), cursors + byte * kRadix,
               byte == 0 ? 1 : kRadix);
    if (threadIdx.x >= kRadix) continue;
    const uint32_t begin = threadIdx.x == 0 ? 0 : cursors[threadIdx.x - 1];
    group = {begin, cursors[threadIdx.x] - begin};
  }
}

/// Writes the tags of the input's keys, with their values, in the order of the hashes' top bytes.
template <typename Word, typename Bits>
void GroupTags(Call<gpu>& call, const GroupJob<Word, Bits>& job) {
  using Splitter = TagSplitter<Word, Bits>;
  constexpr size_t kShared = sizeof(typename Splitter::Storage);
  static_assert(kShared <= kSureSharedBytes);
  const auto kernel = GroupTagsKernel<Word, Bits>;
  LaunchTogether(
      call, kernel,
      {ResidentBlocks(call, kernel, Splitter::kThreads, kShared), Splitter::kThreads, kShared}, job,
      call.Scratch<uint32_t>(job.kCursors));
}

}  // namespace mshadow::detail
