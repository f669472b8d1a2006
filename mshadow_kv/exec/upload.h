/// \file
/// Lists that the host makes for kernels to read, such as a description of each of many tables.
#pragma once

#include <vector>

#include "packet.h"
#include "team.h"

namespace mshadow::detail {

/// A copy on the device that the host never changes. Making it neither waits for the call's stream
/// nor joins a capture of it; destroying it waits for every kernel that might read it.
template <typename T>
class ConstantList {
 public:
  ConstantList() = default;

  template <typename Device>
  ConstantList(const Call<Device>& call, const std::vector<T>& items)
      : block_(call.name(), Immortal<SystemAllocator<Device>>(), items.size() * sizeof(T)) {
    Fill(call, items.data());
  }

  T* data() const { return block_.As<T>(); }

 private:
  void Fill(const Call<cpu>& /*call*/, const T* items) {
    std::memcpy(block_.As<void>(), items, block_.bytes());
  }

#if MSHADOW_USE_CUDA
  void Fill(const Call<gpu>& call, const T* items) {
    const RelaxedCapture relaxed;
    cudaStream_t aside = nullptr;
    call.Check(cudaStreamCreateWithFlags(&aside, cudaStreamNonBlocking));
    const cudaError_t status =
        cudaMemcpyAsync(block_.As<void>(), items, block_.bytes(), cudaMemcpyHostToDevice, aside);
    const cudaError_t waited = cudaStreamSynchronize(aside);
    cudaStreamDestroy(aside);
    call.Check(status != cudaSuccess ? status : waited);
  }
#endif

  Block block_;
};

/// The unit in which lists are uploaded, and to which they are aligned.
struct alignas(16) UploadWord {
  uint64_t halves[2];
};

struct NoProgram {
  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& /*team*/) const {}
};

#if MSHADOW_CUDA_KERNELS
template <int most, typename Program>
__global__ void __launch_bounds__(GpuTeam::kThreads)
    UploadKernel(const __grid_constant__ Packet<UploadWord, most> words, int count, UploadWord* to,
                 Program program) {
  __shared__ uint32_t counts[2];
  AwaitEarlierWork();
  for (int i = static_cast<int>(threadIdx.x); i < count; i += GpuTeam::kThreads) to[i] = words[i];
  __syncthreads();
  GpuTeam team(counts);
  program(team);
}
#endif

/// Two lists in a call's scratch. They travel as arguments of kernels: unlike a copy from pageable
/// memory that never waits, and a graph keeps them by value.
template <typename First, typename Second>
class Upload {
  static_assert(alignof(First) <= sizeof(UploadWord) && alignof(Second) <= sizeof(UploadWord));

 public:
  template <typename Device>
  Upload(Call<Device>& call, const std::vector<First>& first, const std::vector<Second>& second)
      : split_(WordsFor(first)),
        words_(split_ + WordsFor(second)),
        to_(call.template Scratch<UploadWord>(words_.size())) {
    Put(first, 0);
    Put(second, split_);
  }

  /// Where the lists will be.
  const First* first() const { return reinterpret_cast<const First*>(to_); }
  const Second* second() const { return reinterpret_cast<const Second*>(to_ + split_); }

  /// Puts them there, and runs a program of team.h that has little to do: on the GPU, in one block.
  template <typename Program>
  void ThenRun(const Call<cpu>& /*call*/, const Program& program) const {
    std::memcpy(to_, words_.data(), words_.size() * sizeof(UploadWord));
    CpuTeam team;
    program(team);
  }

#if MSHADOW_CUDA_KERNELS
  template <typename Program>
  void ThenRun(const Call<gpu>& call, const Program& program) const {
    // A launch costs the host more as its arguments grow, and before CUDA 12.1 has room for 4 KiB.
    constexpr int kShort = 64, kLong = CUDART_VERSION >= 12010 ? 1024 : 248;
    size_t sent = 0;
    while (words_.size() - sent > kShort) sent += Send<kLong>(call, sent, NoProgram{});
    Send<kShort>(call, sent, program);
  }
#endif

 private:
  template <typename T>
  static size_t WordsFor(const std::vector<T>& items) {
    return CeilDiv(items.size() * sizeof(T), sizeof(UploadWord));
  }

  template <typename T>
  void Put(const std::vector<T>& items, size_t at) {
    if (!items.empty()) std::memcpy(words_.data() + at, items.data(), items.size() * sizeof(T));
  }

#if MSHADOW_CUDA_KERNELS
  template <int most, typename Program>
  int Send(const Call<gpu>& call, size_t first, const Program& program) const {
    const auto count = static_cast<int>(Min<size_t>(most, words_.size() - first));
    Packet<UploadWord, most> words{};
    std::memcpy(words.item, words_.data() + first, count * sizeof(UploadWord));
    Launch(call, UploadKernel<most, Program>, {1, GpuTeam::kThreads, 0, true}, words, count,
           to_ + first, program);
    return count;
  }
#endif

  size_t split_;
  std::vector<UploadWord> words_;
  UploadWord* to_;
};

}  // namespace mshadow::detail
