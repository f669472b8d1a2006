/// \file
/// Large flat sorts, where CUB's is the faster. It orders NaNs by their bits, so those are made
/// equal first, and put back afterwards.
#pragma once

#include <cub/device/device_radix_sort.cuh>

#include "sort_pairs.h"

namespace mshadow::detail {

/// The NaNs of a list, in their order.
template <typename Key>
struct SavedNans {
  Key* keys;
  int64_t n;
  Key* saved;
  int64_t* count;
};

template <typename Key>
struct SaveNans : SavedNans<Key> {
  __device__ void operator()(GpuTeam& team) const {
    const auto is_nan = [&](int64_t i) { return IsNan(this->keys[i]); };
    // Counting alone is the quicker, and usually all there is to do.
    const int64_t nans = team.Count<2 * kScansInFlight>(this->n, is_nan);
    team.Enumerate(nans > 0 ? this->n : 0, is_nan, [&](int64_t i, bool nan, int64_t before) {
      if (!nan) return;
      this->saved[before] = this->keys[i];
      this->keys[i] = BitCast<Key>(kSignBit<Key> - 1);
    });
    team.Once([&] { *this->count = nans; });
  }
};

template <typename Key>
struct RestoreNans : SavedNans<Key> {
  bool ascending;

  __device__ void operator()(GpuTeam& team) const {
    const int64_t nans = *this->count, first = ascending ? this->n - nans : 0;
    team.ForEach(nans, [&](int64_t i) { this->keys[first + i] = this->saved[i]; });
  }
};

template <typename Key, typename Value>
void CubSort(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n, bool ascending) {
  const auto spare = Pairs<Key, Value>::InScratch(call, n);
  cub::DoubleBuffer<Key> keys(pairs.keys, spare.keys);
  cub::DoubleBuffer<Value> values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    const auto count = static_cast<uint32_t>(n);
    constexpr int kBits = 8 * sizeof(Key);
    call.Check(ascending ? cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0,
                                                           kBits, call.cuda_stream())
                         : cub::DeviceRadixSort::SortPairsDescending(
                               scratch, bytes, keys, values, count, 0, kBits, call.cuda_stream()));
  };
  sort(nullptr);
  void* scratch = call.Scratch<char>(static_cast<int64_t>(bytes));
  SavedNans<Key> nans{pairs.keys, n, nullptr, nullptr};
  if constexpr (kIsReal<Key>) {
    nans.saved = call.Scratch<Key>(n);
    nans.count = call.Scratch<int64_t>(1);
    RunTeam(call, n, SaveNans<Key>{nans});
  }
  sort(scratch);
  if (keys.Current() != pairs.keys) {
    call.Check(cudaMemcpyAsync(pairs.keys, spare.keys, n * sizeof(Key), cudaMemcpyDefault,
                               call.cuda_stream()));
    call.Check(cudaMemcpyAsync(pairs.values, spare.values, n * sizeof(Value), cudaMemcpyDefault,
                               call.cuda_stream()));
  }
  if constexpr (kIsReal<Key>) RunTeam(call, n, RestoreNans<Key>{nans, ascending});
}

/// Sorts in place by the fastest method for the size.
template <typename Key, typename Value>
void SortWhole(Call<gpu>& call, const Pairs<Key, Value>& pairs, int64_t n, bool ascending) {
  // Narrow keys take two passes, which gain too little for the time that CUB takes to compile.
  if constexpr (sizeof(Key) < 4) {
    Sort(call, InPlace(pairs, n, ascending));
  } else if (!SortOnChip(call, InPlace(pairs, n, ascending))) {
    CubSort(call, pairs, n, ascending);
  }
}

}  // namespace mshadow::detail
