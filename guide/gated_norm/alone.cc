// The operator with no framework, on memory that the program already has.
#include <cstdio>

#include "gated_norm.h"

int main() try {
  float x[2][3] = {{1, 2, 3}, {-1, 0, 1}}, gate[2][3] = {{1, 1, 1}, {1, 2, 4}}, y[2][3] = {};
  const auto shape = mshadow::Shape2(2, 3);
  guide::Forward<mshadow::cpu>({y[0], shape}, {x[0], shape}, {gate[0], shape});
  for (const auto& row : y) std::printf("%.2f %.2f %.2f\n", row[0], row[1], row[2]);
} catch (const mshadow::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
