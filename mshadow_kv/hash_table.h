/// \file
/// kv::HashTable, with the calls that train its rows.
#pragma once

#include "embedding.h"
#include "table/hash_table.h"
#include "table/lookup_exp.h"
#include "table/partition.h"
