/// \file
/// Memory that grows in place: one reserved range of addresses, backed a slab at a time.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "../core/call.h"

#if MSHADOW_USE_CUDA
#include <cuda.h>
#endif

namespace mshadow::detail {

/// Reserves addresses for `most_bytes`, or for all of the device's memory if that is less. Back()
/// makes the first `bytes` usable; what is new reads as zeros, and a failure changes nothing.
template <typename Device>
class Slabs;

template <>
class Slabs<cpu> {
 public:
  Slabs(const Call<cpu>& call, size_t most_bytes)
      : reserved_(RoundUp(Min<int64_t>(most_bytes, sysconf(_SC_PHYS_PAGES) * Page()), Page())) {
    if (reserved_ == 0) return;
    data_ = mmap(nullptr, reserved_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    call.Require(data_ != MAP_FAILED, "cannot reserve ", reserved_,
                 " bytes: ", std::strerror(errno));
#ifdef MADV_HUGEPAGE
    madvise(data_, reserved_, MADV_HUGEPAGE);  // Random rows would miss the TLB every time.
#endif
  }
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs() {
    if (data_ != nullptr) munmap(data_, reserved_);
  }

  void* data() const { return data_; }
  size_t reserved() const { return reserved_; }

  void Back(const Call<cpu>& call, size_t bytes) {
    if (bytes == 0) return;
    call.Require(bytes <= reserved_ && mprotect(data_, bytes, PROT_READ | PROT_WRITE) == 0,
                 "out of memory growing to ", bytes, " bytes of rows");
  }

 private:
  static int64_t Page() { return sysconf(_SC_PAGESIZE); }

  size_t reserved_;
  void* data_ = nullptr;
};

#if MSHADOW_USE_CUDA
/// The driver's virtual memory calls, found through the runtime so that clients need not link it.
struct Driver {
  template <typename Function>
  static Function* Find(const char* name) {
    void* function = nullptr;
    CheckCuda(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault),
              name);
    Require(function != nullptr, name, "the CUDA driver lacks this call");
    return reinterpret_cast<Function*>(function);
  }

#define MSHADOW_DRIVER_CALL(name) decltype(::name)* name = Find<decltype(::name)>(#name)
  MSHADOW_DRIVER_CALL(cuGetErrorString);
  MSHADOW_DRIVER_CALL(cuMemAddressFree);
  MSHADOW_DRIVER_CALL(cuMemAddressReserve);
  MSHADOW_DRIVER_CALL(cuMemCreate);
  MSHADOW_DRIVER_CALL(cuMemGetAllocationGranularity);
  MSHADOW_DRIVER_CALL(cuMemMap);
  MSHADOW_DRIVER_CALL(cuMemRelease);
  MSHADOW_DRIVER_CALL(cuMemSetAccess);
  MSHADOW_DRIVER_CALL(cuMemUnmap);
#undef MSHADOW_DRIVER_CALL

  void Check(const Call<gpu>& call, CUresult status, size_t bytes) const {
    if (status == CUDA_SUCCESS) return;
    const char* text = "unknown error";
    cuGetErrorString(status, &text);
    Fail(call.name(), "CUDA: ", text, ", growing to ", bytes, " bytes of rows");
  }
};

template <>
class Slabs<gpu> {
 public:
  Slabs(const Call<gpu>& call, size_t most_bytes) {
    size_t free_bytes = 0, total_bytes = 0;
    call.Check(cudaMemGetInfo(&free_bytes, &total_bytes));
    kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    kind_.location.id = call.gpu_id();
    driver_->Check(call,
                   driver_->cuMemGetAllocationGranularity(&granule_, &kind_,
                                                          CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
                   0);
    reserved_ = RoundUp(Min(most_bytes, total_bytes), granule_);
    if (reserved_ == 0) return;
    driver_->Check(call, driver_->cuMemAddressReserve(&base_, reserved_, 0, 0, 0), reserved_);
  }
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs() {
    // Unmapping does not wait for kernels by itself, as cudaFree does.
    int current = 0;
    cudaGetDevice(&current);
    cudaSetDevice(kind_.location.id);
    cudaDeviceSynchronize();
    cudaSetDevice(current);
    for (size_t i = 1; i < ends_.size(); ++i) {
      driver_->cuMemUnmap(base_ + ends_[i - 1], ends_[i] - ends_[i - 1]);
    }
    if (base_ != 0) driver_->cuMemAddressFree(base_, reserved_);
  }

  void* data() const { return reinterpret_cast<void*>(base_); }
  size_t reserved() const { return reserved_; }

  void Back(const Call<gpu>& call, size_t bytes) {
    const size_t backed = ends_.back();
    if (bytes <= backed) return;
    call.Require(bytes <= reserved_, "out of memory growing to ", bytes, " bytes of rows");
    const size_t size = RoundUp(bytes, granule_) - backed;
    ends_.reserve(ends_.size() + 1);
    CUmemGenericAllocationHandle slab{};
    driver_->Check(call, driver_->cuMemCreate(&slab, size, &kind_, 0), bytes);
    CUresult status = driver_->cuMemMap(base_ + backed, size, 0, slab, 0);
    driver_->cuMemRelease(slab);  // The mapping keeps it alive.
    driver_->Check(call, status, bytes);
    const CUmemAccessDesc access{kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    status = driver_->cuMemSetAccess(base_ + backed, size, &access, 1);
    if (status != CUDA_SUCCESS) driver_->cuMemUnmap(base_ + backed, size);
    driver_->Check(call, status, bytes);
    ends_.push_back(backed + size);
    call.Zero(static_cast<char*>(data()) + backed, size);
  }

 private:
  const Driver* driver_ = Immortal<Driver>();
  CUmemAllocationProp kind_{};
  size_t granule_ = 0;
  size_t reserved_ = 0;
  CUdeviceptr base_ = 0;
  std::vector<size_t> ends_{0};
};
#endif

}  // namespace mshadow::detail
