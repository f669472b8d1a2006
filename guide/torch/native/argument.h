// PyTorch's tensors as the library's. Every refusal names the argument.
#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "mshadow_kv/tensor.h"

namespace binding {

namespace py = pybind11;
using namespace mshadow;
using bfloat::bf16_t;
using mshadow::half::half_t;

// In place of a GPU's number.
inline constexpr int kHost = -1;
// In place of an extent.
inline constexpr index_t kAny = -1;

inline std::string DeviceName(int gpu_id) {
  return gpu_id == kHost ? "cpu" : "cuda:" + std::to_string(gpu_id);
}

// What `str(dtype)` gives. Counts and scores are signed there, as PyTorch can do little with its
// unsigned types.
template <typename T>
constexpr std::string_view DtypeName() {
  if (std::is_same_v<T, bool>) return "torch.bool";
  if (std::is_same_v<T, bf16_t>) return "torch.bfloat16";
  if (std::is_same_v<T, int8_t>) return "torch.int8";
  if (std::is_same_v<T, uint8_t>) return "torch.uint8";
  if (std::is_same_v<T, int16_t>) return "torch.int16";
  if (std::is_integral_v<T>) return sizeof(T) == 4 ? "torch.int32" : "torch.int64";
  return sizeof(T) == 2 ? "torch.float16" : sizeof(T) == 4 ? "torch.float32" : "torch.float64";
}

// An attribute's name, made once: a step of a small batch is all overhead such as this.
#define MSHADOW_NAME(name)                                               \
  [] {                                                                   \
    static const py::handle interned = PyUnicode_InternFromString(name); \
    return interned;                                                     \
  }()

// What is needed of a tensor, or of None, read while Python's lock is held.
class Argument {
 public:
  // A tensor that is only read, and so is copied if its strides allow no view.
  static Argument In(const py::handle& tensor, const char* name) {
    Argument given(tensor, name);
    if (given.viewable_) return given;
    return {tensor.attr("contiguous")(), name};
  }

  static Argument Out(const py::handle& tensor, const char* name) {
    Argument given(tensor, name);
    given.Require(given.viewable_, "is written in place, so its rows must be contiguous and apart");
    given.Require(!given || tensor.attr(MSHADOW_NAME("grad_fn")).is_none(),
                  "is written in place, which autograd cannot follow; detach it");
    return given;
  }

  explicit operator bool() const { return !dtype_.empty(); }
  int gpu_id() const { return gpu_id_; }
  int axes() const { return axes_; }
  bool IsLike(const Argument& other) const {
    return gpu_id_ == other.gpu_id_ && dtype_ == other.dtype_;
  }

  // The same bits as integers, for values that are only moved.
  Argument&& AsIntegers() && {
    if (dtype_ == DtypeName<float>()) dtype_ = DtypeName<int32_t>();
    if (dtype_ == DtypeName<double>()) dtype_ = DtypeName<int64_t>();
    return std::move(*this);
  }

  // Calls `body` with a zero of whichever of `Types` the elements have.
  template <typename... Types, typename Body>
  void Dispatch(const Body& body) const {
    if (((dtype_ == DtypeName<Types>() && (body(Types{}), true)) || ...)) return;
    std::string choices;
    (choices.append(choices.empty() ? "" : " or ").append(DtypeName<Types>()), ...);
    throw py::type_error(name_ + " must be " + choices + ", not " +
                         std::string(*this ? dtype_ : "None"));
  }

  // None is an empty tensor.
  template <typename T, typename Device, int dim>
  Tensor<Device, dim, T> View(Stream<Device>* stream, Shape<dim> shape) const {
    if (!*this) return {};
    Dispatch<T>([](T /*zero*/) {});
    int home = kHost;
    if constexpr (!Device::kDevCPU) home = stream->dev_id;
    if (gpu_id_ != home) Reject("must be on " + DeviceName(home) + ", not " + DeviceName(gpu_id_));
    if (axes_ != dim) Reject("must be " + std::to_string(dim) + "-D, not of shape " + Printed());
    for (int axis = 0; axis < dim; ++axis) {
      if (shape[axis] != kAny && shape[axis] != extents_[axis])
        Reject("must have " + std::to_string(shape[axis]) + " along axis " + std::to_string(axis) +
               ", and has shape " + Printed());
      shape[axis] = extents_[axis];
    }
    return {static_cast<T*>(data_), shape, stride_, stream};
  }

 private:
  Argument(const py::handle& tensor, const char* name)
      : name_(name), owner_(py::reinterpret_borrow<py::object>(tensor)) {
    if (tensor.is_none()) return;
    if (!py::hasattr(tensor, MSHADOW_NAME("data_ptr")))
      throw py::type_error(name_ + " must be a tensor");
    if (tensor.attr(MSHADOW_NAME("is_cuda")).cast<bool>()) {
      gpu_id_ = tensor.attr(MSHADOW_NAME("get_device"))().cast<int>();
    } else {
      Require(tensor.attr(MSHADOW_NAME("is_cpu")).cast<bool>(),
              "must be on the CPU or a CUDA device");
    }
    dtype_ = NameOf(tensor.attr(MSHADOW_NAME("dtype")));
    data_ = reinterpret_cast<void*>(tensor.attr(MSHADOW_NAME("data_ptr"))().cast<uintptr_t>());
    const py::tuple shape = tensor.attr(MSHADOW_NAME("shape")),
                    strides = tensor.attr(MSHADOW_NAME("stride"))();
    axes_ = static_cast<int>(shape.size());
    if (axes_ == 0 || axes_ > 2) return;
    for (int axis = 0; axis < axes_; ++axis) extents_[axis] = shape[axis].cast<index_t>();
    const index_t cols = extents_[axes_ - 1];
    stride_ = axes_ == 2 && extents_[0] > 1 && cols > 0 ? strides[0].cast<index_t>() : cols;
    viewable_ = extents_[0] == 0 ||
                (stride_ >= cols && (cols <= 1 || strides[axes_ - 1].cast<index_t>() == 1));
  }

  // PyTorch has one object for each type, for as long as it runs.
  static std::string_view NameOf(const py::handle& dtype) {
    static auto* const names = new std::map<PyObject*, std::string>();
    std::string& name = (*names)[dtype.ptr()];
    if (name.empty()) name = py::str(dtype);
    return name;
  }

  [[noreturn]] void Reject(const std::string& reason) const {
    throw py::value_error(name_ + " " + reason);
  }
  void Require(bool holds, const char* reason) const {
    if (!holds) Reject(reason);
  }

  std::string Printed() const {
    const py::gil_scoped_acquire lock;
    return py::str(py::list(owner_.attr("shape")));
  }

  std::string name_;
  std::string_view dtype_;
  py::object owner_;
  void* data_ = nullptr;
  int gpu_id_ = kHost, axes_ = 0;
  std::array<index_t, 2> extents_{};
  index_t stride_ = 0;
  bool viewable_ = true;
};

template <typename T, typename Device>
Tensor<Device, 1, T> Vector(Stream<Device>* stream, const Argument& argument, index_t n = kAny) {
  return argument.View<T>(stream, Shape1(n));
}

template <typename T, typename Device>
Tensor<Device, 2, T> Matrix(Stream<Device>* stream, const Argument& argument, index_t rows = kAny,
                            index_t cols = kAny) {
  return argument.View<T>(stream, Shape2(rows, cols));
}

}  // namespace binding
