// The part of GCC's OpenMP runtime that the library uses, on plain threads. ThreadSanitizer cannot
// see how the real one orders its threads, and would report races that are none.
#include <thread>
#include <vector>

namespace {
thread_local int member = 0, members = 1;
}  // namespace

extern "C" {

int omp_get_max_threads() { return 3; }
int omp_get_num_threads() { return members; }
int omp_get_thread_num() { return member; }
int omp_in_parallel() { return static_cast<int>(members > 1); }

void GOMP_parallel(void (*body)(void*), void* data, unsigned count, unsigned /*flags*/) {
  std::vector<std::thread> threads(count);
  for (unsigned i = 0; i < count; ++i) {
    threads[i] = std::thread([=] {
      member = static_cast<int>(i);
      members = static_cast<int>(count);
      body(data);
    });
  }
  for (std::thread& thread : threads) thread.join();
}
}
