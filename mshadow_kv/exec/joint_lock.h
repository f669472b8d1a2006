/// \file
/// The locks of several objects, taken and given back as one.
#pragma once

#include "lock.h"

namespace mshadow::detail {

/// Orders a call's stream among those of all the objects.
template <typename Device>
class JointOrder {
 public:
  using Locks = std::vector<ReaderWriterLock<Device>*>;

  void Enter(const Call<Device>& /*call*/, Intent /*intent*/, const Locks& /*locks*/) {}
  void Leave(const Call<Device>& /*call*/, Intent /*intent*/) noexcept {}
};

#if MSHADOW_USE_CUDA
/// The objects share one event for reads and one for writes: recording one for each would cost the
/// host more than a step's launches.
template <>
class JointOrder<gpu> {
 public:
  using Locks = std::vector<ReaderWriterLock<gpu>*>;

  void Enter(const Call<gpu>& call, Intent intent, const Locks& locks) {
    for (auto* lock : locks) lock->streams().RequireSameGpu(call);
    const std::optional<StreamId> id = StreamOrder<gpu>::EagerStream(call);
    if (!id) return;
    const std::lock_guard guard(mutex_);
    call.Check(EventFor(intent)->Create());
    for (auto* lock : locks) lock->streams().EnterWith(call, intent, *id, EventFor(intent));
  }

  void Leave(const Call<gpu>& call, Intent intent) noexcept {
    const std::optional<StreamId> id = StreamOrder<gpu>::EagerStream(call);
    if (!id) return;
    const std::lock_guard guard(mutex_);
    Event& event = *EventFor(intent);
    if (intent == Intent::kRead) event.Precede(call.cuda_stream(), *id);  // Another stream's read.
    event.Record(call.cuda_stream(), *id);
  }

 private:
  const std::shared_ptr<Event>& EventFor(Intent intent) const {
    return intent == Intent::kWrite ? write_ : read_;
  }

  std::mutex mutex_;
  std::shared_ptr<Event> write_ = std::make_shared<Event>(), read_ = std::make_shared<Event>();
};
#endif

/// A call that holds it holds each of its locks, and must take no other.
template <typename Device>
class JointLock {
 public:
  /// `locks` are distinct.
  explicit JointLock(std::vector<ReaderWriterLock<Device>*> locks) : locks_(std::move(locks)) {
    std::sort(locks_.begin(), locks_.end(), std::less<>());
    for (auto* lock : locks_) threads_.push_back(&lock->threads());
  }

  template <Intent intent>
  void Acquire(const Call<Device>& call) {
    call.LockStream();
    const auto acquire = [&] {
      FairLock::LockAll(call.name(), threads_, intent);
      try {
        streams_.Enter(call, intent, locks_);
      } catch (...) {
        Unlock(intent);
        throw;
      }
    };
    call.Keep(this, acquire, [](void* object, const ScratchScope& scope) {
      auto* self = static_cast<JointLock*>(object);
      self->streams_.Leave(static_cast<const Call<Device>&>(scope), intent);
      self->Unlock(intent);
    });
  }

 private:
  void Unlock(Intent intent) {
    for (FairLock* lock : threads_) lock->Unlock(intent);
  }

  std::vector<ReaderWriterLock<Device>*> locks_;
  std::vector<FairLock*> threads_;
  JointOrder<Device> streams_;
};

}  // namespace mshadow::detail
