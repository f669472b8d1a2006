/// \file
/// The order of an object's calls across streams: reads overlap, and a write follows all before it.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "../core/call.h"
#include "fair_lock.h"

namespace mshadow::detail {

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

  void RequireSameGpu(const Call<gpu>& call) const {
    call.Require(call.gpu_id() == gpu_id_, "the stream is on GPU ", call.gpu_id(),
                 " and its table or generator on GPU ", gpu_id_);
  }

  void Enter(const Call<gpu>& call, Intent intent) {
    RequireSameGpu(call);
    if (call.Capturing()) return;
    StreamId id = 0;
    call.Check(cudaStreamGetId(call.cuda_stream(), &id));
    const std::lock_guard lock(mutex_);
    Follow(call, intent, id);
    call.Check(EventFor(intent, id).Create());
  }

  /// Enter() for a call on several objects, which records `shared` for them all when it ends.
  void EnterWith(const Call<gpu>& call, Intent intent, StreamId id,
                 const std::shared_ptr<Event>& shared) {
    const std::lock_guard lock(mutex_);
    Follow(call, intent, id);
    if (intent == Intent::kWrite) {
      ForgetReads();
      write_.Forget();
      shared_write_ = shared;
    } else if (std::count(shared_reads_.begin(), shared_reads_.end(), shared) == 0) {
      shared_reads_.push_back(shared);
    }
  }

  /// The id of the call's stream, unless that is being captured.
  static std::optional<StreamId> EagerStream(const Call<gpu>& call) noexcept {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    StreamId id = 0;
    cudaStreamIsCapturing(call.cuda_stream(), &capture);
    if (capture != cudaStreamCaptureStatusNone ||
        cudaStreamGetId(call.cuda_stream(), &id) != cudaSuccess)
      return {};
    return id;
  }

  void Leave(const Call<gpu>& call, Intent intent) noexcept {
    const std::optional<StreamId> stream = EagerStream(call);
    if (!stream) return;
    const StreamId id = *stream;
    const std::lock_guard lock(mutex_);
    Event& event = EventFor(intent, id);
    if (intent == Intent::kRead) {
      event.Precede(call.cuda_stream(), id);  // Another stream may share this event.
    } else {
      ForgetReads();
      shared_write_.reset();
    }
    event.Record(call.cuda_stream(), id);
  }

 private:
  /// More reading streams than this share events, and so overlap a little less.
  static constexpr int kReadEvents = 8;

  Event& EventFor(Intent intent, StreamId id) {
    return intent == Intent::kWrite ? write_ : reads_[id % kReadEvents];
  }

  void Follow(const Call<gpu>& call, Intent intent, StreamId id) const {
    const auto follow = [&](const Event& event) {
      call.Check(event.Precede(call.cuda_stream(), id));
    };
    follow(shared_write_ ? *shared_write_ : write_);
    if (intent == Intent::kRead) return;
    for (const Event& read : reads_) follow(read);
    for (const auto& read : shared_reads_) follow(*read);
  }

  void ForgetReads() {
    for (Event& read : reads_) read.Forget();
    shared_reads_.clear();
  }

  int gpu_id_;
  std::mutex mutex_;
  Event write_, reads_[kReadEvents];
  std::shared_ptr<Event> shared_write_;
  std::vector<std::shared_ptr<Event>> shared_reads_;
};
#endif

}  // namespace mshadow::detail
