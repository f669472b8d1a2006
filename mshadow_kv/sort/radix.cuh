/// \file
/// The GPU's radix sort: every pass in one launch, with a barrier across the grid between passes.
///
/// A *method* has a `Block` type, the `kBlocksEach` of those that a multiprocessor should hold,
/// `empty()`, `Prepare(input, order, bytes)` for the bytes that are to be sorted, and
/// `Pass(from, to, digit, pass)`, whose `pass` counts from 0.
#pragma once

#include "radix_block.cuh"

namespace mshadow::detail {

/// Tells the compiler what it cannot see through a choice of arrays.
template <typename Key, typename Value>
__device__ Pairs<Key, Value> Global(Pairs<Key, Value> pairs) {
  return {AtGlobalAddress<Key>(reinterpret_cast<uintptr_t>(pairs.keys)),
          AtGlobalAddress<Value>(reinterpret_cast<uintptr_t>(pairs.values))};
}

/// Even passes write the first of `targets`, and odd ones the second.
template <typename Method, typename Key, typename Value, typename Input>
__global__ void __launch_bounds__(Method::Block::kThreads, Method::kBlocksEach)
    RadixKernel(SortJob<Key, Value, Input> job,
                const __grid_constant__ Packet<Pairs<Key, Value>, 2> targets, int passes,
                Method method) {
  if (job.Skipped() || method.empty()) return;
  // The first targets are the ones passed over, so that the last pass still writes the output.
  const int skipped = passes - PassesFor(job.input, passes);
  uint32_t bytes = (1U << (passes - skipped)) - 1;
  constexpr bool kInPlace = SortJob<Key, Value, Input>::kInPlace;
  if (kInPlace && job.needed != nullptr) {
    bytes &= *job.needed;
    if (__popc(bytes) % 2 == 1) bytes |= bytes + 1;  // One more, to end where it began.
  }
  method.Prepare(job.input, job.order, bytes);
  int pass = 0;
  if constexpr (!kInPlace) {
    method.Pass(job.input, Global(targets[skipped % 2]), {job.order, 0}, pass++);
    --bytes;
  }
  for (; bytes != 0; bytes &= bytes - 1, ++pass) {
    if (pass > 0) SyncGrid();
    method.Pass(Global(targets[(skipped + pass + 1) % 2]), Global(targets[(skipped + pass) % 2]),
                {job.order, __ffs(static_cast<int>(bytes)) - 1}, pass);
  }
}

/// How many blocks of the method's kernel the GPU holds at once.
template <typename Method, typename Key, typename Value, typename Input>
int RadixBlocks(const Call<gpu>& call) {
  return ResidentBlocks(call, RadixKernel<Method, Key, Value, Input>, Method::Block::kThreads,
                        sizeof(typename Method::Block::Storage));
}

/// `blocks` is RadixBlocks() at most, and `spare` has room for the job's pairs.
template <typename Method, typename Key, typename Value, typename Input>
void LaunchRadix(const Call<gpu>& call, const SortJob<Key, Value, Input>& job,
                 const Pairs<Key, Value>& spare, const Method& method, int64_t blocks) {
  LaunchTogether(call, RadixKernel<Method, Key, Value, Input>,
                 {blocks, Method::Block::kThreads, sizeof(typename Method::Block::Storage)}, job,
                 {{job.Target(0, spare), job.Target(1, spare)}}, job.Passes(), method);
}

}  // namespace mshadow::detail
