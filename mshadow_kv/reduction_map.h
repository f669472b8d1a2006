/// \file
/// kv::ReductionMap and kv::ReduceByKey, for aggregation.
#pragma once

#include "table/reduce_by_key.h"
#include "table/reduction_map.h"
#include "tensor.h"
