/// \file
/// kv::StaticTable, for serving.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "table/static_table.h"
#include "tensor.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
