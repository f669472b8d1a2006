/// \file
/// Tensors, streams and every expression.
#pragma once

#include "expr/container.h"
#include "extension/broadcast.h"
#include "extension/range.h"
#include "extension/reduce_except_dim.h"
#include "extension/reduce_with_axis.h"
#include "extension/reshape.h"
#include "extension/slice.h"
#include "extension/take.h"
