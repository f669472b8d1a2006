/// \file
/// The end of a stream's latest call, which other streams can wait for.
#pragma once

#include "device.h"

namespace mshadow::detail {

/// Unlike a handle, it tells the threads' default streams apart.
using StreamId = unsigned long long;

class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() {
    if (event_ != nullptr) cudaEventDestroy(event_);
  }

  /// Must precede Record(), which then cannot fail for want of memory.
  cudaError_t Create() {
    return event_ ? cudaSuccess : cudaEventCreateWithFlags(&event_, cudaEventDisableTiming);
  }

  void Record(cudaStream_t stream, StreamId id) {
    pending_ = cudaEventRecord(event_, stream) == cudaSuccess;
    stream_id_ = id;
  }

  /// Makes what `stream` runs next follow what was recorded.
  cudaError_t Precede(cudaStream_t stream, StreamId id) const {
    return pending_ && id != stream_id_ ? cudaStreamWaitEvent(stream, event_) : cudaSuccess;
  }

  void Forget() { pending_ = false; }

 private:
  cudaEvent_t event_ = nullptr;
  StreamId stream_id_ = 0;
  bool pending_ = false;
};

}  // namespace mshadow::detail
