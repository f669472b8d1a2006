/// \file
/// Streams: the order in which calls run, their scratch memory and their deferred errors.
#pragma once

#include <mutex>
#include <new>
#include <vector>

#include "arena.h"
#include "fault.h"

namespace mshadow {

/// The context in which calls run. Host threads may share one.
template <typename Device>
class Stream;

namespace detail {

template <typename Device>
class Call;

/// What streams of both devices hold.
class StreamBase {
 public:
  StreamBase(const StreamBase&) = delete;
  StreamBase& operator=(const StreamBase&) = delete;

  size_t ScratchBytes() const {
    const std::lock_guard lock(mutex_);
    return arena_.bytes();
  }

 protected:
  explicit StreamBase(Allocator* allocator) : allocator_(allocator) {}
  ~StreamBase() = default;

  mutable std::recursive_mutex mutex_;
  Allocator* allocator_;
  Arena arena_;

  friend class ScratchScope;
};

}  // namespace detail

/// Scratch memory for CPU calls, which finish before they return. `ScratchBytes()` tells how much
/// it holds.
template <>
class Stream<cpu> : public detail::StreamBase {
 public:
  /// A stream whose scratch comes from `allocator`, or from the heap if that is null.
  explicit Stream(Allocator* allocator) : StreamBase(allocator) {}
  /// A stream whose scratch comes from the heap.
  Stream() : Stream(nullptr) {}

  /// Returns at once.
  void Wait() {}
  /// Does nothing: a CPU call throws before it returns.
  void Check() {}
  /// Always true.
  bool CheckIdle() { return true; }

 private:
  friend class detail::Call<cpu>;
};

/// A CUDA stream with its scratch memory; `ScratchBytes()` tells how much. Scratch that a captured
/// graph uses stays valid until the Stream is destroyed. The layout is the same with and without
/// CUDA's headers.
template <>
class Stream<gpu> : public detail::StreamBase {
 public:
  CUstream_st* stream_ = nullptr;  ///< The `cudaStream_t` on which calls are enqueued.
  int dev_id = -1;                 ///< Its GPU; -1 until first used, then the one current then.

  /// Wraps CUDA's stream 0.
  Stream() : StreamBase(nullptr) {}

  /// Wraps a framework's stream, which stays the framework's to destroy.
  /// \param stream a `cudaStream_t` of GPU `device`
  /// \param allocator supplies scratch; null for `cudaMalloc`
  /// \param device -1 for the GPU that is current at first use
  explicit Stream(CUstream_st* stream, Allocator* allocator = nullptr, int device = -1)
      : StreamBase(allocator), stream_(stream), dev_id(device) {}

  /// Waits for everything enqueued, then calls Check().
  /// \throws Error also if CUDA reports one.
  void Wait();

  /// Throws the first error that a kernel has found since the last check, such as an id out of
  /// range. Does not wait. The stream stays usable.
  void Check() {
    const std::lock_guard lock(mutex_);
    if (auto* record = faults_.As<detail::FaultRecord>()) record->Check();
  }

  /// Whether everything enqueued has finished. Does not wait.
  bool CheckIdle();

  /// The `cudaStream_t` of `stream`; stream 0 for null.
  static CUstream_st* GetStream(Stream* stream) { return stream ? stream->stream_ : nullptr; }

 private:
  friend class detail::Call<gpu>;

  int Gpu();
  detail::FaultRecord* Faults();

  detail::Block faults_;
};

/// The stream that a null stream stands for: one per GPU, on CUDA's stream 0, and one per host
/// thread for `cpu`.
template <typename Device>
Stream<Device>* DefaultStream();

/// A new stream on GPU `dev_id` (-1: the current one), which synchronises with stream 0. Pass it to
/// DeleteStream().
template <typename Device>
Stream<Device>* NewStream(int dev_id = -1);

/// Waits for a stream from NewStream(), and destroys it. Errors not yet collected by Wait() or
/// Check() are dropped. Accepts null.
template <typename Device>
void DeleteStream(Stream<Device>* stream);

/// \cond
template <>
inline Stream<cpu>* DefaultStream<cpu>() {
  thread_local Stream<cpu> stream;
  return &stream;
}

template <>
inline Stream<cpu>* NewStream<cpu>([[maybe_unused]] int dev_id) {
  return new Stream<cpu>();
}

template <>
inline void DeleteStream<cpu>(Stream<cpu>* stream) {
  delete stream;
}

#if MSHADOW_USE_CUDA
inline int Stream<gpu>::Gpu() {
  const std::lock_guard lock(mutex_);
  if (dev_id < 0) dev_id = detail::CurrentGpu();
  return dev_id;
}

inline detail::FaultRecord* Stream<gpu>::Faults() {
  const std::lock_guard lock(mutex_);
  if (faults_.bytes() == 0) {
    faults_ = {"Stream", detail::Immortal<detail::PinnedAllocator>(), sizeof(detail::FaultRecord)};
    new (faults_.As<void>()) detail::FaultRecord();
  }
  return faults_.As<detail::FaultRecord>();
}

inline void Stream<gpu>::Wait() {
  const detail::GpuScope scope(Gpu());
  detail::CheckCuda(cudaStreamSynchronize(stream_), "Stream::Wait");
  Check();
}

inline bool Stream<gpu>::CheckIdle() {
  const detail::GpuScope scope(Gpu());
  const cudaError_t status = cudaStreamQuery(stream_);
  if (status == cudaErrorNotReady) return false;
  detail::CheckCuda(status, "Stream::CheckIdle");
  return true;
}

template <>
inline Stream<gpu>* DefaultStream<gpu>() {
  const int id = detail::CurrentGpu();
  static auto* const streams = new Stream<gpu>[DeviceCount<gpu>()];  // Outlives static objects.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (streams[id].dev_id < 0) streams[id].dev_id = id;
  return &streams[id];
}

template <>
inline Stream<gpu>* NewStream<gpu>(int dev_id) {
  if (dev_id < 0) dev_id = detail::CurrentGpu();
  const detail::GpuScope scope(dev_id);
  cudaStream_t stream = nullptr;
  detail::CheckCuda(cudaStreamCreate(&stream), "NewStream");
  return new Stream<gpu>(stream, nullptr, dev_id);
}

template <>
inline void DeleteStream<gpu>(Stream<gpu>* stream) {
  if (stream == nullptr) return;
  cudaStreamSynchronize(stream->stream_);
  cudaStreamDestroy(stream->stream_);
  delete stream;
}
#endif
/// \endcond

}  // namespace mshadow
