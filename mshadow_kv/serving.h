/// \file
/// Tables of small rows for inference, alone and in groups, and nearest neighbours.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "serving/lookup_exp.h"
#include "serving/nearest.h"
#include "serving/serving_group.h"
#include "serving/serving_table.h"
#include "table_group.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
