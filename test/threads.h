// Work on another thread, at a moment that a test chooses.
#pragma once

#include <atomic>
#include <functional>
#include <future>

namespace test {

class Meanwhile {
 public:
  explicit Meanwhile(std::function<void()> work) : work_(std::move(work)) {}

  // The first call starts the work. Every call waits for it, but not for ever if it is held up.
  void Now() {
    std::call_once(started_, [&] {
      done_ = std::async(std::launch::async, work_);
      in_time_ = done_.wait_for(std::chrono::seconds(60)) == std::future_status::ready;
    });
  }

  // Whether the work ran, and ended within Now().
  bool Finish() {
    if (done_.valid()) done_.get();
    return in_time_;
  }

 private:
  std::function<void()> work_;
  std::once_flag started_;
  std::atomic<bool> in_time_ = false;
  std::future<void> done_;
};

}  // namespace test
