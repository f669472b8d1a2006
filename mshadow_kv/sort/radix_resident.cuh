/// \file
/// The radix sort for about a million pairs or fewer: a tile a block, ranked once and held in
/// shared memory while the blocks swap counts.
#pragma once

#include "radix.cuh"

namespace mshadow::detail {

template <typename Key, typename Value>
struct ResidentRadix {
  /// 65,536 pairs took 26 us with 512 threads, 29 with 1,024 and 40 with 256. Sixteen items fill
  /// the registers, and let an H100 hold 2^20 pairs.
  using Block = RadixBlock<512, PairsIn<Key, Value>(8) * 2, true, Key, Value>;
  static constexpr int kBlocksEach = 1;

  int64_t n;
  int rounds;
  uint16_t* counts;  ///< A row of digits for each block.

  __device__ static bool empty() { return false; }

  template <typename Input>
  __device__ void Pass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit) const {
    const Block block(digit, rounds);
    const int tile = rounds * Block::kThreads, begin = static_cast<int>(blockIdx.x) * tile;
    const int size = Min(tile, static_cast<int>(n) - begin);
    const auto bin = block.Stage(from, begin, size);
    if (Block::HasDigit()) counts[blockIdx.x * kRadix + threadIdx.x] = bin.count;
    SyncGrid();
    block.Write(to, size, bin, block.Start(counts, gridDim.x, blockIdx.x));
  }
};

/// Sorts and returns true, if the job fits.
template <typename Key, typename Value, typename Input>
bool ResidentSort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  using Method = ResidentRadix<Key, Value>;
  using Block = typename Method::Block;
  const int64_t share = CeilDiv(job.n, UsableMultiprocessors(call));
  const size_t shared_limit = Attribute(call, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  if (share > Block::kTile || sizeof(typename Block::Storage) >= shared_limit ||
      RadixBlocks<Method, Key, Value, Input>(call) == 0) {
    return false;
  }
  const auto rounds = static_cast<int>(RoundUp(CeilDiv(share, Block::kThreads), Block::kStep));
  const int64_t blocks = CeilDiv(job.n, rounds * Block::kThreads);
  const ScratchScope::Frame frame(call);
  const Method method{job.n, rounds, call.Scratch<uint16_t>(blocks * kRadix)};
  LaunchRadix(call, job, job.Spare(call), method, blocks);
  return true;
}

}  // namespace mshadow::detail
