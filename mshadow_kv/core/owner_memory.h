/// \file
/// Memory for an object that is made on one stream and grows on any.
#pragma once

#include "call.h"

namespace mshadow::detail {

/// The allocator of the stream on which an object was made, as no other need outlive it.
template <typename Device>
class OwnerMemory {
 public:
  explicit OwnerMemory(const Call<Device>& call) : allocator_(call.allocator()) {}

  Block Take(const Call<Device>& call, size_t bytes) const {
    return {call.name(), allocator_, bytes};
  }

 private:
  Allocator* allocator_;
};

#if MSHADOW_USE_CUDA
template <>
class OwnerMemory<gpu> {
 public:
  explicit OwnerMemory(const Call<gpu>& call)
      : allocator_(call.allocator()), home_(call.cuda_stream()) {}

  /// A framework's allocator hands out blocks that work on its own stream may still write. So a
  /// call on another stream waits for that work.
  Block Take(const Call<gpu>& call, size_t bytes) const {
    if (call.cuda_stream() == home_ || allocator_ == Immortal<SystemAllocator<gpu>>())
      return {call.name(), allocator_, bytes};
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    call.Check(cudaStreamIsCapturing(home_, &capture));
    call.Require(capture == cudaStreamCaptureStatusNone,
                 "cannot grow while the stream that it was made on is being captured");
    Block block(call.name(), allocator_, bytes);
    const RelaxedCapture relaxed;
    call.Check(cudaStreamSynchronize(home_));
    return block;
  }

 private:
  Allocator* allocator_;
  cudaStream_t home_;
};
#endif

}  // namespace mshadow::detail
