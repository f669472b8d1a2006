// PyTorch hands a file to nvcc by its suffix.
#include "binding.cc"  // NOLINT(bugprone-suspicious-include)
