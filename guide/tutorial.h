// What the examples share: tensors from lists, printing, and the choice of a device.
#pragma once

#include <iostream>
#include <vector>

#include "mshadow_kv/tensor.h"

using namespace mshadow;
using namespace mshadow::expr;

template <typename xpu, typename T>
TensorContainer<xpu, 1, T> Upload(std::vector<T> items) {
  TensorContainer<xpu, 1, T> tensor(Shape1(static_cast<index_t>(items.size())));
  Copy(tensor, Tensor<cpu, 1, T>(items.data(), tensor.shape_));
  return tensor;
}

template <typename xpu, int dim, typename T>
std::vector<T> Download(const Tensor<xpu, dim, T>& tensor) {
  TensorContainer<cpu, dim, T> items(/*pad=*/false);
  items.Resize(tensor.shape_);
  Copy(items, tensor);
  return std::vector<T>(items.dptr_, items.dptr_ + items.shape_.Size());
}

template <typename xpu, int dim, typename T>
void Print(const char* title, const Tensor<xpu, dim, T>& tensor) {
  std::cout << title << ':';
  for (const T item : Download(tensor)) std::cout << ' ' << item;
  std::cout << '\n';
}

// Calls `run(gpu())` if there is a GPU and `run(cpu())` otherwise, and returns the exit status.
template <typename Run>
int OnTheBestDevice(const Run& run) try {
#if MSHADOW_CUDA_KERNELS
  if (DeviceCount<gpu>() > 0) return run(gpu()), 0;
#endif
  return run(cpu()), 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
