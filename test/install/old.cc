#include <mshadow/tensor.h>

int main() {
  return mshadow::Shape2(2, 3).Size() == 6 ? 0 : 1;
}  // NOLINT(bugprone-exception-escape)
