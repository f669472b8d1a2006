/// \file
/// Streams: the order in which calls run, their scratch memory and their deferred errors.
#pragma once

#include <new>
#include <vector>

#include "fault.h"
#include "gpu_scratch.h"
#include "handles.h"
#include "mutex.h"

namespace mshadow {

/// The context in which calls run. Host threads may share one.
template <typename Device>
class Stream;

/// A new stream on GPU `dev_id` (-1: the current one), which synchronises with stream 0, and has
/// its GPU's `cudaDeviceProp` in the field `prop`. `blas` asks for handles of cuBLAS and cuSOLVER,
/// and `dnn` for one of cuDNN; each is made only if the program links that library. Pass the stream
/// to DeleteStream().
template <typename Device>
Stream<Device>* NewStream(bool blas, bool dnn, int dev_id = -1);

namespace detail {

template <typename Device>
class Call;
class ThreadStream;

/// What streams of both devices hold.
class StreamBase {
 public:
  StreamBase(const StreamBase&) = delete;
  StreamBase& operator=(const StreamBase&) = delete;

  size_t ScratchBytes() const {
    const detail::Mutex::Guard lock(mutex_);
    return arena_.bytes() + (other_scratch_ != nullptr ? other_scratch_->bytes() : 0);
  }

 protected:
  explicit StreamBase(Allocator* allocator) : allocator_(allocator) {}
  ~StreamBase() { delete other_scratch_; }

  mutable Mutex mutex_;
  Allocator* allocator_;
  Arena arena_;
  OtherScratch* other_scratch_ = nullptr;
  bool keeps_scratch_ = true;  ///< Between calls.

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
  /// Does nothing: BLAS on the CPU needs no handle.
  void CreateBlasHandle() {}

 private:
  friend class detail::Call<cpu>;
  friend class detail::ThreadStream;
};

/// A CUDA stream with its scratch memory; `ScratchBytes()` tells how much. Each captured graph gets
/// scratch of its own, which stays valid until the graph or the Stream is destroyed. The layout is
/// the same with and without CUDA's headers.
template <>
class Stream<gpu> : public detail::StreamBase {
 public:
  /// Whether a handle of a CUDA library exists.
  enum HandleState {
    NoHandle = 0,  ///< It does not.
    OwnHandle = 1  ///< It does.
  };

  CUstream_st* stream_ = nullptr;  ///< The `cudaStream_t` on which calls are enqueued.
  int dev_id = -1;                 ///< Its GPU; -1 until first used, then the one current then.

  cublasContext* blas_handle_ = nullptr;            ///< The `cublasHandle_t`.
  cusolverDnContext* solver_handle_ = nullptr;      ///< The `cusolverDnHandle_t`.
  cudnnContext* dnn_handle_ = nullptr;              ///< The `cudnnHandle_t`.
  HandleState blas_handle_ownership_ = NoHandle;    ///< Whether `blas_handle_` exists.
  HandleState solver_handle_ownership_ = NoHandle;  ///< Whether `solver_handle_` exists.
  HandleState dnn_handle_ownership_ = NoHandle;     ///< Whether `dnn_handle_` exists.

  /// \cond
  union {
    uint64_t room_for_prop_[256] = {};
#if MSHADOW_USE_CUDA
    cudaDeviceProp prop;
    static_assert(sizeof(cudaDeviceProp) <= sizeof(room_for_prop_));
#endif
  };
  /// \endcond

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
    const detail::Mutex::Guard lock(mutex_);
    if (auto* record = faults_.As<detail::FaultRecord>()) record->Check();
  }

  /// Whether everything enqueued has finished. Does not wait.
  bool CheckIdle();

  /// The `cudaStream_t` of `stream`; stream 0 for null.
  static CUstream_st* GetStream(Stream* stream) { return stream ? stream->stream_ : nullptr; }

