/// \file
/// Addresses that are set aside for an array, so that it can grow without moving.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <vector>

#include "../core/memory.h"

namespace mshadow::detail {

inline size_t HostMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

/// Reserves all `most_bytes` at once, unless the process has a limit on its addresses. Then nearly
/// all addresses must stay unused, so it settles far from every other mapping, and reserves only as
/// it grows. `Space::Reserve(hint, bytes)` returns 0 if it fails, and may ignore the hint.
template <typename Space>
class AddressRange {
 public:
  AddressRange(const char* call, size_t most_bytes) : most_(RoundUp(most_bytes, Space::kStep)) {
    if (most_ == 0) return;
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    if (limit.rlim_cur >= kFirstSite) {
      base_ = Space::Reserve(0, most_);
      ends_.push_back(most_);
    } else {
      // A site's first step marks it as taken.
      const size_t spacing = RoundUp(limit.rlim_cur, 1 << 30);
      for (uintptr_t site = kFirstSite; base_ == 0 && site < 2 * kFirstSite; site += spacing)
        base_ = ReserveAt(site, Space::kStep) ? site : 0;
      ends_.push_back(Space::kStep);
    }
    Require(base_ != 0, call,
            "out of memory: the process has no addresses left for another table; raise its limit "
            "on them, or set TableOptions::max_size");
  }
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver was found when the range was reserved.
  ~AddressRange() {
    for (size_t i = 1; i < ends_.size(); ++i)
      Space::Free(base_ + ends_[i - 1], ends_[i] - ends_[i - 1]);
  }

  uintptr_t base() const { return base_; }
  size_t most() const { return most_; }
  size_t reserved() const { return ends_.back(); }

  /// Makes reserved() at least `bytes`, or returns false.
  bool Extend(size_t bytes) {
    if (bytes <= reserved()) return true;
    const size_t end = RoundUp(bytes, Space::kStep);
    ends_.reserve(ends_.size() + 1);
    if (end > most_ || !ReserveAt(base_ + reserved(), end - reserved())) return false;
    ends_.push_back(end);
    return true;
  }

 private:
  /// Linux maps programs, heaps and libraries below this address or above twice it.
  static constexpr uintptr_t kFirstSite = uintptr_t{1} << 45;

  static bool ReserveAt(uintptr_t address, size_t bytes) {
    const uintptr_t given = Space::Reserve(address, bytes);
    if (given != 0 && given != address) Space::Free(given, bytes);
    return given == address;
  }

  size_t most_;
  uintptr_t base_ = 0;
  std::vector<size_t> ends_{0};  ///< Of each reservation.
};

}  // namespace mshadow::detail
