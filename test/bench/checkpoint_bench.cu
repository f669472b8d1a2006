#include "test/bench/checkpoint.h"
#include "test/bench/gpu.cuh"

namespace bench::checkpoint_bench {
namespace {

[[maybe_unused]] const bool kRegistered = HaveGpu() && RegisterCheckpoints<gpu>("checkpoint/");

}  // namespace
}  // namespace bench::checkpoint_bench
