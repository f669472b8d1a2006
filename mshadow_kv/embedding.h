/// \file
/// Gathers and bags, their gradients, sparse optimizers, and quantized rows.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "embedding/add_take_grad.h"
#include "embedding/bags.h"
#include "embedding/gather.h"
#include "embedding/grouping.h"
#include "embedding/quantize.h"
#include "embedding/read_quantized.h"
#include "embedding/scatter.h"
#include "embedding/unique_take_grad.h"
#include "embedding/update.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
