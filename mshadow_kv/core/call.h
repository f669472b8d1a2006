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
    explicit Frame(Call<Device>& call) : arena_(call.arena()), mark_(arena_.top()) {}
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

  bool HoldsLocks() const { return !kept_.empty(); }

  /// Set by a call that catches WouldDeadlock, and then starts again.
  bool may_restart = false;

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
    if (arena_ != nullptr) arena_->Rewind(mark_);
    if (!owner_->keeps_scratch_ && owner_->arena_.idle()) owner_->arena_ = {};
    owner_->mutex_.Unlock();
  }

  /// Locks the stream from the first use on, so that no other thread's work lands between two
  /// steps that share scratch.
  void Hold(StreamBase* stream) const {
    if (owner_ != nullptr) return;
    stream->mutex_.Lock();
    owner_ = stream;
  }

  /// Makes `arena` that of the call's scratch.
  Arena& Use(Arena& arena) {
    mark_ = arena.top();
    return *(arena_ = &arena);
  }

  Arena* arena_ = nullptr;

 private:
  struct Kept {
    void* object;
    void (*release)(void*, const ScratchScope&);
  };

  const char* name_;
  mutable StreamBase* owner_ = nullptr;
  Arena::Mark mark_;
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

  Arena& arena() {
    LockStream();
    return arena_ != nullptr ? *arena_ : Use(stream()->arena_);
  }

  /// Uninitialised room for `count` items, until the call ends.
  template <typename T>
  T* Scratch(int64_t count) {
    const size_t bytes = ByteCount(name(), count, sizeof(T));
    return static_cast<T*>(arena().Take(name(), allocator(), bytes, false));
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
  ~Call() {
    ReleaseKept();
    if (last_use_ != nullptr) last_use_->Record(cuda_stream(), stream_id_);
  }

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

  Arena& arena() { return arena_ != nullptr ? *arena_ : Use(ChooseArena()); }

  template <typename T>
  T* Scratch(int64_t count) {
    const size_t bytes = ByteCount(name(), count, sizeof(T));
    Arena& from = arena();
    if (&from == &stream_->arena_)
      return static_cast<T*>(from.Take(name(), allocator(), bytes, false));
    const RelaxedCapture relaxed;  // For a framework's allocator.
    return static_cast<T*>(from.Take(name(), allocator(), bytes, true));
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
  __attribute__((noinline)) Arena& ChooseArena() {
    LockStream();
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long capture = 0;
    cudaGraph_t graph = nullptr;
    Check(cudaStreamGetCaptureInfo(cuda_stream(), &status, &capture, &graph));
    if (stream_->other_scratch_ == nullptr) stream_->other_scratch_ = new GpuScratch();
    auto& other = static_cast<GpuScratch&>(*stream_->other_scratch_);
    if (status == cudaStreamCaptureStatusActive) return other.OfCapture(name(), capture, graph);
    if (GpuScratch::IsPerThread(cuda_stream())) {
      Check(cudaStreamGetId(cuda_stream(), &stream_id_));
      Check(other.last_use().Create());
      Check(other.last_use().Precede(cuda_stream(), stream_id_));
      last_use_ = &other.last_use();
    }
    return stream_->arena_;
  }

  Stream<gpu>* stream_;
  GpuScope scope_;
  Event* last_use_ = nullptr;
  StreamId stream_id_ = 0;
};
#endif

template <typename Device>
void RequireWithin(const Call<Device>& call, const char* name, int64_t value, int64_t low,
                   int64_t high) {
  call.Require(low <= value && value <= high, name, " ", value, " is not within [", low, ", ", high,
               "]");
}

}  // namespace mshadow::detail
