/// \file
/// Stable sorts, the best few of each row, and the distinct keys of a batch.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "sort/arg_sort.h"
#include "sort/segmented_sort.h"
#include "sort/sort_by_key.h"
#include "sort/top_k.h"
#include "sort/unique.h"
#include "sort/vectorized_sort.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
