/// \file
/// The handles of CUDA's libraries that a Stream keeps. They need none of those libraries' headers,
/// and the references are weak, so a program links only the libraries that it uses.
#pragma once

#include <utility>

#include "device.h"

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

/// Owns the handle that it made, and never one that a client put in a Stream's public field.
template <typename Library>
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Reset(); }

  /// Null if the program does not link the library.
  typename Library::Context* Make(CUstream_st* stream) {
    Reset();
    if (!Library::Linked()) return nullptr;
    int status = Library::Create(&handle_);
    if (status != 0) handle_ = nullptr;
    if (status == 0) status = Library::Attach(handle_, stream);
    Require(status == 0, Library::kName, "failed with status ", status);
    return handle_;
  }

  void Reset() {
    if (handle_ != nullptr) Library::Destroy(std::exchange(handle_, nullptr));
  }

 private:
  typename Library::Context* handle_ = nullptr;
};

}  // namespace mshadow::detail
/// \endcond
