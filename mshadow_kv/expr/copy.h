/// \file
/// Copies between tensors on any two devices.
#pragma once

#include <cstring>

#include "tensor.h"

namespace mshadow {
namespace detail {

template <typename Dst, typename Src>
void RequireSameShape(const Dst& dst, const Src& src) {
  Require(dst.shape_ == src.shape_, "Copy", "cannot copy shape ", src.shape_, " to ", dst.shape_);
}

}  // namespace detail

/// Copies the elements of `src` to `dst`. Strides may differ, and the two may overlap.
/// \throws Error if the shapes differ.
template <int dim, typename DType>
void Copy(Tensor<cpu, dim, DType> dst, const Tensor<cpu, dim, DType>& src,
          Stream<cpu>* stream = nullptr) {
  detail::RequireSameShape(dst, src);
  detail::Call<cpu> call("Copy", stream);
  const auto to = detail::PlanOf(dst);
  detail::AssignPlan<sv::saveto>(call, to, detail::PlanOf(src), to.rows, to.cols);
}

/// Copies to, from or within a GPU, in order on `stream`; the tensors' own streams are not used.
/// With a null stream it waits for the copy. Strides may differ, and GPU tensors may overlap.
/// \throws Error if the shapes differ.
template <typename To, typename From, int dim, typename DType,
          std::enable_if_t<!To::kDevCPU || !From::kDevCPU, int> = 0>
void Copy(Tensor<To, dim, DType> dst, const Tensor<From, dim, DType>& src,
          Stream<gpu>* stream = nullptr)
#if MSHADOW_USE_CUDA
{
  detail::RequireSameShape(dst, src);
  if (dst.shape_.Size() == 0) return;
  detail::Call<gpu> call("Copy", stream);
  if (!To::kDevCPU) detail::FootprintOf(dst).Check(call);
  if (!From::kDevCPU) detail::FootprintOf(src).Check(call);
  const auto copy = [&](const detail::Matrix<DType>& to, const detail::Matrix<DType>& from) {
    constexpr size_t kSize = sizeof(DType);
    if (to.footprint().contiguous() && from.footprint().contiguous()) {
      call.Check(cudaMemcpyAsync(to.data, from.data, to.rows * to.cols * kSize, cudaMemcpyDefault,
                                 call.cuda_stream()));
    } else {
      call.Check(cudaMemcpy2DAsync(to.data, to.stride * kSize, from.data, from.stride * kSize,
                                   to.cols * kSize, to.rows, cudaMemcpyDefault,
                                   call.cuda_stream()));
    }
  };
  const auto to = detail::PlanOf(dst);
  auto from = detail::PlanOf(src);
  if (to.footprint().Overlaps(from.footprint())) {
    const auto between = detail::ScratchMatrix<DType>(call, to.rows, to.cols);
    copy(between, std::exchange(from, between));
  }
  copy(to, from);
  if (stream == nullptr) call.stream()->Wait();
}
#else
    ;
#endif

}  // namespace mshadow
