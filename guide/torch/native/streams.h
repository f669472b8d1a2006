// PyTorch's current stream and its allocator, as the library's.
#pragma once

#include <map>
#include <vector>

#include "argument.h"

namespace binding {

// Memory from a `_memory.Allocator`.
class PythonAllocator final : public Allocator {
 public:
  PythonAllocator(int gpu_id, uintptr_t stream)
      : source_(py::module_::import("mshadow_kv._memory").attr("Allocator")(gpu_id, stream)) {}

  void* Allocate(size_t bytes) override {
    const py::gil_scoped_acquire lock;
    return reinterpret_cast<void*>(source_.attr("allocate")(bytes).cast<uintptr_t>());
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): what is left to throw is a broken interpreter.
  void Free(void* data) noexcept override {
    const py::gil_scoped_acquire lock;
    try {
      source_.attr("free")(reinterpret_cast<uintptr_t>(data));
    } catch (py::error_already_set& error) {
      if (Py_IsInitialized() != 0) error.discard_as_unraisable("mshadow_kv");
    }
  }

 private:
  py::object source_;
};

// Streams are never destroyed, as a graph may use their scratch. Python's lock guards the lists.
inline Stream<cpu>* HostStream() {
  static Stream<cpu>* stream = nullptr;
  if (stream == nullptr) stream = new Stream<cpu>(new PythonAllocator(kHost, 0));
  return stream;
}

// A GPU's streams, by their `cudaStream_t`.
inline std::map<uintptr_t, Stream<gpu>*>& StreamsOf(int gpu_id) {
  static auto* const streams = new std::map<int, std::map<uintptr_t, Stream<gpu>*>>();
  return (*streams)[gpu_id];
}

inline Stream<gpu>* CurrentStream(int gpu_id) {
  // The call that Triton and Inductor's own code use; torch.cuda.current_stream() takes far longer.
  static const py::handle current =
      py::object(py::module_::import("torch._C").attr("_cuda_getCurrentRawStream")).release();
  const auto handle = current(gpu_id).cast<uintptr_t>();
  auto& streams = StreamsOf(gpu_id);
  if (streams.count(handle) == 0) {
    streams.emplace(handle, new Stream<gpu>(reinterpret_cast<CUstream_st*>(handle),
                                            new PythonAllocator(gpu_id, handle), gpu_id));
  }
  return streams[handle];
}

// Raises what earlier kernels of that device have found, and else runs `body(stream)`. The library
// never runs under Python's lock: a thread that holds a stream may need it for memory.
template <typename Body>
void OnDevice(int gpu_id, const Body& body) {
  if (gpu_id == kHost) {
    Stream<cpu>* stream = HostStream();
    const py::gil_scoped_release unlock;
    return body(stream);
  }
#if MSHADOW_CUDA_KERNELS
  Stream<gpu>* stream = CurrentStream(gpu_id);
  // A replayed graph reports to the stream that captured it.
  std::vector<Stream<gpu>*> all;
  for (const auto& entry : StreamsOf(gpu_id)) all.push_back(entry.second);
  const py::gil_scoped_release unlock;
  for (Stream<gpu>* each : all) each->Check();
  body(stream);
#else
  throw Error("mshadow_kv was built for the CPU only: install it again where there is nvcc");
#endif
}

}  // namespace binding
