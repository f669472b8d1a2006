/// \file
/// The node of an expression that only rearranges its operand: each of its axes is a fixed step
/// through the operand's rows and columns. Slices, transposes, flips and broadcasts are such walks.
#pragma once

#include "rvalue.h"

namespace mshadow::detail {

template <int dim>
struct Walk {
  Shape<dim> shape{};
  Position first;
  Position steps[dim];

  /// Keeps indices [begin, end) of `axis`.
  void Narrow(const char* call, int axis, int64_t begin, int64_t end) {
    Require(0 <= begin && begin <= end && end <= static_cast<int64_t>(shape[axis]), call, "[",
            begin, ", ", end, ") of axis ", axis, " is not within shape ", shape);
    first = first.Plus(steps[axis], begin);
    shape[axis] = static_cast<index_t>(end - begin);
  }

  /// Repeats an axis of extent 1.
  void Repeat(const char* call, int64_t axis, int64_t times) {
    RequireAxis(call, axis);
    Require(shape[axis] == 1 && 0 <= times && times <= kHighest<index_t>, call, "axis ", axis,
            " of shape ", shape, " cannot grow to ", times);
    steps[axis] = {};
    shape[axis] = static_cast<index_t>(times);
  }

  void Reverse(const char* call, int axis) {
    RequireAxis(call, axis);
    first = first.Plus(steps[axis], static_cast<int64_t>(shape[axis]) - 1);
    steps[axis] = Position().Plus(steps[axis], -1);
  }

  /// Makes axis `to` what axis `from` is in `other`.
  template <int other_dim>
  void Adopt(int to, const Walk<other_dim>& other, int64_t from) {
    shape[to] = other.shape[from];
    steps[to] = other.steps[from];
  }

  void RequireAxis(const char* call, int64_t axis) const {
    Require(0 <= axis && axis < dim, call, "shape ", shape, " has no axis ", axis);
  }
};

/// The walk that changes nothing.
template <typename E>
auto WalkOf(const E& e) {
  constexpr int kDim = Max(kDimOf<E>, 1);
  static_assert(kDimOf<E> >= 1, "the operand must be an expression with a shape");
  Walk<kDim> walk{ShapeOf(e), {}, {}};
  for (int axis = 0; axis < kDim - 1; ++axis)
    walk.steps[axis].y = walk.shape.ProdShape(axis + 1, kDim - 1);
  walk.steps[kDim - 1].x = 1;
  return walk;
}

/// What the last axis of a walk may do.
enum class Course {
  kAlong,   ///< It follows the operand's rows, so packets pass through.
  kAny,     ///< It may also stand still or go backward.
  kAcross,  ///< It may also cross the operand's rows, which calls for tiles.
};

template <typename Src, int dim, int dev_mask, Course course, bool assignable>
class StridedNode
    : public std::conditional_t<assignable,
                                AssignableNode<StridedNode<Src, dim, dev_mask, course, assignable>,
                                               ElementOf<Src>, dim, dev_mask>,
                                Node<StridedNode<Src, dim, dev_mask, course, assignable>,
                                     ElementOf<Src>, dim, dev_mask>> {
  using DType = ElementOf<Src>;

 public:
  StridedNode(const Src& src, const Walk<dim>& walk, Stream<DeviceOf<dev_mask>>* stream)
      : src_(src), first_(walk.first), stream_(stream) {
    this->shape_ = walk.shape;
    for (int axis = 0; axis < dim; ++axis) {
      steps_[axis] = walk.steps[axis];
      extents_[axis] = Divider(walk.shape[axis]);
    }
  }
  StridedNode(const StridedNode&) = default;

  // Unlike a Tensor, it never rebinds.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): assignment allows overlap.
  StridedNode& operator=(const StridedNode& source) { return this->__assign(source); }
  template <typename Source>
  StridedNode& operator=(const Source& source) {
    return this->__assign(source);
  }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    const Position at = Source(y, x);
    if constexpr (course != Course::kAlong && n > 1) {
      if (!passes_packets_) return LoadStepping(src_, at, along(), std::make_index_sequence<n>());
    }
    return src_.template Load<n>(at.y, at.x);
  }

  template <typename Saver, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    if constexpr (course != Course::kAlong && n > 1) {
      if (!passes_packets_) {
        MSHADOW_UNROLL
        for (int i = 0; i < n; ++i) Store<Saver>(y, x + i, Splat<1>(packet[i]));
        return;
      }
    }
    const Position at = Source(y, x);
    src_.template Store<Saver>(at.y, at.x, packet);
  }

  MSHADOW_XINLINE DType& REval(int64_t y, int64_t x) const {
    const Position at = Source(y, x);
    return src_.REval(at.y, at.x);
  }

  template <typename Device>
  Access Bind(Binder<Device>& binder) {
    Access access = src_.Bind(binder).Moved();
    passes_packets_ = access.packs_rows && along().x == 1 && binder.PacksAt(first_.x);
    access.packs_rows = passes_packets_ || course != Course::kAlong;
    for (int axis = 0; axis < dim - 1; ++axis) {
      if (course == Course::kAcross && steps_[axis].x != 0)
        access.grain = {this->shape_[axis], this->shape_.ProdShape(axis + 1, dim - 1)};
    }
    return access;
  }

  template <typename Lowering>
  auto Lower(Lowering& lowering) const {
    const int64_t cols = src_.shape_[Src::kDim - 1];
    const auto elements = [&](const Position& step) { return step.y * cols + step.x; };
    lowering.Expect(elements(first_) == 0 && elements(along()) == 0);
    for (int axis = 0; axis < dim - 1; ++axis) {
      const int64_t rows = this->shape_.ProdShape(axis + 1, dim - 1);
      lowering.Expect(this->shape_[axis] == 1 || elements(steps_[axis]) == rows);
    }
    return lowering.OneARow(src_, cols);
  }

  Stream<DeviceOf<dev_mask>>* stream() const { return stream_; }

 private:
  MSHADOW_XINLINE const Position& along() const { return steps_[dim - 1]; }

  MSHADOW_XINLINE Position Source(int64_t y, int64_t x) const {
    Position at = first_;
    MSHADOW_UNROLL
    for (int axis = dim - 2; axis >= 0; --axis) {
      const DivMod index = axis == 0 ? DivMod{0, y} : extents_[axis](y);
      at = at.Plus(steps_[axis], index.remainder);
      y = index.quotient;
    }
    return course == Course::kAlong ? Position{at.y, first_.x + x} : at.Plus(along(), x);
  }

  Src src_;
  Position first_, steps_[dim];
  Divider extents_[dim];
  bool passes_packets_ = false;
  Stream<DeviceOf<dev_mask>>* stream_;
};

template <typename Src, int dim, int dev_mask, bool assignable>
inline constexpr bool kMayTranspose<StridedNode<Src, dim, dev_mask, Course::kAcross, assignable>> =
    true;

template <typename Src, int dim, int dev_mask>
inline constexpr int
    kStepsOf<StridedNode<Src, dim, dev_mask, Course::kAny, false>, Indexing::kAlongRows> =
        kStepsIfRepeated<Src>;

template <Course course, bool assignable = false, typename E, int dim>
auto MakeStrided(const E& src, const Walk<dim>& walk) {
  return StridedNode<PlanType<E>, dim, kDevMaskOf<E>, course, assignable>(PlanOf(src), walk,
                                                                          StreamOf(src));
}

}  // namespace mshadow::detail
