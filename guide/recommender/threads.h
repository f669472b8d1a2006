// How many threads the CPU trains on.
#pragma once

#include <algorithm>
#include <chrono>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace recommender {

/// OpenMP's threads spin while they wait for each other, so beside another busy process all of them
/// can be ten times slower than one. This keeps timing both, and mostly runs the faster. Results do
/// not depend on the number of threads.
class ThreadChooser {
 public:
  ThreadChooser() { Use(false); }
  ThreadChooser(const ThreadChooser&) = delete;
  ThreadChooser& operator=(const ThreadChooser&) = delete;
  ~ThreadChooser() { Use(true); }

  /// Runs a step on `items` ratings.
  template <typename Step>
  void Run(double items, const Step& step) {
    const auto start = std::chrono::steady_clock::now();
    step();
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    items_ += items;
    if (seconds_ < kWindow) return;

    speeds_[on_all_] = items_ / seconds_;
    const bool all_are_faster = speeds_[1] > speeds_[0];
    credit_ += on_all_ == all_are_faster ? seconds_ : -kPatience * seconds_;
    credit_ = std::min(credit_, kPatience * kWindow);
    Use(credit_ >= kPatience * kWindow ? !all_are_faster : all_are_faster);
    if (on_all_ != all_are_faster) credit_ = 0;
    seconds_ = items_ = 0;
  }

 private:
  static constexpr double kWindow = 0.02;  ///< Seconds: several of the scheduler's slices.
  static constexpr double kPatience = 8;   ///< The faster way's time for each second of the slower.

  void Use(bool all) {
    on_all_ = all;
#ifdef _OPENMP
    static const int most = omp_get_max_threads();
    omp_set_num_threads(all ? most : 1);
#endif
  }

  bool on_all_ = false;
  double seconds_ = 0, items_ = 0, credit_ = kPatience * kWindow;
  double speeds_[2] = {};  ///< On one thread, and on all.
};

}  // namespace recommender
