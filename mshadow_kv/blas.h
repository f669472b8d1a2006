/// \file
/// Matrix products. GPU products link cuBLAS, and with `MSHADOW_USE_CBLAS` CPU ones link a CBLAS.
#pragma once

#include "blas/dot.h"
#include "blas/engine.h"
#include "tensor.h"
