// The file system as the test programs see it: disk.cc takes the place of the C library's calls.
#pragma once

#include <functional>

namespace test {

enum class DiskCall { kRead, kWrite, kFlush, kFlushFolder, kRename, kLock };

// While one lives, `hook(call)` precedes each of those calls, on whichever thread makes it. It
// returns the call's error, or 0 to let it go ahead. Writes are then short, as they may always be.
class DiskHook {
 public:
  explicit DiskHook(std::function<int(DiskCall)> hook);
  DiskHook(const DiskHook&) = delete;
  DiskHook& operator=(const DiskHook&) = delete;
  ~DiskHook();

 private:
  std::function<int(DiskCall)> hook_;
};

}  // namespace test
