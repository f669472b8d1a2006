/// \file
/// Gathers and bags, their gradients, and sparse optimizers.
#pragma once

#include "embedding/add_take_grad.h"
#include "embedding/bags.h"
#include "embedding/gather.h"
#include "embedding/grouping.h"
#include "embedding/scatter.h"
#include "embedding/unique_take_grad.h"
#include "embedding/update.h"
#include "tensor.h"
