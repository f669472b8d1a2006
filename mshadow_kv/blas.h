/// \file
/// Matrix products. GPU products link cuBLAS, and with `MSHADOW_USE_CBLAS` CPU ones link a CBLAS.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "blas/dot.h"
#include "blas/engine.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
