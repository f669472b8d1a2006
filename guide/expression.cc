// Defining an expression that reads its operand at other positions. `make expression` runs it, on
// the GPU if there is one.
#include "guide/tutorial.h"

namespace mshadow::expr {

// The expression says what shape the result has. It lives for one statement, so it may keep its
// operand by reference.
template <typename Src, typename DType, int dim>
struct DifferenceExp : MakeTensorExp<DifferenceExp<Src, DType, dim>, Src, dim, DType> {
  const Src& src;

  explicit DifferenceExp(const Src& operand) : src(operand) {
    this->shape_ = ShapeCheck<dim, Src>::Check(operand);
    if (this->shape_[dim - 1]-- == 0) throw Error("difference: the last axis is empty");
  }
};

// Its plan computes one element, and is copied to the device. `x` indexes the last axis, and `y`
// all the others as one.
template <typename Src, typename DType, int dim>
class Plan<DifferenceExp<Src, DType, dim>, DType> {
 public:
  explicit Plan(const DifferenceExp<Src, DType, dim>& e) : src_(MakePlan(e.src)) {}

  MSHADOW_XINLINE DType Eval(index_t y, index_t x) const {
    return src_.Eval(y, x + 1) - src_.Eval(y, x);
  }

 private:
  Plan<Src, DType> src_;
};

// The step from each element to the next along the last axis.
template <typename Src, typename DType, int kind>
auto difference(const Exp<Src, DType, kind>& src) {
  return DifferenceExp<Src, DType, ExpInfo<Src>::kDim>(src.self());
}

}  // namespace mshadow::expr

template <typename xpu>
void Differences(xpu /*device*/) {
  const auto x = Upload<xpu, float>({1, 2, 3, 4, 5});
  TensorContainer<xpu, 1> first(Shape1(4)), second(Shape1(3));

  first = difference(x * x);
  Print("of squares", first);  // 3 5 7 9

  // It nests with itself, and on both sides of the library's expressions.
  second = mirror(difference(difference(x * x * x))) / 6;
  Print("of cubes, twice", second);  // 4 3 2
}

int main() {
  return OnTheBestDevice([](auto device) { Differences(device); });
}
