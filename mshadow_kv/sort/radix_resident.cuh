/// \file
/// The radix sort for about a million pairs or fewer: a tile a block, ranked once and held in
/// shared memory while the blocks swap counts.
#pragma once

#include "../exec/atomic.h"
#include "radix.cuh"

namespace mshadow::detail {

template <typename Key, typename Value>
struct ResidentRadix {
  /// 65,536 pairs took 12% longer with 1,024 threads, and 54% longer with 256. Sixteen items fill
  /// the registers, and let an H100 hold 2^20 pairs.
  using Block = RadixBlock<512, 2, 8, Key, Value>;
  static constexpr int kBlocksEach = 1;
  /// This bit of a count flips with each pass, so that its readers need no barrier.
  static constexpr uint16_t kOddPass = 0x8000;
  static_assert(Block::kTile < kOddPass);

  int n, tile;
  uint16_t* counts;  ///< A row of digits for each block.

  __device__ static bool empty() { return false; }

  template <typename Input>
  __device__ void Prepare(const Input& /*input*/, KeyOrder<Key> /*order*/,
                          uint32_t /*bytes*/) const {
    if (Block::HasDigit()) PutCount(kOddPass);
    SyncGrid();
  }

  template <typename Input>
  __device__ void Pass(const Input& from, const Pairs<Key, Value>& to, Digit<Key> digit,
                       int pass) const {
    const int begin = static_cast<int>(blockIdx.x) * tile;
    const Block block(digit, Min(tile, n - begin));
    const uint32_t stamp = pass % 2 * kOddPass;
    const auto bin = block.Stage(from, begin, [&](uint32_t count) { PutCount(count | stamp); });
    const uint32_t start = Block::Start(gridDim.x, blockIdx.x, [&](int i, auto& four) {
      uint16_t a = 0, b = 0, c = 0, d = 0;
      asm volatile("ld.relaxed.gpu.global.v4.u16 {%0, %1, %2, %3}, [%4];"
                   : "=h"(a), "=h"(b), "=h"(c), "=h"(d)
                   : "l"(counts + i));
      four = {{a ^ stamp, b ^ stamp, c ^ stamp, d ^ stamp}};
      return (four[0] | four[1] | four[2] | four[3]) < kOddPass;
    });
    block.Write(to, bin, start);
  }

 private:
  __device__ void PutCount(uint32_t count) const {
    AtomicStore(&counts[blockIdx.x * kRadix + threadIdx.x], static_cast<uint16_t>(count));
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
  const auto tile = static_cast<int>(RoundUp(share, Block::kGrain));
  const int64_t blocks = CeilDiv(job.n, tile);
  const ScratchScope::Frame frame(call);
  const Method method{static_cast<int>(job.n), tile, call.Scratch<uint16_t>(blocks * kRadix)};
  LaunchRadix(call, job, job.Spare(call), method, blocks);
  return true;
}

}  // namespace mshadow::detail
