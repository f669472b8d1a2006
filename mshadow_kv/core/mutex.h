/// \file
/// A recursive mutex. That of `<mutex>` would add a third of an empty file's time to every build.
#pragma once

#include <pthread.h>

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

  void Lock() { pthread_mutex_lock(&mutex_); }
  void Unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_;
};

}  // namespace mshadow::detail