  /// The cuBLAS handle of `stream`, or null for null. A program that calls this links cuBLAS.
  /// \throws Error if the stream has none.
  static cublasContext* GetBlasHandle(Stream* stream) {
    detail::Cublas::Link();
    return stream ? Owned("cuBLAS", stream->blas_handle_, stream->blas_handle_ownership_) : nullptr;
  }
  /// As GetBlasHandle(), for cuSOLVER.
  static cusolverDnContext* GetSolverHandle(Stream* stream) {
    detail::Cusolver::Link();
    return stream ? Owned("cuSOLVER", stream->solver_handle_, stream->solver_handle_ownership_)
                  : nullptr;
  }
  /// As GetBlasHandle(), for cuDNN, which it leaves to the program to link.
  static cudnnContext* GetDnnHandle(Stream* stream) {
    return stream ? Owned("cuDNN", stream->dnn_handle_, stream->dnn_handle_ownership_) : nullptr;
  }

  /// Makes a cuBLAS handle on this stream, in place of any other. It lasts until it is destroyed,
  /// or the Stream is. A program that calls this links cuBLAS.
  /// \throws Error if the library fails.
  void CreateBlasHandle() {
    detail::Cublas::Link();
    Create(blas_, &blas_handle_, &blas_handle_ownership_);
  }
  /// As CreateBlasHandle(), for cuSOLVER. Does nothing in a program that does not link it.
  void CreateSolverHandle() { Create(solver_, &solver_handle_, &solver_handle_ownership_); }
  /// As CreateSolverHandle(), for cuDNN.
  void CreateDnnHandle() { Create(dnn_, &dnn_handle_, &dnn_handle_ownership_); }

  /// Gives up the cuBLAS handle, if there is one.
  void DestroyBlasHandle() { Destroy(blas_, &blas_handle_, &blas_handle_ownership_); }
  /// Gives up the cuSOLVER handle, if there is one.
  void DestroySolverHandle() { Destroy(solver_, &solver_handle_, &solver_handle_ownership_); }
  /// Gives up the cuDNN handle, if there is one.
  void DestroyDnnHandle() { Destroy(dnn_, &dnn_handle_, &dnn_handle_ownership_); }

 private:
  friend class detail::Call<gpu>;
  template <typename Device>
  friend Stream<Device>* NewStream(bool blas, bool dnn, int dev_id);

  template <typename Context>
  static Context* Owned(const char* library, Context* handle, HandleState state) {
    detail::Require(state == OwnHandle, "Stream", "it has no ", library, " handle");
    return handle;
  }

  template <typename Owner, typename Context>
  void Create(Owner& owner, Context** handle, HandleState* state);

  template <typename Owner, typename Context>
  static void Destroy(Owner& owner, Context** handle, HandleState* state) {
    owner.Reset();
    *handle = nullptr;
    *state = NoHandle;
  }

  int Gpu();
  detail::FaultRecord* Faults();

  detail::Block faults_;
  detail::Handle<detail::Cublas> blas_;
  detail::Handle<detail::Cusolver> solver_;
  detail::Handle<detail::Cudnn> dnn_;
};

/// The stream that a null stream stands for: one per GPU, on CUDA's stream 0, and one per host
/// thread for `cpu`.
template <typename Device>
Stream<Device>* DefaultStream();

/// NewStream() with a handle of cuBLAS and cuSOLVER, and none of cuDNN.
template <typename Device>
Stream<Device>* NewStream(int dev_id = -1) {
  return NewStream<Device>(true, false, dev_id);
}

/// Waits for a stream from NewStream(), and destroys it. Errors not yet collected by Wait() or
/// Check() are dropped, and its handles are kept for later streams. Accepts null.
template <typename Device>
void DeleteStream(Stream<Device>* stream);

/// \cond
namespace detail {

/// The default stream of a thread. Static objects may use it after the thread's own objects have
/// been destroyed, so it only gives up its scratch then.
class ThreadStream {
 public:
  static Stream<cpu>* Get() {
    alignas(Stream<cpu>) thread_local char room[sizeof(Stream<cpu>)];
    thread_local Stream<cpu>* stream = nullptr;
    if (stream == nullptr) {
      stream = new (room) Stream<cpu>();
      thread_local const ThreadStream owner(stream);
    }
    return stream;
  }

