/// \file
/// A reduction within a block, for clients' kernels.
#pragma once

#include "../base.h"

namespace mshadow::cuda {

/// Reduces the 2^`bits` items of `shared` into the first. Every thread of the block must call it,
/// and the block must be at least half that wide in x. It synchronises the block before and after.
template <typename Reducer, int bits, typename DType>
__device__ void Reduce1D(volatile DType* shared) {
  __syncthreads();
  for (unsigned half = 1U << bits >> 1; half > 0; half /= 2) {
    if (threadIdx.x < half) Reducer::Reduce(shared[threadIdx.x], shared[threadIdx.x + half]);
    __syncthreads();
  }
}

}  // namespace mshadow::cuda
