/// \file
/// kv::StaticTable, for serving.
#pragma once

#include "table/static_table.h"
#include "tensor.h"
