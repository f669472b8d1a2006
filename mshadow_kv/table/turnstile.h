/// \file
/// The order of a table's calls across host threads and streams: reads overlap, and a write follows
/// everything before it.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "../core/call.h"

namespace mshadow::detail {

enum class Intent { kRead, kWrite };

template <typename Device>
class Turnstile;

template <>
class Turnstile<cpu> {
 public:
  explicit Turnstile(const Call<cpu>& /*call*/) {}

  void Enter(const Call<cpu>& /*call*/, Intent intent) {
    intent == Intent::kWrite ? mutex_.lock() : mutex_.lock_shared();
  }
  void Leave(const Call<cpu>& /*call*/, Intent intent) noexcept {
    intent == Intent::kWrite ? mutex_.unlock() : mutex_.unlock_shared();
  }

 private:
  std::shared_mutex mutex_;
};

#if MSHADOW_USE_CUDA
/// Orders streams by events, so the host never waits. A capture leaves the order to whoever replays
/// it.
template <>
class Turnstile<gpu> {
 public:
  explicit Turnstile(const Call<gpu>& call) : gpu_id_(call.gpu_id()) {}
  Turnstile(const Turnstile&) = delete;
  Turnstile& operator=(const Turnstile&) = delete;

  void Enter(const Call<gpu>& call, Intent intent) {
    call.Require(call.gpu_id() == gpu_id_, "the stream is on GPU ", call.gpu_id(),
                 " and the table on GPU ", gpu_id_);
    std::unique_lock lock(mutex_);
    ordered_ = !call.Capturing();
    if (ordered_) {
      call.Check(cudaStreamGetId(call.cuda_stream(), &stream_id_));
      call.Check(write_.Precede(call.cuda_stream(), stream_id_));
      for (Marker& read : reads_) {
        if (intent == Intent::kWrite) call.Check(read.Precede(call.cuda_stream(), stream_id_));
      }
      call.Check(MarkerFor(intent).Create());
    }
    lock.release();
  }

  void Leave(const Call<gpu>& call, Intent intent) noexcept {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    if (!ordered_) return;
    Marker& marker = MarkerFor(intent);
    if (intent == Intent::kRead) {
      marker.Precede(call.cuda_stream(), stream_id_);  // Another stream may share this marker.
    } else {
      for (Marker& read : reads_) read.pending = false;
    }
    marker.pending = cudaEventRecord(marker.event, call.cuda_stream()) == cudaSuccess;
    marker.stream_id = stream_id_;
  }

 private:
  using StreamId = unsigned long long;

  /// The end of a stream's latest call.
  struct Marker {
    cudaEvent_t event = nullptr;
    StreamId stream_id = 0;
    bool pending = false;

    ~Marker() {
      if (event != nullptr) cudaEventDestroy(event);
    }
    cudaError_t Create() {
      return event ? cudaSuccess : cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    }
    cudaError_t Precede(cudaStream_t stream, StreamId id) const {
      return pending && id != stream_id ? cudaStreamWaitEvent(stream, event) : cudaSuccess;
    }
  };

  /// More reading streams than this share markers, and so overlap a little less.
  static constexpr int kReadMarkers = 8;

  Marker& MarkerFor(Intent intent) {
    return intent == Intent::kWrite ? write_ : reads_[stream_id_ % kReadMarkers];
  }

  int gpu_id_;
  std::mutex mutex_;
  Marker write_, reads_[kReadMarkers];
  // Of the call that holds the mutex.
  bool ordered_ = false;
  StreamId stream_id_ = 0;
};
#endif

/// A call that has passed a table's turnstile.
template <typename Device>
class Turn : public Call<Device> {
 public:
  Turn(const char* name, Stream<Device>* stream, Turnstile<Device>& turnstile, Intent intent)
      : Call<Device>(name, stream), turnstile_(turnstile), intent_(intent) {
    turnstile_.Enter(*this, intent_);
  }
  ~Turn() { turnstile_.Leave(*this, intent_); }

 private:
  Turnstile<Device>& turnstile_;
  Intent intent_;
};

}  // namespace mshadow::detail
