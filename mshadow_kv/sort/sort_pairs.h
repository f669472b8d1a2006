/// \file
/// `Sort(call, job)`, the stable sort that every other call builds on.
#pragma once

#include "radix_cpu.h"

#if MSHADOW_CUDA_KERNELS
#include "count_sort.cuh"
#include "radix_resident.cuh"
#include "radix_streaming.cuh"

namespace mshadow::detail {

template <typename Key, typename Value, typename Input>
void Sort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  RequireBatch(call, job.n);
  if (job.n == 0 || CountSort(call, job) || ResidentSort(call, job)) return;
  StreamingSort(call, job);
}

}  // namespace mshadow::detail
#endif
