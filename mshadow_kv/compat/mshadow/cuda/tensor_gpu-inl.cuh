/// \file
/// The launch sizes that clients' kernels use.
#pragma once

#include "../tensor.h"
#include "reduce.cuh"

namespace mshadow::cuda {

inline constexpr int kMemUnitBits = 5, kMemUnit = 1 << kMemUnitBits, kMemUnitMask = kMemUnit - 1;
inline constexpr int kBaseThreadBits = 8, kBaseThreadNum = 1 << kBaseThreadBits;
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kBaseGridNum = 1024, kMaxGridNum = 65535, kMaxGridDim = kMaxGridNum;

/// Throws Error if a block has more than kMaxThreadsPerBlock threads, or the grid more than
/// kMaxGridDim blocks along an axis.
inline void CheckLaunchParam(dim3 grid, dim3 block, const char* name = "") {
  detail::Require(uint64_t{block.x} * block.y * block.z <= kMaxThreadsPerBlock &&
                      std::max({grid.x, grid.y, grid.z}) <= kMaxGridDim,
                  "CheckLaunchParam", name, ": a grid of ", Shape3(grid.x, grid.y, grid.z),
                  " with blocks of ", Shape3(block.x, block.y, block.z), " is too large");
}

}  // namespace mshadow::cuda
