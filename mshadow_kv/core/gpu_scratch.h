/// \file
/// Scratch for the work of one Stream that its CUDA stream does not put in order: graphs, which
/// replay anywhere, and threads that each have a default stream.
#pragma once

#include "arena.h"

#if MSHADOW_USE_CUDA
#include "event.h"
#endif

namespace mshadow::detail {

/// Lets a Stream own a GpuScratch in a file that has no CUDA.
class OtherScratch {
 public:
  virtual ~OtherScratch() = default;
  virtual size_t bytes() const = 0;
};

#if MSHADOW_USE_CUDA
class GpuScratch final : public OtherScratch {
 public:
  GpuScratch() = default;
  GpuScratch(const GpuScratch&) = delete;
  GpuScratch& operator=(const GpuScratch&) = delete;
  ~GpuScratch() override {
    while (graphs_ != nullptr) Remove(&graphs_);
  }

  size_t bytes() const override {
    size_t total = 0;
    for (const Graph* graph = graphs_; graph != nullptr; graph = graph->next)
      total += graph->arena.bytes();
    return total;
  }

  /// The arena of a capture. A new one first frees those whose graphs have been destroyed.
  Arena& OfCapture(const char* call, unsigned long long capture, cudaGraph_t handle) {
    if (graphs_ != nullptr && graphs_->capture == capture) return graphs_->arena;
    for (Graph** link = &graphs_; *link != nullptr;) {
      if (__atomic_load_n(&(*link)->owners, __ATOMIC_ACQUIRE) == 1) {
        Remove(link);
      } else {
        link = &(*link)->next;
      }
    }
    graphs_ = new Graph{capture, graphs_};
    cudaUserObject_t owner = nullptr;
    CheckCuda(cudaUserObjectCreate(&owner, graphs_, Disown, 1, cudaUserObjectNoDestructorSync),
              call);
    CheckCuda(cudaGraphRetainUserObject(handle, owner, 1, cudaGraphUserObjectMove), call);
    return graphs_->arena;
  }

  /// Whether `stream` means another stream in each thread.
  static bool IsPerThread(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (stream == nullptr) return true;
#endif
    return stream == cudaStreamPerThread;
  }

  /// The last use of the Stream's own arena by such a stream.
  Event& last_use() { return last_use_; }

 private:
  struct Graph {
    unsigned long long capture;
    Graph* next;
    Arena arena{};
    int owners = 2;  ///< The Stream, and CUDA until the graph's last copy and replay are gone.
  };

  /// CUDA calls this too, on a thread that may free no GPU memory; by then none is left to free.
  static void Disown(void* object) {
    auto* graph = static_cast<Graph*>(object);
    if (__atomic_sub_fetch(&graph->owners, 1, __ATOMIC_ACQ_REL) == 0) delete graph;
  }

  static void Remove(Graph** link) {
    Graph* graph = std::exchange(*link, (*link)->next);
    graph->arena = {};
    Disown(graph);
  }

  Graph* graphs_ = nullptr;  ///< The newest first.
  Event last_use_;
};
#endif

}  // namespace mshadow::detail
