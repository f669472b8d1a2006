/// \file
/// An object's reader-writer lock over both host threads and streams, and the calls that hold it.
#pragma once

#include <memory>

#include "stream_order.h"

namespace mshadow::detail {

/// Thrown to a call that `may_restart`, in place of a wait that might never end.
struct WouldDeadlock : std::exception {};

/// A reader-writer lock over both host threads and streams.
template <typename Device>
class ReaderWriterLock {
 public:
  explicit ReaderWriterLock(const Call<Device>& call) : streams_(call) {}

  /// Holds it until `call` ends. Its stream's lock comes first, always, so none can deadlock.
  template <Intent intent>
  void Acquire(const Call<Device>& call) {
    call.LockStream();
    const auto acquire = [&] {
      if (intent == Intent::kWrite || !call.HoldsLocks()) {
        threads_.Lock(call.name(), intent);
      } else if (!threads_.LockAlso(call.name(), !call.may_restart)) {
        throw WouldDeadlock();
      }
      try {
        streams_.Enter(call, intent);
      } catch (...) {
        threads_.Unlock(intent);
        throw;
      }
    };
    call.Keep(this, acquire, [](void* object, const ScratchScope& scope) {
      auto* self = static_cast<ReaderWriterLock*>(object);
      self->streams_.Leave(static_cast<const Call<Device>&>(scope), intent);
      self->threads_.Unlock(intent);
    });
  }

  FairLock& threads() { return threads_; }
  StreamOrder<Device>& streams() { return streams_; }

 private:
  FairLock threads_;
  StreamOrder<Device> streams_;
};

/// A call that holds an object's lock.
template <typename Device, Intent intent>
class LockedCall : public Call<Device> {
 public:
  /// Reads on the CPU use their own thread's scratch, as they would otherwise queue for the
  /// object's.
  template <typename Lock>
  LockedCall(const char* name, Stream<Device>* stream, Lock& lock)
      : Call<Device>(name, Device::kDevCPU && intent == Intent::kRead ? nullptr : stream) {
    lock.template Acquire<intent>(*this);
  }
};

/// An object's lock and its own stream. Its calls run there unless their tensors have a stream.
template <typename Device>
class ObjectLock {
 public:
  /// The default stream is per thread on the CPU, but must stay that of one GPU.
  ObjectLock(const Call<Device>& call, Stream<Device>* given)
      : home_(Device::kDevCPU ? given : call.stream()),
        lock_(std::make_unique<ReaderWriterLock<Device>>(call)) {}

  Stream<Device>* StreamFor(Stream<Device>* given = nullptr) const { return given ? given : home_; }
  ReaderWriterLock<Device>& get() const { return *lock_; }

  LockedCall<Device, Intent::kRead> Read(const char* name, Stream<Device>* given = nullptr) const {
    return {name, StreamFor(given), *lock_};
  }
  LockedCall<Device, Intent::kWrite> Write(const char* name,
                                           Stream<Device>* given = nullptr) const {
    return {name, StreamFor(given), *lock_};
  }

  /// Waits for the object's stream, and returns another Stream on the same queue. A long call on
  /// that leaves the first one's lock and scratch to other threads. Its scratch comes from
  /// `allocator`, or if that is null from the first one's.
  std::unique_ptr<Stream<Device>> NewPrivateStream(const char* name,
                                                   Allocator* allocator = nullptr) const {
    const Call<Device> call(name, home_);
    call.Require(!call.Capturing(), "cannot wait while its stream is being captured");
    call.stream()->Wait();
    if (allocator == nullptr) allocator = call.allocator();
    if constexpr (Device::kDevCPU) {
      return std::make_unique<Stream<Device>>(allocator);
    } else {
      return std::make_unique<Stream<Device>>(call.cuda_stream(), allocator, call.gpu_id());
    }
  }

 private:
  Stream<Device>* home_;
  std::unique_ptr<ReaderWriterLock<Device>> lock_;
};

}  // namespace mshadow::detail
