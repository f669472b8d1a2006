/// \file
/// A tensor as bytes: its extents as native `index_t`, and then its elements without padding. A
/// file is anything with `Write(data, bytes)`, or with `Read(data, bytes)` that gives 0 at the end.
#pragma once

#include "allocate.h"
#include "copy.h"

namespace mshadow {
namespace detail {

/// Host memory, unpadded, for the elements on their way.
template <int dim, typename DType>
struct Staged {
  Block memory;
  Tensor<cpu, dim, DType> tensor;

  Staged(const char* call, const Shape<dim>& shape)
      : memory(call, Immortal<SystemAllocator<cpu>>(),
               ByteCount(call, shape.Size(), sizeof(DType))),
        tensor(memory.As<DType>(), shape) {}
};

/// Some files count bytes, and others whole reads, as `fread(data, bytes, 1, file)` does. Both tell
/// whether the last byte is there.
template <typename File>
void ReadExactly(File& file, void* data, size_t bytes) {
  if (bytes == 0) return;
  char* last = static_cast<char*>(data) + bytes - 1;
  const size_t got = bytes == 1 ? 0 : file.Read(data, bytes - 1);
  Require((got == bytes - 1 || got == 1) && file.Read(last, 1) == 1, "LoadBinary",
          "the file is cut short");
}

template <int dim, typename File>
Shape<dim> ReadShape(File& file) {
  Shape<dim> shape{};
  ReadExactly(file, &shape, sizeof(shape));
  return shape;
}

template <typename DType, int dim, typename File>
Staged<dim, DType> ReadElements(File& file, const Shape<dim>& shape) {
  Staged<dim, DType> staged("LoadBinary", shape);
  ReadExactly(file, staged.tensor.dptr_, staged.memory.bytes());
  return staged;
}

template <typename Device, typename To, typename From>
void CopyAndWait(const To& dst, const From& src, Stream<Device>* stream) {
  Copy(dst, src, stream);
  if (stream != nullptr) stream->Wait();
}

}  // namespace detail

/// Writes `tensor` to `file`. It waits for the tensor's stream.
template <int dim, typename DType, typename File, typename Device>
void SaveBinary(File& file, const Tensor<Device, dim, DType>& tensor) {
  if constexpr (Device::kDevCPU) {
    file.Write(&tensor.shape_, sizeof(tensor.shape_));
    const auto rows = detail::PlanOf(tensor);
    for (int64_t y = 0; rows.cols > 0 && y < rows.rows; ++y)
      file.Write(rows.Row(y), rows.cols * sizeof(DType));
  } else {
    const detail::Staged<dim, DType> staged("SaveBinary", tensor.shape_);
    detail::CopyAndWait(staged.tensor, tensor, tensor.stream_);
    SaveBinary(file, staged.tensor);
  }
}

/// Reads what SaveBinary() wrote: into the memory of `tensor` if `allocated`, else into memory from
/// AllocSpace(). It waits for the tensor's stream.
/// \throws Error if the file is cut short, or `allocated` and of another shape. The tensor is then
/// as it was.
template <int dim, typename DType, typename File, typename Device>
void LoadBinary(File& file, Tensor<Device, dim, DType>* tensor, bool allocated) {
  const auto shape = detail::ReadShape<dim>(file);
  detail::Require(!allocated || shape == tensor->shape_, "LoadBinary", "the file has shape ", shape,
                  ", not ", tensor->shape_);
  const auto staged = detail::ReadElements<DType>(file, shape);
  if (!allocated) {
    Tensor<Device, dim, DType> fresh(nullptr, shape, tensor->stream_);
    AllocSpace(&fresh);
    *tensor = fresh;
  }
  detail::CopyAndWait(*tensor, staged.tensor, tensor->stream_);
}

}  // namespace mshadow
