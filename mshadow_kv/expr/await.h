/// \file
/// How the calls that wait bring a result to the host.
#pragma once

#include "copy.h"

namespace mshadow::detail {

/// Waits for the stream, and returns what is then at `on_device`.
template <typename Device, typename T>
T Await(const Call<Device>& call, T* on_device) {
  call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
  T value{};
  const auto bytes = [](T* data) { return reinterpret_cast<uint8_t*>(data); };
  Copy(Tensor<cpu, 1, uint8_t>(bytes(&value), Shape1(sizeof(T))),
       Tensor<Device, 1, uint8_t>(bytes(on_device), Shape1(sizeof(T))), call.stream());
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
