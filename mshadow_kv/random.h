/// \file
/// Random numbers. The generator of the GPU links cuRAND.
#pragma once

#include "random/cpu.h"
#include "tensor.h"

#if MSHADOW_CUDA_KERNELS
#include "random/gpu.cuh"
#endif
