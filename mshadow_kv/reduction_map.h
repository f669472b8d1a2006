/// \file
/// kv::ReductionMap and kv::ReduceByKey, for aggregation.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "aggregate/reduce_by_key.h"
#include "aggregate/reduction_map.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
