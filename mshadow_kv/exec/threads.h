/// \file
/// How work is shared among CPU threads: by OpenMP when it is enabled.
#pragma once

#include "../core/bits.h"
#include "../core/fork.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace mshadow::detail {

/// Waking the threads takes a few microseconds, which is the time of this many simple operations.
inline constexpr int64_t kWorkPerThread = 1 << 15;

/// How many threads are worth waking for `work` simple operations.
inline int ThreadsFor([[maybe_unused]] int64_t work) {
#ifdef _OPENMP
  // In a forked child, GCC's OpenMP would wait forever for its parent's threads.
  if (work < 2 * kWorkPerThread || omp_in_parallel() != 0 || fork_depth > 0) return 1;
  return static_cast<int>(Min<int64_t>(omp_get_max_threads(), work / kWorkPerThread));
#else
  return 1;
#endif
}

/// Cuts [0, n) into `parts` even spans, and runs `body(part, begin, end)` on a thread for each.
/// The body must not throw.
template <typename Body>
void ForEachPart(int parts, int64_t n, const Body& body) {
  if (parts == 1) return body(0, int64_t{0}, n);
  const int64_t span = CeilDiv(n, parts);
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(parts)
#endif
  for (int part = 0; part < parts; ++part) {
    body(part, Min(n, part * span), Min(n, (part + 1) * span));
  }
}

/// Runs `body(begin, end)` over spans that cover [0, n), where an item is `cost` operations.
template <typename Body>
void ParallelFor(int64_t n, int64_t cost, const Body& body) {
  ForEachPart(ThreadsFor(n * cost), n,
              [&](int /*part*/, int64_t begin, int64_t end) { body(begin, end); });
}

}  // namespace mshadow::detail
