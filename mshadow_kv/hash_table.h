/// \file
/// kv::HashTable, with the calls that train its rows.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "embedding.h"
#include "table/hash_table.h"
#include "table/lookup_exp.h"
#include "table/partition.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
