/// \file
/// Gathers and bags, their gradients, and sparse optimizers.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "embedding/add_take_grad.h"
#include "embedding/bags.h"
#include "embedding/gather.h"
#include "embedding/grouping.h"
#include "embedding/scatter.h"
#include "embedding/unique_take_grad.h"
#include "embedding/update.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
