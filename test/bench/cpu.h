// Timing by the host's clock.
#pragma once

#include <chrono>

#include "test/bench/bench.h"

namespace bench {

/// The microseconds of one run of `work`.
inline double Elapsed(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The median microseconds of `work`, with `prepare` before each run.
inline double HostTime(const std::function<void()>& work, const std::function<void()>& prepare) {
  return Median(Repeat([&] {
    prepare();
    return Elapsed(work);
  }));
}

/// `measure()` with OpenMP held to one thread.
inline double OnOneThread(const std::function<double()>& measure) {
#ifdef _OPENMP
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const double time = measure();
  omp_set_num_threads(threads);
  return time;
#else
  return measure();
#endif
}

}  // namespace bench
