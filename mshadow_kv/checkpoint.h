/// \file
/// Tables in files. It needs nlohmann-json, and links zlib.
#pragma once

#include "hash_table.h"
#include "io/load.h"
#include "io/load_static.h"
#include "io/raw.h"
#include "io/save.h"
#include "io/snapshot.h"
#include "static_table.h"
