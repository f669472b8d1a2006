/// \file
/// Random numbers. The generator of the GPU links cuRAND.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "random/cpu.h"
#include "tensor.h"

#if MSHADOW_CUDA_KERNELS
#include "random/gpu.cuh"
#endif

#pragma pop_macro("min")
#pragma pop_macro("max")
