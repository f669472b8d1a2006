/// \file
/// A reduction within a block, for clients' kernels.
#pragma once

#include "../base.h"

namespace mshadow::cuda {

/// Reduces the first `size` items of `shared`, which are at most 2^`bits`, into the first. Every
/// thread of the block must call it, and the block must be at least half that wide in x. It
/// synchronises the block before and after.
template <typename Reducer, int bits, typename DType>
__device__ void Reduce1DNotAlign(volatile DType* shared, int size) {
  const int own = static_cast<int>(threadIdx.x);
  __syncthreads();
  for (int half = 1 << bits >> 1; half > 0; half /= 2) {
    if (own < half && own + half < size) Reducer::Reduce(shared[own], shared[own + half]);
    __syncthreads();
  }
}

/// Reduce1DNotAlign() of 2^`bits` items.
template <typename Reducer, int bits, typename DType>
__device__ void Reduce1D(volatile DType* shared) {
  Reduce1DNotAlign<Reducer, bits>(shared, 1 << bits);
}

}  // namespace mshadow::cuda
