/// \file
/// Memory for tensors.
#pragma once

#include "tensor.h"

namespace mshadow {
namespace detail {

template <typename Device, typename DType>
index_t PaddedStride(index_t cols) {
  // One SSE register, or the pitch that cudaMallocPitch gives.
  constexpr int64_t kPitch = Device::kDevCPU ? 16 : 512;
  // Padding narrower GPU rows would waste more than it aligns.
  constexpr int64_t kNarrowest = Device::kDevCPU ? 0 : 64;
  if (static_cast<int64_t>(cols) < kNarrowest || kPitch % sizeof(DType) != 0) return cols;
  return static_cast<index_t>(RoundUp(cols, kPitch / sizeof(DType)));
}

template <typename Device, int dim, typename DType>
void AllocateTensor(const char* call, Allocator* allocator, Tensor<Device, dim, DType>* tensor,
                    index_t stride) {
  const Shape<2> flat = tensor->shape_.FlatTo2D();
  const size_t bytes = ByteCount(call, flat[0], ByteCount(call, stride, sizeof(DType)));
  tensor->dptr_ =
      flat.Size() == 0 ? nullptr : static_cast<DType*>(Block(call, allocator, bytes).Release());
  tensor->stride_ = stride;
}

}  // namespace detail

/// Allocates uninitialised memory for `tensor->shape_`, on the current GPU for `gpu`, and sets
/// `dptr_` and `stride_`. With `pad`, CPU rows round up to 16 bytes, and GPU rows of 64 elements or
/// more to 512 bytes.
/// \throws Error if memory runs out.
template <typename Device, int dim, typename DType>
void AllocSpace(Tensor<Device, dim, DType>* tensor, bool pad = MSHADOW_ALLOC_PAD) {
  const index_t cols = tensor->size(dim - 1);
  detail::AllocateTensor("AllocSpace", detail::Immortal<detail::SystemAllocator<Device>>(), tensor,
                         pad ? detail::PaddedStride<Device, DType>(cols) : cols);
}

/// Frees what AllocSpace() gave, and nulls `dptr_`. On the GPU it waits for the device.
template <typename Device, int dim, typename DType>
void FreeSpace(Tensor<Device, dim, DType>* tensor) {
  if (tensor->dptr_ == nullptr) return;
  detail::Immortal<detail::SystemAllocator<Device>>()->Free(std::exchange(tensor->dptr_, nullptr));
}

/// Allocates unpadded host memory, pinned if `Device` is `gpu` so that copies do not block.
/// \throws Error if memory runs out.
template <typename Device, int dim, typename DType>
void AllocHost(Tensor<cpu, dim, DType>* tensor) {
  detail::AllocateTensor("AllocHost", detail::Immortal<detail::HostAllocator<Device>>(), tensor,
                         tensor->size(dim - 1));
}

/// Frees what AllocHost() gave for the same `Device`, and nulls `dptr_`.
template <typename Device, int dim, typename DType>
void FreeHost(Tensor<cpu, dim, DType>* tensor) {
  if (tensor->dptr_ == nullptr) return;
  detail::Immortal<detail::HostAllocator<Device>>()->Free(std::exchange(tensor->dptr_, nullptr));
}

/// Allocates a tensor as AllocSpace() does, and fills it with `init` on `stream`. Pass it to
/// FreeSpace().
template <typename Device, typename DType, int dim>
Tensor<Device, dim, DType> NewTensor(const Shape<dim>& shape, DType init,
                                     bool pad = MSHADOW_ALLOC_PAD,
                                     Stream<Device>* stream = nullptr) {
  Tensor<Device, dim, DType> tensor(nullptr, shape, stream);
  AllocSpace(&tensor, pad);
  tensor = init;
  return tensor;
}

}  // namespace mshadow
