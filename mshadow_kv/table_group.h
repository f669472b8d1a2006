/// \file
/// kv::TableGroup, which steps many tables at once.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "group/table_group.h"
#include "hash_table.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
