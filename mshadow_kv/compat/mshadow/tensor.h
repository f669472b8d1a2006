/// \file
/// All that mshadow had.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

// First, as it holds the settings.
#include "base.h"

#if MSHADOW_GPU_STUBS
#include "gpu_stubs.h"
#endif

#include "../../blas.h"
#include "../../embedding/add_take_grad.h"
#include "../../embedding/scatter.h"
#include "../../random.h"
#include "../../sort/sort_by_key.h"
#include "../../sort/vectorized_sort.h"
#include "io.h"

#if MSHADOW_CUDA_KERNELS
#include "cuda/tensor_gpu-inl.cuh"
#endif

#pragma pop_macro("min")
#pragma pop_macro("max")
