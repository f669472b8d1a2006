/// \file
/// Memory that grows in place: one range of addresses, backed a slab at a time.
#pragma once

#include <sys/mman.h>

#include "../core/call.h"
#include "../core/number.h"
#include "address_range.h"

#if MSHADOW_USE_CUDA
#include "../core/driver.h"
#endif

namespace mshadow::detail {

/// Can grow to `most_bytes`, or to all the memory there is if that is less. On the GPU, whole slabs
/// within the first `device_bytes` are the GPU's, and the rest is pinned host memory. Back() makes
/// the first `bytes` usable; what is new reads as zeros, and a failure loses nothing.
template <typename Device>
class Slabs;

template <>
class Slabs<cpu> {
 public:
  Slabs(const Call<cpu>& call, size_t most_bytes, size_t /*device_bytes*/ = kHighest<size_t>)
      : range_(call.name(), Min(most_bytes, HostMemoryBytes())) {}

  void* data() const { return reinterpret_cast<void*>(range_.base()); }
  size_t most_bytes() const { return range_.most(); }
  size_t bytes() const { return backed_; }
  static size_t host_bytes() { return 0; }

  void Back(const Call<cpu>& call, size_t bytes) {
    if (bytes <= backed_) return;
    call.Require(range_.Extend(bytes) && mprotect(data(), bytes, PROT_READ | PROT_WRITE) == 0,
                 "out of memory growing to ", bytes, " bytes of rows");
    PreferHugePages(data(), range_.reserved());
    backed_ = bytes;
  }

 private:
  struct Space {
    static constexpr size_t kStep = kHugePage;

    static uintptr_t Reserve(uintptr_t hint, size_t bytes) {
      void* data =
          mmap(reinterpret_cast<void*>(hint), bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      return data == MAP_FAILED ? 0 : reinterpret_cast<uintptr_t>(data);
    }
    static void Free(uintptr_t at, size_t bytes) { munmap(reinterpret_cast<void*>(at), bytes); }
  };

  AddressRange<Space> range_;
  size_t backed_ = 0;
};

#if MSHADOW_USE_CUDA
/// Unmapping does not wait for kernels, so its owner must.
template <>
class Slabs<gpu> {
 public:
  Slabs(const Call<gpu>& call, size_t most_bytes, size_t device_bytes = kHighest<size_t>)
      : range_(
            call.name(),
            Min(most_bytes, GpuBytes(call) + (device_bytes < most_bytes ? HostMemoryBytes() : 0))) {
    kind_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    kind_.location.id = call.gpu_id();
    Check(call, driver().cuMemGetAllocationGranularity(&granule_, &kind_,
                                                       CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    host_from_ = device_bytes < most_bytes ? device_bytes / granule_ * granule_ : range_.most();
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver was found when the range was reserved.
  ~Slabs() {
    for (size_t i = 1; i < ends_.size(); ++i)
      driver().cuMemUnmap(range_.base() + ends_[i - 1], ends_[i] - ends_[i - 1]);
  }

  void* data() const { return reinterpret_cast<void*>(range_.base()); }
  size_t most_bytes() const { return range_.most(); }
  size_t bytes() const { return ends_.back(); }
  size_t host_bytes() const { return bytes() - Min(bytes(), host_from_); }

  void Back(const Call<gpu>& call, size_t bytes) {
    call.Require(bytes <= most_bytes(), "out of memory growing to ", bytes, " bytes of rows");
    Fill(call, Min(bytes, host_from_), kind_);
    if (bytes > host_from_) Fill(call, bytes, PinnedKind(call));
  }

 private:
  static const Driver& driver() { return *Immortal<Driver>(); }

  struct Space {
    /// The driver honours a hint for this many bytes, and not for one granule.
    static constexpr size_t kStep = size_t{32} << 20;

    static uintptr_t Reserve(uintptr_t hint, size_t bytes) {
      CUdeviceptr base = 0;
      return driver().cuMemAddressReserve(&base, bytes, 0, hint, 0) == CUDA_SUCCESS ? base : 0;
    }
    static void Free(uintptr_t at, size_t bytes) { driver().cuMemAddressFree(at, bytes); }
  };

  static size_t GpuBytes(const Call<gpu>& call) {
    size_t free_bytes = 0, total_bytes = 0;
    call.Check(cudaMemGetInfo(&free_bytes, &total_bytes));
    return total_bytes;
  }

  static void Check(const Call<gpu>& call, CUresult status, size_t bytes = 0) {
    if (status == CUDA_SUCCESS) return;
    const char* text = "unknown error";
    driver().cuGetErrorString(status, &text);
    Fail(call.name(), "CUDA: ", text, ", growing to ", bytes, " bytes of rows");
  }

  CUmemAllocationProp PinnedKind(const Call<gpu>& call) const {
    CUmemAllocationProp pinned = kind_;
#if CUDA_VERSION >= 12020
    pinned.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    call.Check(cudaDeviceGetAttribute(&pinned.location.id, cudaDevAttrHostNumaId, call.gpu_id()));
    pinned.location.id = Max(pinned.location.id, 0);  // -1 on a machine with no NUMA.
#else
    call.Require(false, "rows past gpu_bytes need CUDA 12.2 or later");
#endif
    return pinned;
  }

  /// No slab may span two reservations.
  void Fill(const Call<gpu>& call, size_t bytes, const CUmemAllocationProp& kind) {
    Map(call, Min(bytes, range_.reserved()), kind);
    call.Require(range_.Extend(bytes), "out of memory growing to ", bytes, " bytes of rows");
    Map(call, bytes, kind);
  }

  /// Adds a slab that reaches to `bytes`.
  void Map(const Call<gpu>& call, size_t bytes, const CUmemAllocationProp& kind) {
    const size_t backed = ends_.back();
    if (bytes <= backed) return;
    const CUdeviceptr start = range_.base() + backed;
    const size_t size = RoundUp(bytes, granule_) - backed;
    ends_.reserve(ends_.size() + 1);
    CUmemGenericAllocationHandle slab{};
    Check(call, driver().cuMemCreate(&slab, size, &kind, 0), bytes);
    CUresult status = driver().cuMemMap(start, size, 0, slab, 0);
    driver().cuMemRelease(slab);  // The mapping keeps it alive.
    Check(call, status, bytes);
    const CUmemAccessDesc access{kind_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    status = driver().cuMemSetAccess(start, size, &access, 1);
    if (status != CUDA_SUCCESS) driver().cuMemUnmap(start, size);
    Check(call, status, bytes);
    ends_.push_back(backed + size);
    call.Zero(reinterpret_cast<void*>(start), size);
  }

  AddressRange<Space> range_;
  CUmemAllocationProp kind_{};
  size_t granule_ = 0, host_from_ = 0;
  std::vector<size_t> ends_{0};
};
#endif

/// Slabs that hold up to `most_rows` rows of `width` items, the first `device_rows` on the device.
template <typename Device, typename T>
class GrowingRows : public Slabs<Device> {
 public:
  GrowingRows(const Call<Device>& call, int64_t width, int64_t most_rows, int64_t device_rows)
      : Slabs<Device>(call, most_rows * width * sizeof(T), device_rows * width * sizeof(T)),
        row_bytes_(width * sizeof(T)) {}

  T* data() const { return static_cast<T*>(Slabs<Device>::data()); }
  int64_t most_rows() const { return this->most_bytes() / row_bytes_; }
  void Back(const Call<Device>& call, int64_t rows) {
    Slabs<Device>::Back(call, rows * row_bytes_);
  }

 private:
  size_t row_bytes_;
};

}  // namespace mshadow::detail
