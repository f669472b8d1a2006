/// \file
/// How a forked child knows that its parent's other threads are gone.
#pragma once

#include <pthread.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace mshadow::detail {

/// How many of the forks between the program's start and this process may have left threads behind.
inline int fork_depth = 0;

inline void CountFork() {
#if __has_include(<sys/single_threaded.h>)
  if (__libc_single_threaded != 0) return;
#endif
  ++fork_depth;
}

// Before main(), as another library may start the OpenMP threads that a child then lacks.
inline const int kCountsForks = pthread_atfork(nullptr, nullptr, CountFork);

}  // namespace mshadow::detail
