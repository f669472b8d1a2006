/// \file
/// Raw memory on either device, and the interface through which a framework supplies it.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <utility>

#include "bits.h"
#include "device.h"

namespace mshadow {

/// A source of memory for a Stream's scratch and for the tables made on that stream. It must
/// outlive them. The stream's GPU is current during Allocate().
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Returns `bytes` bytes aligned to 64 or more. Throws, or returns null, if there are none.
  virtual void* Allocate(size_t bytes) = 0;
  /// Takes a block back. Work already enqueued on the stream may still be using it.
  virtual void Free(void* data) noexcept = 0;
};

namespace detail {

/// A cache line, and so a table's bucket.
inline constexpr size_t kAlignment = 64;

inline constexpr size_t kHugePage = size_t{1} << 21;

/// Random accesses to small pages would miss the TLB every time.
inline void PreferHugePages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

/// The device's own allocator.
template <typename Device>
class SystemAllocator;

template <>
class SystemAllocator<cpu> final : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    const size_t alignment = bytes < 2 * kHugePage ? kAlignment : kHugePage;
    void* data = std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    if (data != nullptr && alignment == kHugePage) PreferHugePages(data, bytes);
    return data;
  }
  void Free(void* data) noexcept override { std::free(data); }
};

#if MSHADOW_USE_CUDA
template <>
class SystemAllocator<gpu> final : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    const RelaxedCapture relaxed;
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    CheckCuda(status, "cudaMalloc");
    return data;
  }
  void Free(void* data) noexcept override {
    const RelaxedCapture relaxed;
    cudaFree(data);  // Waits for the device, so nothing enqueued loses its memory.
  }
};

/// Host memory that every GPU can reach at the same address.
class PinnedAllocator final : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    const RelaxedCapture relaxed;
    void* data = nullptr;
    CheckCuda(cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
              "cudaHostAlloc");
    return data;
  }
  void Free(void* data) noexcept override {
    const RelaxedCapture relaxed;
    cudaFreeHost(data);
  }
};
#else
class PinnedAllocator;
#endif

/// The allocator of host memory that `Device` can reach.
template <typename Device>
using HostAllocator = std::conditional_t<Device::kDevCPU, SystemAllocator<cpu>, PinnedAllocator>;

/// The one `T` of the program. It is never destroyed, so that static objects can use it at exit.
template <typename T>
T* Immortal() {
  static T* const instance = new T();
  return instance;
}

/// `count * item_size`, for an allocation.
inline size_t ByteCount(const char* call, int64_t count, size_t item_size) {
  int64_t bytes = 0;
  Require(count >= 0 && !__builtin_mul_overflow(count, item_size, &bytes), call, "cannot allocate ",
          count, " items of ", item_size, " bytes");
  return static_cast<size_t>(bytes);
}

/// An allocation and its owner.
class Block {
 public:
  Block() = default;
  Block(const char* call, Allocator* allocator, size_t bytes)
      : allocator_(allocator), data_(bytes ? allocator->Allocate(bytes) : nullptr), bytes_(bytes) {
    Require(data_ != nullptr || bytes == 0, call, "out of memory allocating ", bytes, " bytes");
  }
  Block(Block&& other) noexcept { *this = std::move(other); }
  Block& operator=(Block&& other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Block() {
    if (data_ != nullptr) allocator_->Free(data_);
  }

  template <typename T>
  T* As() const {
    return static_cast<T*>(data_);
  }
  size_t bytes() const { return bytes_; }

  /// Hands the memory to the caller, who must free it.
  void* Release() { return std::exchange(data_, nullptr); }

 private:
  Allocator* allocator_ = nullptr;
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace detail
}  // namespace mshadow
