/// \file
/// Tensors, streams and every expression.
#pragma once

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "core/exponential.h"
#include "core/layout.h"
#include "core/type_flag.h"
#include "expr/container.h"
#include "expr/tie.h"
#include "extension/broadcast.h"
#include "extension/broadcast_axes.h"
#include "extension/channel_pool.h"
#include "extension/comparisons.h"
#include "extension/complex.h"
#include "extension/concat.h"
#include "extension/crop.h"
#include "extension/flip.h"
#include "extension/functions.h"
#include "extension/implicit_dot.h"
#include "extension/mask.h"
#include "extension/one_hot.h"
#include "extension/pad.h"
#include "extension/patches.h"
#include "extension/pool.h"
#include "extension/range.h"
#include "extension/reduce_except_dim.h"
#include "extension/reduce_with_axis.h"
#include "extension/reshape.h"
#include "extension/row_element.h"
#include "extension/row_reduce.h"
#include "extension/scan.h"
#include "extension/slice.h"
#include "extension/softmax.h"
#include "extension/softmax_grad.h"
#include "extension/swapaxis.h"
#include "extension/take.h"
#include "extension/take_grad.h"
#include "extension/transpose.h"
#include "extension/transpose_indices.h"
#include "extension/upsampling_nearest.h"

#pragma pop_macro("min")
#pragma pop_macro("max")
