/// \file
/// The handles of CUDA's libraries that a Stream keeps. They need none of those libraries' headers,
/// and the references are weak, so a program links only the libraries that it uses.
#pragma once

#include <utility>

#include "memory.h"
#include "mutex.h"

/// \cond
struct cublasContext;
struct cusolverDnContext;
struct cudnnContext;

namespace mshadow::detail {

// Link() is the one strong reference: a linker drops a library that has only weak ones.
#define MSHADOW_CUDA_LIBRARY(Library, Type, create, set_stream, destroy)                     \
  int Strong##Library(Type**) __asm__(#create);                                              \
  static int Create##Library(Type**) __attribute__((weakref(#create)));                      \
  static int Attach##Library(Type*, CUstream_st*) __attribute__((weakref(#set_stream)));     \
  static int Destroy##Library(Type*) __attribute__((weakref(#destroy)));                     \
  struct Library {                                                                           \
    using Context = Type;                                                                    \
    static constexpr const char* kName = #create;                                            \
    static void Link() {                                                                     \
      if (MSHADOW_USE_CUDA) __asm__("" ::"r"(Strong##Library));                              \
    }                                                                                        \
    static bool Linked() { return Create##Library != nullptr; }                              \
    static int Create(Type** handle) { return Create##Library(handle); }                     \
    static int Attach(Type* handle, CUstream_st* to) { return Attach##Library(handle, to); } \
    static void Destroy(Type* handle) { Destroy##Library(handle); }                          \
  }

MSHADOW_CUDA_LIBRARY(Cublas, cublasContext, cublasCreate_v2, cublasSetStream_v2, cublasDestroy_v2);
MSHADOW_CUDA_LIBRARY(Cusolver, cusolverDnContext, cusolverDnCreate, cusolverDnSetStream,
                     cusolverDnDestroy);
MSHADOW_CUDA_LIBRARY(Cudnn, cudnnContext, cudnnCreate, cudnnSetStream, cudnnDestroy);
#undef MSHADOW_CUDA_LIBRARY

static int SetCublasAtomicsMode(cublasContext*, int)
    __attribute__((weakref("cublasSetAtomicsMode")));
static int SetCublasMathMode(cublasContext*, int) __attribute__((weakref("cublasSetMathMode")));
static int SetCublasPointerMode(cublasContext*, int)
    __attribute__((weakref("cublasSetPointerMode_v2")));

/// Undoes the settings of a handle's last user that would change results. Each default is 0.
inline void RestoreDefaults(cublasContext* handle) {
  for (const auto set : {SetCublasAtomicsMode, SetCublasMathMode, SetCublasPointerMode})
    set(handle, 0);
}
inline void RestoreDefaults(void* /*handle*/) {}

/// Owns the handle that it made, and never one that a client put in a Stream's public field.
/// Destroying a handle spoils every capture that is under way, so the destructor keeps it for
/// reuse.
template <typename Library>
class Handle {
  using Context = typename Library::Context;

 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only in a forked child, where CUDA cannot be used.
  ~Handle() {
    if (entry_ == nullptr) return;
    Pool& pool = *Immortal<Pool>();
    const Mutex::Guard lock(pool.mutex);
    entry_->next = std::exchange(pool.first, entry_);
  }

  /// Null if the program does not link the library.
  Context* Make(CUstream_st* stream, int gpu_id) {
    Reset();
    if (!Library::Linked()) return nullptr;
    if (!Reuse(gpu_id)) {
      Context* handle = nullptr;
      Check(Library::Create(&handle));
      entry_ = new Entry{handle, gpu_id, nullptr};
    }
    Check(Library::Attach(entry_->handle, stream));
    return entry_->handle;
  }

  void Reset() {
    if (entry_ != nullptr) Library::Destroy(entry_->handle);
    delete std::exchange(entry_, nullptr);
  }

 private:
  struct Entry {
    Context* handle;
    int gpu_id;
    Entry* next;
  };

  struct Pool {
    Mutex mutex;
    Entry* first = nullptr;
  };

  static void Check(int status) {
    Require(status == 0, Library::kName, "failed with status ", status);
  }

  bool Reuse(int gpu_id) {
    Pool& pool = *Immortal<Pool>();
    const Mutex::Guard lock(pool.mutex);
    Entry** link = &pool.first;
    while (*link != nullptr && (*link)->gpu_id != gpu_id) link = &(*link)->next;
    if (*link == nullptr) return false;
    entry_ = std::exchange(*link, (*link)->next);
    RestoreDefaults(entry_->handle);
    return true;
  }

  Entry* entry_ = nullptr;
};

}  // namespace mshadow::detail
/// \endcond
