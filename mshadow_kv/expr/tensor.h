/// \file
/// The view of memory that every call works on.
#pragma once

#include "rvalue.h"

namespace mshadow {

/// A view of `dim` axes in row-major order. It owns nothing, and is passed by value, to kernels
/// too. Rows of the last axis may be padded. Views made from it keep its stride and stream.
template <typename Device, int dim, typename DType>
struct Tensor : TRValue<Tensor<Device, dim, DType>, Device, dim, DType> {
  static constexpr bool kDevCPU = Device::kDevCPU;  ///< Whether the memory is the host's.
  static constexpr int kSubdim = dim - 1;           ///< The rank of `tensor[i]`.

  DType* dptr_ = nullptr;             ///< The first element.
  Shape<dim> shape_{};                ///< The extents.
  index_t stride_ = 0;                ///< Elements from one row of the last axis to the next.
  Stream<Device>* stream_ = nullptr;  ///< Where calls on it run; null for DefaultStream().

  /// An empty view.
  Tensor() = default;
  /// A shape with no memory yet, for AllocSpace().
  MSHADOW_XINLINE Tensor(const Shape<dim>& shape) : Tensor(nullptr, shape) {}
  /// A view of contiguous memory.
  MSHADOW_XINLINE Tensor(DType* dptr, const Shape<dim>& shape, Stream<Device>* stream = nullptr)
      : Tensor(dptr, shape, shape[dim - 1], stream) {}
  /// A view of rows that are `stride` elements apart.
  MSHADOW_XINLINE Tensor(DType* dptr, const Shape<dim>& shape, index_t stride,
                         Stream<Device>* stream)
      : dptr_(dptr), shape_(shape), stride_(stride), stream_(stream) {}

  /// Writes every element from an expression or a number. A Tensor of this same type is the
  /// exception: assigning one rebinds the view, and copies no data.
  template <typename Source, std::enable_if_t<!std::is_base_of_v<Tensor, Source>, int> = 0>
  Tensor& operator=(const Source& source) {
    return this->__assign(source);
  }

  /// Chooses where calls on this view run.
  MSHADOW_XINLINE void set_stream(Stream<Device>* stream) { stream_ = stream; }

  /// The extent of `axis`; with one axis, the length whatever `axis` is.
  MSHADOW_XINLINE index_t size(int axis) const { return shape_[dim == 1 ? 0 : axis]; }

  /// Whether rows have no padding.
  MSHADOW_XINLINE bool CheckContiguous() const { return dim == 1 || stride_ == shape_[dim - 1]; }

  /// The elements, padding included, that axes `first` and above span.
  template <int first>
  MSHADOW_XINLINE index_t MemSize() const {
    return dim == 1 ? shape_[0] : shape_.ProdShape(first, dim - 1) * stride_;
  }

  /// The elements that the tensor spans, padding included.
  MSHADOW_XINLINE index_t MSize() const { return MemSize<0>(); }

  /// All elements as one axis.
  /// \throws Error on the host, if there is padding between them.
  MSHADOW_XINLINE Tensor<Device, 1, DType> FlatTo1D() const {
    detail::Require(CheckContiguous() || shape_.Size() <= shape_[dim - 1], "FlatTo1D", "shape ",
                    shape_, " is padded to a stride of ", stride_);
    return {dptr_, shape_.FlatTo1D(), stream_};
  }

  /// The leading axes as one, and the last.
  MSHADOW_XINLINE Tensor<Device, 2, DType> FlatTo2D() const {
    return {dptr_, shape_.FlatTo2D(), dim == 1 ? shape_[0] : stride_, stream_};
  }

  /// Item `i` of the first axis, unchecked: a view of one axis less, or a reference to an element.
  MSHADOW_XINLINE decltype(auto) operator[](index_t i) const {
    if constexpr (dim == 1) {
      return dptr_[i];
    } else {
      return Tensor<Device, dim - 1, DType>(dptr_ + Offset(i), shape_.SubShape(), stride_, stream_);
    }
  }

  /// Items [begin, end) of the first axis.
  /// \throws Error on the host, if they are not within it.
  MSHADOW_XINLINE Tensor Slice(index_t begin, index_t end) const {
    detail::Require(static_cast<int64_t>(begin) >= 0 && begin <= end && end <= shape_[0], "Slice",
                    "[", begin, ", ", end, ") is not within shape ", shape_);
    Tensor part(dptr_ + Offset(begin), shape_, dim == 1 ? end - begin : stride_, stream_);
    part.shape_[0] = end - begin;
    return part;
  }

 private:
  MSHADOW_XINLINE int64_t Offset(int64_t i) const {
    for (int axis = 1; axis < dim - 1; ++axis) i *= shape_[axis];
    return dim == 1 ? i : i * stride_;
  }
};

/// \cond
namespace expr {

template <typename Device, int dim, typename DType>
class Plan<Tensor<Device, dim, DType>, DType> : public detail::Matrix<DType> {
 public:
  explicit Plan(const Tensor<Device, dim, DType>& tensor)
      : detail::Matrix<DType>(detail::PlanOf(tensor)) {}
};

template <typename Device, int dim, typename DType>
struct ExpInfo<Tensor<Device, dim, DType>> {
  static constexpr int kDim = dim;
  static constexpr int kDevMask = Device::kDevMask;
};

template <typename Device, int dim, typename DType>
struct StreamInfo<Device, Tensor<Device, dim, DType>> {
  static Stream<Device>* Get(const Tensor<Device, dim, DType>& tensor) { return tensor.stream_; }
};

}  // namespace expr

namespace detail {

template <typename Device, int dim, typename DType>
Footprint FootprintOf(const Tensor<Device, dim, DType>& tensor) {
  return PlanOf(tensor).footprint();
}

/// Checks that the call's device can use the memory of each tensor.
template <typename Device, typename... Tensors>
void RequireTensors(const Call<Device>& call, const Tensors&... tensors) {
  (FootprintOf(tensors).Check(call), ...);
}

/// Checks the shape and memory of the argument called `name`.
template <typename Device, int dim, typename DType>
void RequireShape(const Call<Device>& call, const char* name,
                  const Tensor<Device, dim, DType>& tensor, const Shape<dim>& shape) {
  call.Require(tensor.shape_ == shape, name, " has shape ", tensor.shape_, ", not ", shape);
  RequireTensors(call, tensor);
}

template <typename Device, typename A, typename B>
void RequireApart(const Call<Device>& call, const char* names, const A& a, const B& b) {
  call.Require(!FootprintOf(a).Overlaps(FootprintOf(b)), names, " overlap");
}

}  // namespace detail
/// \endcond
}  // namespace mshadow
