#include "test/bench/sort_peers.cuh"

#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

namespace bench {
namespace {

/// Times `sort(scratch, bytes, keys_out, values_in, values_out)`, with its scratch allocated first.
template <typename Sort>
double TimeCub(const Tensor<gpu, 1>& keys, const Sort& sort) {
  const auto keys_out = Empty<float>(keys.shape_);
  auto values = Empty<int32_t>(keys.shape_), values_out = Empty<int32_t>(keys.shape_);
  values = range<int32_t>(0, keys.size(0));
  size_t bytes = 0;
  const auto run = [&](void* scratch) {
    detail::CheckCuda(sort(scratch, bytes, keys_out.dptr_, values.dptr_, values_out.dptr_), "CUB");
  };
  run(nullptr);
  const auto scratch = Empty<uint8_t>(Shape1(bytes));
  return Time([&] { run(scratch.dptr_); });
}

}  // namespace

double CubSort(const Tensor<gpu, 1>& keys, bool with_values) {
  const int n = static_cast<int>(keys.size(0));
  return TimeCub(keys, [&](void* scratch, size_t& bytes, float* out, int32_t* from, int32_t* to) {
    return with_values
               ? cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.dptr_, out, from, to, n)
               : cub::DeviceRadixSort::SortKeys(scratch, bytes, keys.dptr_, out, n);
  });
}

double CubSegmentedSort(const Tensor<gpu, 1>& keys, const Tensor<gpu, 1, int32_t>& offsets,
                        bool with_values) {
  using Radix = cub::DeviceSegmentedRadixSort;
  using Mixed = cub::DeviceSegmentedSort;
  const int n = static_cast<int>(keys.size(0)), count = static_cast<int>(offsets.size(0)) - 1;
  const int32_t *begins = offsets.dptr_, *ends = begins + 1;
  const double radix = TimeCub(keys, [&](void* scratch, size_t& bytes, float* out, int32_t* from,
                                         int32_t* to) {
    return with_values
               ? Radix::SortPairs(scratch, bytes, keys.dptr_, out, from, to, n, count, begins, ends)
               : Radix::SortKeys(scratch, bytes, keys.dptr_, out, n, count, begins, ends);
  });
  const double mixed =
      TimeCub(keys, [&](void* scratch, size_t& bytes, float* out, int32_t* from, int32_t* to) {
        return with_values
                   ? Mixed::StableSortPairs(scratch, bytes, keys.dptr_, out, from, to, n, count,
                                            begins, ends)
                   : Mixed::StableSortKeys(scratch, bytes, keys.dptr_, out, n, count, begins, ends);
      });
  return std::min(radix, mixed);
}

double ThrustSort(const Tensor<gpu, 1>& keys) {
  auto copy = Empty<float>(keys.shape_);
  auto values = Empty<int32_t>(keys.shape_);
  return Time(
      [&] {
        thrust::stable_sort_by_key(thrust::device, copy.dptr_, copy.dptr_ + keys.size(0),
                                   values.dptr_);
      },
      [&] {
        copy = keys;
        values = range<int32_t>(0, keys.size(0));
      });
}

template <typename T>
double CubReduceByKey(const Tensor<gpu, 1, T>& keys, const Tensor<gpu, 1, T>& values) {
  const int n = static_cast<int>(keys.size(0));
  const auto between = Empty<T>(Shape2(2, n)), out = Empty<T>(Shape2(2, n)),
             count = Empty<T>(Shape2(1, 1));
  size_t sort_bytes = 0, sum_bytes = 0;
  const auto run = [&](void* scratch) {
    detail::CheckCuda(
        cub::DeviceRadixSort::SortPairs(scratch, sort_bytes, keys.dptr_, between[0].dptr_,
                                        values.dptr_, between[1].dptr_, n),
        "CUB");
    detail::CheckCuda(cub::DeviceReduce::ReduceByKey(scratch, sum_bytes, between[0].dptr_,
                                                     out[0].dptr_, between[1].dptr_, out[1].dptr_,
                                                     count.dptr_, cuda::std::plus<T>(), n),
                      "CUB");
  };
  run(nullptr);
  const auto scratch = Empty<uint8_t>(Shape1(std::max(sort_bytes, sum_bytes)));
  return Time([&] { run(scratch.dptr_); });
}

template double CubReduceByKey(const Tensor<gpu, 1, int32_t>&, const Tensor<gpu, 1, int32_t>&);
template double CubReduceByKey(const Tensor<gpu, 1, int64_t>&, const Tensor<gpu, 1, int64_t>&);

}  // namespace bench
