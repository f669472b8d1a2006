// CUB and Thrust on the sorting and reducing rows. They compile slowly, so they have a file of
// their own.
#pragma once

#include "test/bench/gpu.cuh"

namespace bench {

/// Times a flat sort of `keys`, out of place; with int32 values if `with_values`.
double CubSort(const Tensor<gpu, 1>& keys, bool with_values);

/// Times the faster of CUB's two stable segmented sorts.
double CubSegmentedSort(const Tensor<gpu, 1>& keys, const Tensor<gpu, 1, int32_t>& offsets,
                        bool with_values);

/// Times `thrust::stable_sort_by_key` on a copy of `keys`.
double ThrustSort(const Tensor<gpu, 1>& keys);

/// Times a sort of the pairs, and then a sum of each run of equal keys.
template <typename T>
double CubReduceByKey(const Tensor<gpu, 1, T>& keys, const Tensor<gpu, 1, T>& values);

}  // namespace bench
