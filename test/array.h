// Arrays on the host with an index for each axis: the plain loops that expressions are held to.
#pragma once

#include "test/support.h"

namespace test {

template <int dim, typename T = float>
struct Array {
  Shape<dim> shape;
  std::vector<T> items = std::vector<T>(shape.Size());

  index_t Position(const Shape<dim>& at) const {
    index_t position = 0;
    for (int axis = 0; axis < dim; ++axis) position = position * shape[axis] + at[axis];
    return position;
  }
  T& operator[](const Shape<dim>& at) { return items.at(Position(at)); }
  T operator[](const Shape<dim>& at) const { return items.at(Position(at)); }
};

// Visits every index of `shape` in row-major order.
template <int dim>
void ForEachIndex(const Shape<dim>& shape,
                  const detail::Given<std::function<void(Shape<dim>)>>& visit) {
  Shape<dim> at{};
  for (index_t left = shape.Size(); left > 0; --left) {
    visit(at);
    for (int axis = dim - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

template <int dim>
Array<dim> ArrayOf(const Shape<dim>& shape,
                   const detail::Given<std::function<float(Shape<dim>)>>& element) {
  Array<dim> array{shape};
  ForEachIndex(shape, [&](Shape<dim> at) { array[at] = element(at); });
  return array;
}

template <int dim>
Shape<dim> With(Shape<dim> at, int axis, index_t index) {
  at[axis] = index;
  return at;
}

class ArrayTest : public DeviceTest {
 protected:
  // Small whole numbers, so that every order of summing gives the same result.
  template <int dim>
  Array<dim> Some(const Shape<dim>& shape, int64_t low = -9, int64_t high = 9) {
    return {shape, Integers<float>(shape.Size(), low, high)};
  }

  template <int dim, typename T>
  Tensor<xpu, dim, T> Upload(const Array<dim, T>& array) {
    return Make(array.shape, array.items, layout_);
  }

  // Runs `check(shape)` for each shape, with tensors in each layout.
  template <int dim>
  void InEachLayout(std::initializer_list<Shape<dim>> shapes,
                    const detail::Given<std::function<void(Shape<dim>)>>& check) {
    for (const Shape<dim>& shape : shapes) {
      for (const Layout layout : kLayouts) {
        SCOPED_TRACE(testing::Message() << shape << " in layout " << static_cast<int>(layout));
        layout_ = layout;
        check(shape);
        FreeTensors();
      }
    }
  }

  template <typename E, int dim>
  testing::AssertionResult Gives(const E& e, const Array<dim>& expected, float tolerance = 0) {
    if (e.shape_ != expected.shape)
      return testing::AssertionFailure() << "the shape is " << e.shape_;
    auto out = Empty<float>(expected.shape, layout_);
    out = e;
    return Holds(out, expected, tolerance);
  }

  template <int dim>
  testing::AssertionResult Holds(const Tensor<xpu, dim>& tensor, const Array<dim>& expected,
                                 float tolerance = 0) {
    const std::vector<float> got = Read(tensor);
    for (size_t i = 0; i < got.size(); ++i) {
      if (!(std::abs(got[i] - expected.items[i]) <= tolerance * std::abs(expected.items[i])))
        return testing::AssertionFailure()
               << "element " << i << " is " << got[i] << ", not " << expected.items[i];
    }
    return testing::AssertionSuccess();
  }

  Layout layout_ = Layout::kContiguous;
};

}  // namespace test
