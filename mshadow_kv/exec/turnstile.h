/// \file
/// The order of an object's calls across host threads and streams: reads overlap, and a write
/// follows everything before it.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "../core/call.h"

namespace mshadow::detail {

enum class Intent { kRead, kWrite };

/// Orders what calls enqueue, once their threads are in order.
template <typename Device>
class StreamOrder {
 public:
  explicit StreamOrder(const Call<Device>& /*call*/) {}
  void Enter(const Call<Device>& /*call*/, Intent /*intent*/) {}
  void Leave(const Call<Device>& /*call*/, Intent /*intent*/) noexcept {}
};

#if MSHADOW_USE_CUDA
/// Orders streams by events, so the host never waits. A capture leaves the order to whoever replays
/// it.
template <>
class StreamOrder<gpu> {
 public:
  explicit StreamOrder(const Call<gpu>& call) : gpu_id_(call.gpu_id()) {}

  void Enter(const Call<gpu>& call, Intent intent) {
    call.Require(call.gpu_id() == gpu_id_, "the stream is on GPU ", call.gpu_id(),
                 " and its table or generator on GPU ", gpu_id_);
    if (call.Capturing()) return;
    StreamId id = 0;
    call.Check(cudaStreamGetId(call.cuda_stream(), &id));
    const std::lock_guard lock(mutex_);
    call.Check(write_.Precede(call.cuda_stream(), id));
    for (Marker& read : reads_) {
      if (intent == Intent::kWrite) call.Check(read.Precede(call.cuda_stream(), id));
    }
    call.Check(MarkerFor(intent, id).Create());
  }

  void Leave(const Call<gpu>& call, Intent intent) noexcept {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    StreamId id = 0;
    cudaStreamIsCapturing(call.cuda_stream(), &capture);
    if (capture != cudaStreamCaptureStatusNone ||
        cudaStreamGetId(call.cuda_stream(), &id) != cudaSuccess)
      return;
    const std::lock_guard lock(mutex_);
    Marker& marker = MarkerFor(intent, id);
    if (intent == Intent::kRead) {
      marker.Precede(call.cuda_stream(), id);  // Another stream may share this marker.
    } else {
      for (Marker& read : reads_) read.pending = false;
    }
    marker.pending = cudaEventRecord(marker.event, call.cuda_stream()) == cudaSuccess;
    marker.stream_id = id;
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

  Marker& MarkerFor(Intent intent, StreamId id) {
    return intent == Intent::kWrite ? write_ : reads_[id % kReadMarkers];
  }

  int gpu_id_;
  std::mutex mutex_;
  Marker write_, reads_[kReadMarkers];
};
#endif

template <typename Device>
class Turnstile {
 public:
  explicit Turnstile(const Call<Device>& call) : order_(call) {}

  /// Lets `call` in until it ends. Its stream's lock comes first, always, so none can deadlock.
  template <Intent intent>
  void Pass(const Call<Device>& call) {
    call.LockStream();
    const auto enter = [&] {
      Lock<intent> lock(mutex_);
      order_.Enter(call, intent);
      lock.release();
    };
    call.Keep(this, enter, [](void* object, const ScratchScope& scope) {
      auto* self = static_cast<Turnstile*>(object);
      const Lock<intent> lock(self->mutex_, std::adopt_lock);
      self->order_.Leave(static_cast<const Call<Device>&>(scope), intent);
    });
  }

 private:
  template <Intent intent>
  using Lock = std::conditional_t<intent == Intent::kWrite, std::unique_lock<std::shared_mutex>,
                                  std::shared_lock<std::shared_mutex>>;

  std::shared_mutex mutex_;
  StreamOrder<Device> order_;
};

/// A call that has passed an object's turnstile.
template <typename Device, Intent intent>
class Turn : public Call<Device> {
 public:
  /// Reads on the CPU use their own thread's scratch, as they would otherwise queue for the
  /// object's.
  Turn(const char* name, Stream<Device>* stream, Turnstile<Device>& turnstile)
      : Call<Device>(name, Device::kDevCPU && intent == Intent::kRead ? nullptr : stream) {
    turnstile.template Pass<intent>(*this);
  }
};

/// How an object's calls begin: on the stream of their tensors or else its own, past its turnstile.
template <typename Device>
class Gate {
 public:
  /// The default stream is per thread on the CPU, but must stay that of one GPU.
  Gate(const Call<Device>& call, Stream<Device>* given)
      : home_(Device::kDevCPU ? given : call.stream()),
        turnstile_(std::make_unique<Turnstile<Device>>(call)) {}

  Stream<Device>* StreamFor(Stream<Device>* given = nullptr) const { return given ? given : home_; }
  Turnstile<Device>* turnstile() const { return turnstile_.get(); }

  Turn<Device, Intent::kRead> Read(const char* name, Stream<Device>* given = nullptr) const {
    return {name, StreamFor(given), *turnstile_};
  }
  Turn<Device, Intent::kWrite> Write(const char* name, Stream<Device>* given = nullptr) const {
    return {name, StreamFor(given), *turnstile_};
  }

 private:
  Stream<Device>* home_;
  std::unique_ptr<Turnstile<Device>> turnstile_;
};

}  // namespace mshadow::detail
