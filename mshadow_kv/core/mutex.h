/// \file
/// A recursive mutex. That of `<mutex>` would add a third of an empty file's time to every build.
#pragma once

#include <pthread.h>

#include <ctime>

#include "error.h"
#include "fork.h"

namespace mshadow::detail {

class Mutex {
 public:
  /// Holds a mutex for a scope.
  class Guard {
   public:
    explicit Guard(Mutex& mutex) : mutex_(mutex) { mutex_.Lock(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { mutex_.Unlock(); }

   private:
    Mutex& mutex_;
  };

  Mutex() {
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&mutex_, &recursive);
    pthread_mutexattr_destroy(&recursive);
  }
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() { pthread_mutex_destroy(&mutex_); }

  /// \throws Error if it was locked before this process was forked, and so always will be.
  void Lock() {
    if (pthread_mutex_trylock(&mutex_) != 0) Wait();
    __atomic_store_n(&holder_depth_, fork_depth, __ATOMIC_RELAXED);
  }
  void Unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  /// A holder in this process has a second in which to say that it is one.
  __attribute__((noinline)) void Wait() {
    for (;;) {
      timespec deadline{};
      clock_gettime(CLOCK_REALTIME, &deadline);
      ++deadline.tv_sec;
      if (pthread_mutex_timedlock(&mutex_, &deadline) == 0) return;
      Require(__atomic_load_n(&holder_depth_, __ATOMIC_RELAXED) == fork_depth, "Stream",
              "this process was forked while another thread was using it");
    }
  }

  pthread_mutex_t mutex_;
  int holder_depth_ = fork_depth;
};

}  // namespace mshadow::detail
