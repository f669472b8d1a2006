// Tensors and expressions. `make basics` runs it, on the GPU if there is one.
#include "guide/tutorial.h"
#include "mshadow_kv/blas.h"

// One template serves both devices.
template <typename xpu>
void Basics(xpu /*device*/) {
  // A container owns memory. Assigning an expression runs one loop, or one kernel.
  TensorContainer<xpu, 2> a(Shape2(2, 3));
  a = reshape(range<float>(0, 6), a.shape_);
  Print("a", a);  // 0 1 2 3 4 5

  // A Tensor is a view, so writing to a row writes to `a`.
  Tensor<xpu, 1> row = a[1];
  row *= 10;
  Print("with a row scaled", a);  // 0 1 2 30 40 50

  // Assigning one Tensor to another only points it elsewhere. Copy() moves elements.
  row = a[0];
  Print("the view, moved", row);  // 0 1 2

  // An expression is a recipe: nothing is computed, and no memory taken, until it is assigned.
  const auto bias = Upload<xpu, float>({100, 200, 300});
  const auto shifted = a + repmat(bias, 2);
  TensorContainer<xpu, 2> b(a.shape_);
  b = shifted * 2 - 1;
  Print("fused", b);  // 199 401 603 259 479 699

  // Some expressions can be assigned to, and a source may read its own destination.
  slice<1>(b, 0, 2) = 0;
  b = mirror(b);
  Print("sliced and mirrored", b);  // 603 0 0 699 0 0

  // A sum over an axis fuses the expression that it sums.
  TensorContainer<xpu, 1> sums(Shape1(3));
  sums = sum_rows(a * a);
  Print("sums of squares", sums);  // 900 1601 2504

  // A product goes to BLAS, which takes the transpose and the factor along.
  TensorContainer<xpu, 2> product(Shape2(2, 2));
  product = dot(a, a.T()) * 0.5F;
  Print("product", product);  // 2.5 70 70 2500
}

int main() {
  return OnTheBestDevice([](auto device) { Basics(device); });
}
