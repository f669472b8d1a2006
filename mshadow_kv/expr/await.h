/// \file
/// How the calls that wait bring a result to the host.
#pragma once

#include "copy.h"

namespace mshadow::detail {

/// Copies `count` items, in stream order, between any memory that the call's device can reach.
template <typename Device, typename T>
void CopyItems([[maybe_unused]] const Call<Device>& call, T* to, const T* from, int64_t count) {
  if (count == 0) return;
  if constexpr (Device::kDevCPU) {
    std::memcpy(static_cast<void*>(to), from, count * sizeof(T));
  } else {
#if MSHADOW_USE_CUDA
    call.Check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, call.cuda_stream()));
#endif
  }
}

/// Waits for the stream, and returns what is then at `on_device`.
template <typename Device, typename T>
T Await(const Call<Device>& call, T* on_device) {
  call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
  T value{};
  CopyItems(call, &value, on_device, 1);
  call.stream()->Wait();
  return value;
}

/// Runs `enqueue(count)` with a one-element tensor, waits, and returns the element.
template <typename Device, typename Enqueue>
int64_t AwaitCount(const char* name, Stream<Device>* stream, const Enqueue& enqueue) {
  Call<Device> call(name, stream);
  call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
  auto* count = call.template Scratch<int64_t>(1);
  enqueue(Tensor<Device, 1, int64_t>(count, Shape1(1)));
  return Await(call, count);
}

}  // namespace mshadow::detail
