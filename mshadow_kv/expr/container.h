/// \file
/// A tensor that owns its memory.
#pragma once

#include <utility>

#include "binary.h"

namespace mshadow {

/// A Tensor that owns its memory. Copies are deep; views of it last until it reallocates.
template <typename Device, int dim, typename DType = default_real_t>
class TensorContainer : public Tensor<Device, dim, DType> {
  using View = Tensor<Device, dim, DType>;

 public:
  /// An empty container, whose rows will be padded as AllocSpace() does if `pad`.
  explicit TensorContainer(bool pad = MSHADOW_ALLOC_PAD) : pad_(pad) {}

  /// Uninitialised elements, in padded rows.
  explicit TensorContainer(const Shape<dim>& shape) { Resize(shape); }

  /// Elements equal to `init`. It waits for them, so any stream may use them next.
  TensorContainer(const Shape<dim>& shape, DType init) : TensorContainer(shape) {
    *this = init;
    DefaultStream<Device>()->Wait();
  }

  /// A deep copy, made on the stream of `other`, which it keeps.
  TensorContainer(const TensorContainer& other) : TensorContainer(other.pad_) {
    this->stream_ = other.stream_;
    *this = other;
  }

  /// Takes the memory and stream of `other`, and leaves it empty.
  TensorContainer(TensorContainer&& other) noexcept : pad_(other.pad_) {
    this->stream_ = other.stream_;
    std::swap(view(), other.view());
    std::swap(buffer_, other.buffer_);
  }

  ~TensorContainer() { FreeSpace(&buffer_); }

  /// Resizes to `other`, and copies its elements on this container's stream.
  TensorContainer& operator=(const TensorContainer& other) {
    if (this == &other) return *this;
    Resize(other.shape_);
    Copy(view(), other, this->stream_);
    return *this;
  }

  /// Writes every element from an expression, a Tensor or a number, without resizing.
  template <typename Source, std::enable_if_t<!std::is_base_of_v<TensorContainer, Source>, int> = 0>
  TensorContainer& operator=(const Source& source) {
    this->__assign(source);
    return *this;
  }

  /// Changes the shape. Memory, contents and a padded stride stay while the rows and the last
  /// extent fit; otherwise the elements are uninitialised.
  /// \throws Error if memory runs out; the container is then as it was.
  void Resize(const Shape<dim>& shape) {
    const Shape<2> flat = shape.FlatTo2D();
    if (flat.Size() != 0 && (flat[0] > buffer_.size(0) || flat[1] > buffer_.stride_)) {
      Tensor<Device, 2, DType> larger(flat);
      AllocSpace(&larger, pad_);
      FreeSpace(&buffer_);
      buffer_ = larger;
    }
    view() = View(buffer_.dptr_, shape, pad_ ? detail::Max(buffer_.stride_, flat[1]) : flat[1],
                  this->stream_);
  }

  /// Resizes, then sets every element to `init`.
  void Resize(const Shape<dim>& shape, DType init) {
    Resize(shape);
    *this = init;
  }

  /// Chooses whether Resize() pads rows.
  void set_pad(bool pad) { pad_ = pad; }

  /// Frees the memory, and leaves the container empty.
  void Release() {
    FreeSpace(&buffer_);
    buffer_ = {};
    view() = View(nullptr, {}, this->stream_);
  }

  /// Writes the container to `file`, as mshadow::SaveBinary() does.
  template <typename File>
  void SaveBinary(File& file) const {
    mshadow::SaveBinary(file, *this);
  }

  /// Resizes to what SaveBinary() wrote, and reads it. It waits for the stream.
  /// \throws Error if the file is cut short; the container is then as it was.
  template <typename File>
  void LoadBinary(File& file) {
    const auto staged = detail::ReadElements<DType>(file, detail::ReadShape<dim>(file));
    Resize(staged.tensor.shape_);
    detail::CopyAndWait(view(), staged.tensor, this->stream_);
  }

 private:
  View& view() { return *this; }

  bool pad_ = MSHADOW_ALLOC_PAD;
  Tensor<Device, 2, DType> buffer_;
};

}  // namespace mshadow