 private:
  explicit ThreadStream(Stream<cpu>* stream) : stream_(stream) {}
  ~ThreadStream() {
    stream_->arena_ = {};
    stream_->keeps_scratch_ = false;
  }

  Stream<cpu>* stream_;
};

}  // namespace detail

template <>
inline Stream<cpu>* DefaultStream<cpu>() {
  return detail::ThreadStream::Get();
}

template <>
inline Stream<cpu>* NewStream<cpu>([[maybe_unused]] bool blas, [[maybe_unused]] bool dnn,
                                   [[maybe_unused]] int dev_id) {
  return new Stream<cpu>();
}

template <>
inline void DeleteStream<cpu>(Stream<cpu>* stream) {
  delete stream;
}

#if MSHADOW_USE_CUDA
inline int Stream<gpu>::Gpu() {
  const detail::Mutex::Guard lock(mutex_);
  if (dev_id < 0) dev_id = detail::CurrentGpu();
  return dev_id;
}

inline detail::FaultRecord* Stream<gpu>::Faults() {
  const detail::Mutex::Guard lock(mutex_);
  if (faults_.bytes() == 0) {
    faults_ = {"Stream", detail::Immortal<detail::PinnedAllocator>(), sizeof(detail::FaultRecord)};
    new (faults_.As<void>()) detail::FaultRecord();
  }
  return faults_.As<detail::FaultRecord>();
}

template <typename Owner, typename Context>
void Stream<gpu>::Create(Owner& owner, Context** handle, HandleState* state) {
  const detail::GpuScope scope(Gpu());
  const detail::RelaxedCapture relaxed;
  Destroy(owner, handle, state);
  *handle = owner.Make(stream_, dev_id);
  if (*handle != nullptr) *state = OwnHandle;
}

inline void Stream<gpu>::Wait() {
  const detail::GpuScope scope(Gpu());
  const detail::RelaxedCapture relaxed;
  detail::CheckCuda(cudaStreamSynchronize(stream_), "Stream::Wait");
  Check();
}

inline bool Stream<gpu>::CheckIdle() {
  const detail::GpuScope scope(Gpu());
  const detail::RelaxedCapture relaxed;
  const cudaError_t status = cudaStreamQuery(stream_);
  if (status == cudaErrorNotReady) return false;
  detail::CheckCuda(status, "Stream::CheckIdle");
  return true;
}

template <>
inline Stream<gpu>* DefaultStream<gpu>() {
  const int id = detail::CurrentGpu();
  static auto* const streams = new Stream<gpu>*[DeviceCount<gpu>()]();  // Outlives static objects.
  static auto* const mutex = new detail::Mutex();
  const detail::Mutex::Guard lock(*mutex);
  if (streams[id] == nullptr) streams[id] = new Stream<gpu>(nullptr, nullptr, id);
  return streams[id];
}

template <>
inline void DeleteStream<gpu>(Stream<gpu>* stream) {
  if (stream == nullptr) return;
  const detail::RelaxedCapture relaxed;
  cudaStream_t cuda_stream = stream->stream_;
  cudaStreamSynchronize(cuda_stream);
  delete stream;
  if (cuda_stream != nullptr) cudaStreamDestroy(cuda_stream);
}

template <>
inline Stream<gpu>* NewStream<gpu>(bool blas, bool dnn, int dev_id) {
  if (dev_id < 0) dev_id = detail::CurrentGpu();
  const detail::GpuScope scope(dev_id);
  auto* stream = new Stream<gpu>(nullptr, nullptr, dev_id);
  try {
    detail::CheckCuda(cudaStreamCreate(&stream->stream_), "NewStream");
    detail::CheckCuda(cudaGetDeviceProperties(&stream->prop, dev_id), "NewStream");
    if (blas) {
      stream->Create(stream->blas_, &stream->blas_handle_, &stream->blas_handle_ownership_);
      stream->CreateSolverHandle();
    }
    if (dnn) stream->CreateDnnHandle();
  } catch (...) {
    DeleteStream(stream);
    throw;
  }
  return stream;
}
#endif
/// \endcond

}  // namespace mshadow
