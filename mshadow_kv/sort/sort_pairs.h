/// \file
/// `Sort(call, job)`, the stable sort that every other call builds on.
#pragma once

#include "radix_cpu.h"

#if MSHADOW_CUDA_KERNELS
#include "count_sort.cuh"
#include "radix.cuh"

namespace mshadow::detail {

template <typename Key, typename Value, typename Input>
void Sort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  RequireBatch(call, job.n);
  if (job.n == 0 || CountSort(call, job)) return;
  if (job.n <= int64_t{Multiprocessors(call)} * RadixBlockFor<ResidentRadix, Key, Value>::kTile) {
    RadixSort<ResidentRadix>(call, job);
  } else {
    RadixSort<StreamingRadix>(call, job);
  }
}

}  // namespace mshadow::detail
#endif
