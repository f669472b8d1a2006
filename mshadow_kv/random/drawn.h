/// \file
/// Numbers that were drawn ahead of the assignment that uses them.
#pragma once

#include <atomic>

#include "../exec/lock.h"
#include "../expr/tensor.h"

namespace mshadow {

/// A generator of random `DType`s on `Device`.
template <typename Device, typename DType = default_real_t>
class Random;

namespace detail {

/// Shared ownership of a buffer. Unlike a `shared_ptr` it can be copied in a kernel, where copies
/// do not count.
template <typename Device>
class Lease {
 public:
  struct Buffer {
    Block memory;
    ReaderWriterLock<Device> lock;
    std::atomic<int> leases;
  };

  Lease(const Call<Device>& call, size_t bytes)
      : buffer_(new Buffer{Block(call.name(), Immortal<SystemAllocator<Device>>(), bytes),
                           ReaderWriterLock<Device>(call),
                           {1}}) {}
  MSHADOW_XINLINE Lease(const Lease& other) : buffer_(other.buffer_) {
#ifndef __CUDA_ARCH__
    ++buffer_->leases;
#endif
  }
  Lease& operator=(Lease other) {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  MSHADOW_XINLINE ~Lease() {
#ifndef __CUDA_ARCH__
    Drop(buffer_);
#endif
  }

  Buffer* operator->() const { return buffer_; }

 private:
  // Inlined, it would look to g++ like a use after a free.
  __attribute__((noinline)) static void Drop(Buffer* buffer) {
    if (--buffer->leases == 0) delete buffer;
  }

  Buffer* buffer_;
};

template <typename Device, int dim, typename DType>
class DrawnNode : public Node<DrawnNode<Device, dim, DType>, DType, dim, Device::kDevMask> {
 public:
  DrawnNode(const Lease<Device>& lease, const Tensor<Device, dim, DType>& numbers)
      : lease_(lease), numbers_(PlanOf(numbers)) {
    this->shape_ = numbers.shape_;
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return numbers_.template Load<n>(y, x);
  }

  Access Bind(Binder<Device>& binder) {
    lease_->lock.template Acquire<Intent::kRead>(binder.call());
    return numbers_.Bind(binder);
  }

 private:
  Lease<Device> lease_;
  Matrix<DType> numbers_;
};

/// A generator's buffers. Each is used again once no expression holds it.
template <typename Device>
class Draws {
 public:
  /// An expression of the numbers with which `fill(tensor)` fills a tensor of `shape`.
  template <typename DType, int dim, typename Fill>
  DrawnNode<Device, dim, DType> Make(const char* name, Stream<Device>* stream,
                                     const Shape<dim>& shape, const Fill& fill) {
    const Call<Device> call(name, stream);
    const Lease<Device>& lease = Free(call, ByteCount(name, shape.Size(), sizeof(DType)));
    lease->lock.template Acquire<Intent::kWrite>(call);
    Tensor<Device, dim, DType> numbers(lease->memory.template As<DType>(), shape, stream);
    fill(&numbers);
    return {lease, numbers};
  }

 private:
  /// None is freed, as a captured graph may use it; so sizes double, to bound their sum.
  const Lease<Device>& Free(const Call<Device>& call, size_t bytes) {
    for (const Lease<Device>& lease : buffers_) {
      if (lease->leases == 1 && lease->memory.bytes() >= bytes) return lease;
    }
    return buffers_.emplace_back(call, size_t{1} << CeilLog2(static_cast<int64_t>(bytes)));
  }

  std::vector<Lease<Device>> buffers_;
};

}  // namespace detail
}  // namespace mshadow
