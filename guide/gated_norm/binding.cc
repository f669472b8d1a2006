// The operator as PyTorch's `torch.ops.guide.gated_norm`. binding.cu builds it for the GPU too.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "gated_norm.h"

#ifdef __CUDACC__
#include <c10/cuda/CUDAStream.h>
#endif

namespace guide {

using namespace mshadow;

template <typename xpu>
Stream<xpu>* StreamOf(const at::Tensor& /*tensor*/) {
  return nullptr;
}

#ifdef __CUDACC__
// A Stream keeps scratch memory for later calls, so each of PyTorch's streams gets one for good.
template <>
Stream<gpu>* StreamOf(const at::Tensor& tensor) {
  thread_local std::unordered_map<c10::cuda::CUDAStream, Stream<gpu>> streams;
  const auto current = c10::cuda::getCurrentCUDAStream(tensor.get_device());
  return &streams.try_emplace(current, current.stream(), nullptr, tensor.get_device())
              .first->second;
}
#endif

template <typename xpu>
Matrix<xpu> View(const at::Tensor& tensor, const at::Tensor& x) {
  TORCH_CHECK(tensor.dim() == 2 && tensor.device() == x.device(), "give matrices on one device");
  return {tensor.data_ptr<float>(), Shape2(tensor.size(0), tensor.size(1)), tensor.size(1),
          StreamOf<xpu>(x)};
}

template <typename xpu>
at::Tensor ForwardOp(const at::Tensor& x, const at::Tensor& gate) {
  at::Tensor y = at::empty(x.sizes(), x.options());
  Forward(View<xpu>(y, x), View<xpu>(x.contiguous(), x), View<xpu>(gate.contiguous(), x));
  return y;
}

template <typename xpu>
std::tuple<at::Tensor, at::Tensor> BackwardOp(const at::Tensor& dy, const at::Tensor& x,
                                              const at::Tensor& gate) {
  const at::Tensor dx = at::empty(x.sizes(), x.options()),
                   dgate = at::empty(x.sizes(), x.options());
  Backward(View<xpu>(dx, x), View<xpu>(dgate, x), View<xpu>(dy.contiguous(), x),
           View<xpu>(x.contiguous(), x), View<xpu>(gate.contiguous(), x));
  return {dx, dgate};
}

TORCH_LIBRARY(guide, library) {
  library.def("gated_norm(Tensor x, Tensor gate) -> Tensor");
  library.def("gated_norm_backward(Tensor dy, Tensor x, Tensor gate) -> (Tensor, Tensor)");
  library.impl("gated_norm", c10::kCPU, ForwardOp<cpu>);
  library.impl("gated_norm_backward", c10::kCPU, BackwardOp<cpu>);
#ifdef __CUDACC__
  library.impl("gated_norm", c10::kCUDA, ForwardOp<gpu>);
  library.impl("gated_norm_backward", c10::kCUDA, BackwardOp<gpu>);
#endif
}

}  // namespace guide
