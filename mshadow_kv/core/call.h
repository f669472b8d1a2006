/// \file
/// What one public call holds while it runs. Internal functions take it first, and overload on it
/// where the devices differ.
#pragma once

#include <cstring>

#include "stream.h"

#if MSHADOW_USE_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace mshadow::detail {

/// A call's name, and the scratch and locks that it gives back when it ends.
class ScratchScope {
 public:
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;

  /// Gives back, when it ends, the scratch that its call took meanwhile.
  class Frame {
   public:
    template <typename Device>
    explicit Frame(Call<Device>& call) : arena_(call.Hold(call.stream())), mark_(arena_.top()) {}
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    ~Frame() { arena_.Rewind(mark_); }

   private:
    Arena& arena_;
    Arena::Mark mark_;
  };

  const char* name() const { return name_; }

  template <typename... Parts>
  MSHADOW_FORCE_INLINE void Require(bool holds, const Parts&... parts) const {
    detail::Require(holds, name_, parts...);
  }

  /// Runs `acquire()` now and `release(object, *this)` when the call ends, once for each `object`.
  template <typename Acquire>
  void Keep(void* object, const Acquire& acquire,
            void (*release)(void*, const ScratchScope&)) const {
    for (const Kept& kept : kept_) {
      if (kept.object == object) return;
    }
    kept_.reserve(kept_.size() + 1);
    acquire();
    kept_.push_back({object, release});
  }

 protected:
  void ReleaseKept() const {
    for (const Kept& kept : kept_) kept.release(kept.object, *this);
  }

  explicit ScratchScope(const char* name) : name_(name) {
#if MSHADOW_USE_NVTX
    nvtxRangePushA(name);
#endif
  }
  ~ScratchScope() {
#if MSHADOW_USE_NVTX
    nvtxRangePop();
#endif
    if (owner_ == nullptr) return;
    owner_->arena_.Rewind(mark_);
    owner_->mutex_.Unlock();
  }

  /// Locks the stream from the first use on, so that no other thread's work lands between two
  /// steps that share scratch.
  Arena& Hold(StreamBase* stream) const {
    if (owner_ == nullptr) {
      stream->mutex_.Lock();
      owner_ = stream;
      mark_ = stream->arena_.top();
    }
    return stream->arena_;
  }

 private:
  struct Kept {
    void* object;
    void (*release)(void*, const ScratchScope&);
  };

  const char* name_;
  mutable StreamBase* owner_ = nullptr;
  mutable Arena::Mark mark_;
  mutable std::vector<Kept> kept_;
};

template <>
class Call<cpu> : public ScratchScope {
 public:
  Call(const char* name, Stream<cpu>* stream) : ScratchScope(name), stream_(stream) {}
  ~Call() { ReleaseKept(); }

  /// Takes the lock that scratch would take.
  void LockStream() const { Hold(stream()); }

  Stream<cpu>* stream() const { return stream_ ? stream_ : DefaultStream<cpu>(); }
  Allocator* allocator() const {
    return stream()->allocator_ ? stream()->allocator_ : Immortal<SystemAllocator<cpu>>();
  }
  static bool Capturing() { return false; }

  /// Uninitialised room for `count` items, until the call ends.
  template <typename T>
  T* Scratch(int64_t count) {
    const size_t bytes = ByteCount(name(), count, sizeof(T));
    return static_cast<T*>(Hold(stream()).Take(name(), allocator(), bytes, false));
  }

  static void Zero(void* data, size_t bytes) {
    if (bytes > 0) std::memset(data, 0, bytes);
  }

  /// Checks that this device can use the memory of a tensor that is not empty.
  void RequireMemory(const void* data) const { Require(data != nullptr, "a tensor has no memory"); }

  static FaultSink FaultsOf(const char* name, Stream<cpu>* /*stream*/) {
    thread_local FaultRecord record;
    return {&record, name};
  }
  FaultSink faults() const { return FaultsOf(name(), stream_); }

  /// Ends a call whose loops can report a fault.
  void Finish() const { faults().record->Check(); }

 private:
  Stream<cpu>* stream_;
};

#if MSHADOW_USE_CUDA
template <>
class Call<gpu> : public ScratchScope {
 public:
  Call(const char* name, Stream<gpu>* stream)
      : ScratchScope(name), stream_(stream ? stream : DefaultStream<gpu>()), scope_(gpu_id()) {}
  ~Call() { ReleaseKept(); }

  void LockStream() const { Hold(stream_); }

  Stream<gpu>* stream() const { return stream_; }
  cudaStream_t cuda_stream() const { return stream_->stream_; }
  int gpu_id() const { return stream_->Gpu(); }
  Allocator* allocator() const {
    return stream_->allocator_ ? stream_->allocator_ : Immortal<SystemAllocator<gpu>>();
  }

  void Check(cudaError_t status) const { CheckCuda(status, name()); }

  bool Capturing() const {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    Check(cudaStreamIsCapturing(cuda_stream(), &status));
    return status != cudaStreamCaptureStatusNone;
  }

  template <typename T>
  T* Scratch(int64_t count) {
    const size_t bytes = ByteCount(name(), count, sizeof(T));
    return static_cast<T*>(Hold(stream_).Take(name(), allocator(), bytes, Capturing()));
  }

  void Zero(void* data, size_t bytes) const {
    if (bytes > 0) Check(cudaMemsetAsync(data, 0, bytes, cuda_stream()));
  }

  void RequireMemory(const void* data) const {
    Require(data != nullptr, "a tensor has no memory");
    cudaPointerAttributes attributes{};
    Check(cudaPointerGetAttributes(&attributes, data));
    Require(attributes.type != cudaMemoryTypeUnregistered,
            "a GPU tensor points to pageable host memory; Copy it to the GPU first");
  }

  static FaultSink FaultsOf(const char* name, Stream<gpu>* stream) {
    return {(stream ? stream : DefaultStream<gpu>())->Faults(), name};
  }
  FaultSink faults() const { return FaultsOf(name(), stream_); }

  /// The stream throws what kernels find, once they have run.
  void Finish() const {}

 private:
  Stream<gpu>* stream_;
  GpuScope scope_;
};
#endif

template <typename Device>
void RequireWithin(const Call<Device>& call, const char* name, int64_t value, int64_t low,
                   int64_t high) {
  call.Require(low <= value && value <= high, name, " ", value, " is not within [", low, ", ", high,
               "]");
}

}  // namespace mshadow::detail
