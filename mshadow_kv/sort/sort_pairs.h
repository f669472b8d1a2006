/// \file
/// `Sort(call, job)`, the stable sort that every other call builds on.
#pragma once

#include "radix_cpu.h"

#if MSHADOW_CUDA_KERNELS
#include "count_sort.cuh"
#include "radix_resident.cuh"
#include "radix_streaming.cuh"

namespace mshadow::detail {

/// Sorts and returns true, unless the job is too large to stay on the chip.
template <typename Key, typename Value, typename Input>
bool SortOnChip(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  RequireBatch(call, job.n);
  return job.n == 0 || CountSort(call, job) || ResidentSort(call, job);
}

template <typename Key, typename Value, typename Input>
void Sort(Call<gpu>& call, const SortJob<Key, Value, Input>& job) {
  if (SortOnChip(call, job)) return;
  const ScratchScope::Frame frame(call);
  StreamingSort(call, job, job.Spare(call));
}

}  // namespace mshadow::detail
#endif
