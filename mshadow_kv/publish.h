/// \file
/// Rows on their way from training to serving, through a folder. It needs nlohmann-json, and links
/// zlib.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "publish/publisher.h"
#include "publish/refresh.h"
#include "serving.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
