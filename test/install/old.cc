#include <mshadow/tensor.h>

int main() { return mshadow::Shape2(2, 3)[1] == 3 ? 0 : 1; }
