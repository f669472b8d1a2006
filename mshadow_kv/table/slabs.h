/// \file
/// Memory that grows in place: one reserved range of addresses, backed a slab at a time.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "../core/call.h"
#include "../core/number.h"

#if MSHADOW_USE_CUDA
#include <cuda.h>
#endif

namespace mshadow::detail {

inline int64_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

/// Reserves addresses for `most_bytes`, or for all the memory there is if that is less. On the GPU,
/// whole slabs within the first `device_bytes` are the GPU's, and the rest is pinned host memory.
/// Back() makes the first `bytes` usable; what is new reads as zeros, and a failure loses nothing.
template <typename Device>
class Slabs;

template <>
class Slabs<cpu> {
 public:
  Slabs(const Call<cpu>& call, size_t most_bytes, size_t /*device_bytes*/)
      : reserved_(Min<size_t>(most_bytes, HostMemoryBytes())) {
    if (reserved_ == 0) return;
    data_ = mmap(nullptr, reserved_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    call.Require(data_ != MAP_FAILED, "cannot reserve ", reserved_,
                 " bytes: ", std::strerror(errno));
    PreferHugePages(data_, reserved_);
  }
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs() {
    if (data_ != nullptr) munmap(data_, reserved_);
  }

  void* data() const { return data_; }
  size_t reserved() const { return reserved_; }
  size_t bytes() const { return backed_; }
  static size_t host_bytes() { return 0; }

  void Back(const Call<cpu>& call, size_t bytes) {
    if (bytes <= backed_) return;
    call.Require(bytes <= reserved_ && mprotect(data_, bytes, PROT_READ | PROT_WRITE) == 0,
                 "out of memory growing to ", bytes, " bytes of rows");
    backed_ = bytes;
  }

 private:
  size_t reserved_, backed_ = 0;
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
  Slabs(const Call<gpu>& call, size_t most_bytes, size_t device_bytes) {
    if (most_bytes == 0) return;
    size_t free_bytes = 0, total_bytes = 0;
    call.Check(cudaMemGetInfo(&free_bytes, &total_bytes));
    kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    kind_.location.id = call.gpu_id();
    driver_->Check(call,
                   driver_->cuMemGetAllocationGranularity(&granule_, &kind_,
                                                          CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
                   0);
    const bool spills = device_bytes < most_bytes;
    reserved_ =
        RoundUp(Min<size_t>(most_bytes, total_bytes + (spills ? HostMemoryBytes() : 0)), granule_);
    host_from_ = spills ? device_bytes / granule_ * granule_ : reserved_;
    driver_->Check(call, driver_->cuMemAddressReserve(&base_, reserved_, 0, 0, 0), reserved_);
  }
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs() {
    if (base_ == 0) return;
    // Unmapping does not wait for kernels by itself, as cudaFree does.
    int current = 0;
    cudaGetDevice(&current);
    cudaSetDevice(kind_.location.id);
    cudaDeviceSynchronize();
    cudaSetDevice(current);
    for (size_t i = 1; i < ends_.size(); ++i) {
      driver_->cuMemUnmap(base_ + ends_[i - 1], ends_[i] - ends_[i - 1]);
    }
    driver_->cuMemAddressFree(base_, reserved_);
  }

  void* data() const { return reinterpret_cast<void*>(base_); }
  size_t reserved() const { return reserved_; }
  size_t bytes() const { return ends_.back(); }
  size_t host_bytes() const { return bytes() - Min(bytes(), host_from_); }

  void Back(const Call<gpu>& call, size_t bytes) {
    call.Require(bytes <= reserved_, "out of memory growing to ", bytes, " bytes of rows");
    Map(call, Min(bytes, host_from_), kind_);
    if (bytes <= host_from_) return;
    CUmemAllocationProp pinned = kind_;
    pinned.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    call.Check(cudaDeviceGetAttribute(&pinned.location.id, cudaDevAttrHostNumaId, call.gpu_id()));
    pinned.location.id = Max(pinned.location.id, 0);  // -1 on a machine with no NUMA.
    Map(call, bytes, pinned);
  }

 private:
  /// Adds a slab that reaches to `bytes`.
  void Map(const Call<gpu>& call, size_t bytes, const CUmemAllocationProp& kind) {
    const size_t backed = ends_.back();
    if (bytes <= backed) return;
    const size_t size = RoundUp(bytes, granule_) - backed;
    ends_.reserve(ends_.size() + 1);
    CUmemGenericAllocationHandle slab{};
    driver_->Check(call, driver_->cuMemCreate(&slab, size, &kind, 0), bytes);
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

  const Driver* driver_ = Immortal<Driver>();
  CUmemAllocationProp kind_{};
  size_t granule_ = 0;
  size_t reserved_ = 0, host_from_ = 0;
  CUdeviceptr base_ = 0;
  std::vector<size_t> ends_{0};
};
#endif

/// Slabs that hold up to `most_rows` rows of `width` items, the first `device_rows` on the device.
template <typename Device, typename T>
class GrowingRows : public Slabs<Device> {
 public:
  GrowingRows(const Call<Device>& call, int64_t width, int64_t most_rows,
              int64_t device_rows = kHighest<int32_t>)
      : Slabs<Device>(call, most_rows * width * sizeof(T), device_rows * width * sizeof(T)),
        row_bytes_(width * sizeof(T)) {}

  T* data() const { return static_cast<T*>(Slabs<Device>::data()); }
  int64_t most_rows() const { return this->reserved() / row_bytes_; }
  void Back(const Call<Device>& call, int64_t rows) {
    Slabs<Device>::Back(call, rows * row_bytes_);
  }

 private:
  size_t row_bytes_;
};

}  // namespace mshadow::detail
