/// \file
/// A reader-writer lock among host threads that serves them in the order in which they come.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "../core/error.h"
#include "../core/fork.h"

namespace mshadow::detail {

enum class Intent { kRead, kWrite };

/// `std::shared_mutex` lets readers starve a writer, and hangs a child that was forked while
/// another thread held it. Here the child goes on, unless that thread was writing.
class FairLock {
 public:
  /// Holds a lock alone for a scope.
  class WriteGuard {
   public:
    WriteGuard(FairLock& lock, const char* call) : lock_(lock) { lock.Lock(call, Intent::kWrite); }
    WriteGuard(const WriteGuard&) = delete;
    WriteGuard& operator=(const WriteGuard&) = delete;
    ~WriteGuard() { lock_.Unlock(Intent::kWrite); }

   private:
    FairLock& lock_;
  };

  FairLock() = default;
  FairLock(const FairLock&) = delete;
  FairLock& operator=(const FairLock&) = delete;
  ~FairLock() {
    // Destroying an inherited one would wait for threads that are gone.
    if (state_.load()->depth == fork_depth) delete state_.load();
  }

  void Lock(const char* call, Intent intent) {
    State& state = Current(call);
    std::unique_lock guard(state.mutex);
    const uint64_t ticket = state.tickets++;
    state.shared = state.shared || pthread_equal(state.creator, pthread_self()) == 0;
    state.changed.wait(guard, [&] {
      return state.served == ticket && !state.writing &&
             (intent == Intent::kRead || state.readers == 0);
    });
    ++state.served;
    intent == Intent::kRead ? void(++state.readers) : void(state.writing = true);
    state.changed.notify_all();
  }

  /// Lock() to read, for a thread that holds another lock, for which those in the queue may in turn
  /// be waiting. So it jumps a queue that does not move. If a writer is in, it waits only if it
  /// `must`, and else returns false.
  bool LockAlso(const char* call, bool must) {
    constexpr std::chrono::milliseconds kPatience(50);  // Longer than most calls hold the lock.
    State& state = Current(call);
    std::unique_lock guard(state.mutex);
    const uint64_t ahead = state.tickets;
    state.changed.wait_for(guard, kPatience,
                           [&] { return state.served >= ahead && !state.WriterIsIn(); });
    if (state.WriterIsIn() && !must) return false;
    state.changed.wait(guard, [&] { return !state.WriterIsIn(); });
    ++state.readers;
    return true;
  }

  /// Locks all or none. `locks` are in the order of their addresses. LockAlso() keeps to no order,
  /// so a writer lets it pass for as long as it lacks any of them.
  static void LockAll(const char* call, const std::vector<FairLock*>& locks, Intent intent) {
    size_t held = 0;
    try {
      for (; held < locks.size(); ++held) {
        locks[held]->Lock(call, intent);
        if (intent == Intent::kWrite) locks[held]->Pause();
      }
    } catch (...) {
      while (held > 0) locks[--held]->Unlock(intent);
      throw;
    }
    for (size_t i = 0; intent == Intent::kWrite && i < locks.size();) {
      if (locks[i]->Resume()) {
        ++i;
        continue;
      }
      State& busy = *locks[i]->state_;
      while (i > 0) locks[--i]->Pause();
      std::unique_lock guard(busy.mutex);
      busy.changed.wait(guard, [&] { return busy.readers == 0; });
    }
  }

  void Unlock(Intent intent) {
    State& state = *state_;
    const std::lock_guard guard(state.mutex);
    intent == Intent::kRead ? void(--state.readers) : void(state.writing = state.paused = false);
    state.changed.notify_all();
  }

  /// Whether any thread is in the queue.
  bool Contended(const char* call) {
    State& state = Current(call);
    const std::lock_guard guard(state.mutex);
    return state.served != state.tickets;
  }

  /// Whether any thread but the one that made it has ever asked for it.
  bool Shared(const char* call) { return Current(call).shared; }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    uint64_t tickets = 0, served = 0;
    int readers = 0;
    bool writing = false;
    bool paused = false;  ///< The writer keeps its turn, and has not begun.
    std::atomic<bool> shared = false;
    const pthread_t creator = pthread_self();
    const int depth = fork_depth;

    bool WriterIsIn() const { return writing && !paused; }
  };

  void Pause() {
    State& state = *state_;
    const std::lock_guard guard(state.mutex);
    state.paused = true;
    state.changed.notify_all();
  }

  /// Fails while a reader is in.
  bool Resume() {
    State& state = *state_;
    const std::lock_guard guard(state.mutex);
    state.paused = state.readers > 0;
    return !state.paused;
  }

  State& Current(const char* call) {
    State* state = state_;
    if (state->depth == fork_depth) return *state;
    Require(!state->WriterIsIn(), call,
            "this process was forked while another thread was changing or saving the object");
    auto* fresh = new State;
    if (!state_.compare_exchange_strong(state, fresh)) delete fresh;
    return *state_;
  }

  std::atomic<State*> state_ = new State;
};

}  // namespace mshadow::detail
