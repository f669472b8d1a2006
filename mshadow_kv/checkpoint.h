/// \file
/// Tables in files. It needs nlohmann-json, and links zlib.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "hash_table.h"
#include "io/load.h"
#include "io/load_static.h"
#include "io/raw.h"
#include "io/save.h"
#include "io/snapshot.h"
#include "static_table.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
