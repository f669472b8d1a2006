/// \file
/// How a forked child knows that its parent's other threads are gone.
#pragma once

#include <pthread.h>

namespace mshadow::detail {

/// The number of forks between the program's start and this process.
inline int fork_depth = 0;

inline void CountFork() { ++fork_depth; }

// Before main(), as another library may start the OpenMP threads that a child then lacks.
inline const int kCountsForks = pthread_atfork(nullptr, nullptr, CountFork);

}  // namespace mshadow::detail
