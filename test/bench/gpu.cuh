// Memory and timing for the GPU benchmarks, which run on the default stream.
#pragma once

#include "test/bench/bench.h"

namespace bench {

inline bool HaveGpu() { return DeviceCount<gpu>() > 0; }

/// Unpadded memory.
template <typename T, int dim>
TensorContainer<gpu, dim, T> Empty(const Shape<dim>& shape) {
  TensorContainer<gpu, dim, T> tensor(false);
  tensor.Resize(shape);
  return tensor;
}

template <typename T, int dim>
TensorContainer<gpu, dim, T> Noisy(const Shape<dim>& shape, int64_t first = 0) {
  auto tensor = Empty<T>(shape);
  tensor.FlatTo1D() = NoiseFrom<T>(first, shape.FlatTo1D());
  return tensor;
}

template <typename T>
TensorContainer<gpu, 1, T> Upload(std::vector<T> items) {
  auto tensor = Empty<T>(Shape1(items.size()));
  Copy(tensor, Tensor<cpu, 1, T>(items.data(), tensor.shape_));
  return tensor;
}

template <typename T, int dim>
std::vector<T> Download(const Tensor<gpu, dim, T>& tensor) {
  std::vector<T> items(tensor.shape_.Size());
  Copy(Tensor<cpu, dim, T>(items.data(), tensor.shape_), tensor);
  return items;
}

/// The median microseconds of `work`, between CUDA events. Before each run `prepare` runs, and then
/// 512 MiB are read, which empties the L2 cache and hides the host's cost of launching.
double Time(
    const std::function<void()>& work, const std::function<void()>& prepare = [] {},
    Summary summary = Median, bool empties_cache = true);

}  // namespace bench
