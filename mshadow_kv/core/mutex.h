/// \file
/// A recursive mutex. That of `<mutex>` would add a third of an empty file's time to every build,
/// and lets a thread that calls in a loop keep the others out.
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

  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() = default;

  /// \throws Error if it was locked before this process was forked, and so always will be.
  void Lock() {
    const pthread_t self = pthread_self();
    if (Load(holder_) != self || Load(holder_depth_) != fork_depth) {
      if (Load(waiting_) > 0 || pthread_mutex_trylock(&held_) != 0) Wait();
      __atomic_store_n(&holder_, self, __ATOMIC_RELAXED);
      __atomic_store_n(&holder_depth_, fork_depth, __ATOMIC_RELAXED);
    }
    ++count_;
  }

  void Unlock() {
    if (--count_ > 0) return;
    __atomic_store_n(&holder_, pthread_t{}, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&held_);
  }

 private:
  template <typename T>
  static T Load(const T& field) {
    return __atomic_load_n(&field, __ATOMIC_RELAXED);
  }

  /// Whoever is next holds `next_`, so the last holder cannot come back ahead of it.
  __attribute__((noinline)) void Wait() {
    __atomic_add_fetch(&waiting_, 1, __ATOMIC_RELAXED);
    Acquire(&next_);
    Acquire(&held_);
    pthread_mutex_unlock(&next_);
    __atomic_sub_fetch(&waiting_, 1, __ATOMIC_RELAXED);
  }

  /// A holder in this process has a second in which to say that it is one.
  void Acquire(pthread_mutex_t* mutex) const {
    for (;;) {
      timespec deadline{};
      clock_gettime(CLOCK_REALTIME, &deadline);
      ++deadline.tv_sec;
      if (pthread_mutex_timedlock(mutex, &deadline) == 0) return;
      Require(Load(holder_depth_) == fork_depth, "Stream",
              "this process was forked while another thread was using it");
    }
  }

  pthread_mutex_t held_ = PTHREAD_MUTEX_INITIALIZER, next_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_t holder_{};
  int holder_depth_ = fork_depth, count_ = 0, waiting_ = 0;
};

}  // namespace mshadow::detail
