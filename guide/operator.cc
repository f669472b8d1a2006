// Defining an element-wise operator. `make operator` runs it, on the GPU if there is one.
#include "guide/tutorial.h"

// An operator is a type with a static `Map` of one, two or three elements. MSHADOW_XINLINE compiles
// it for both devices.
struct relu {
  template <typename DType>
  MSHADOW_XINLINE static DType Map(DType x) {
    return x > DType(0) ? x : DType(0);
  }
};

struct at_most {
  MSHADOW_XINLINE static float Map(float x, float limit) { return x < limit ? x : limit; }
};

// kv::Exponential is `exp` in a form that lets the CPU's loop use SIMD.
struct sigmoid {
  MSHADOW_XINLINE static float Map(float x) { return 1 / (1 + kv::Exponential(-x)); }
};

template <typename xpu>
void Operators(xpu /*device*/) {
  const auto x = Upload<xpu, float>({-2, 0, 3, 9});
  TensorContainer<xpu, 1> y(x.shape_);

  y = F<relu>(x);
  Print("relu", y);  // 0 0 3 9

  // Operators nest with each other and with arithmetic, and all of it is still one loop.
  y = F<at_most>(F<relu>(x * 2), 10) + 1;
  Print("clipped", y);  // 1 1 7 11

  y = F<sigmoid>(x);
  Print("sigmoid", y);  // 0.119203 0.5 0.952574 0.999877
}

int main() {
  return OnTheBestDevice([](auto device) { Operators(device); });
}
