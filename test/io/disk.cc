#include "test/io/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace test {
namespace {

std::atomic<const std::function<int(DiskCall)>*> current = nullptr;

template <typename... Arguments>
long SystemCall(DiskCall call, long number, Arguments... arguments) {
  const auto* hook = current.load();
  const int error = hook != nullptr ? (*hook)(call) : 0;
  if (error == 0) return syscall(number, arguments...);
  errno = error;
  return -1;
}

}  // namespace

DiskHook::DiskHook(std::function<int(DiskCall)> hook) : hook_(std::move(hook)) { current = &hook_; }
DiskHook::~DiskHook() { current = nullptr; }

extern "C" {

ssize_t pread(int file, void* data, size_t bytes, off_t offset) {
  return SystemCall(DiskCall::kRead, SYS_pread64, file, data, bytes, offset);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what a fortified build calls in its place.
ssize_t __pread_chk(int file, void* data, size_t bytes, off_t offset, size_t /*room*/) {
  return SystemCall(DiskCall::kRead, SYS_pread64, file, data, bytes, offset);
}

ssize_t pwrite(int file, const void* data, size_t bytes, off_t offset) {
  const size_t part = current != nullptr && bytes > 1000 ? bytes / 2 : bytes;
  return SystemCall(DiskCall::kWrite, SYS_pwrite64, file, data, part, offset);
}

int fsync(int file) {
  struct stat status{};
  const bool folder = fstat(file, &status) == 0 && S_ISDIR(status.st_mode);
  return SystemCall(folder ? DiskCall::kFlushFolder : DiskCall::kFlush, SYS_fsync, file);
}

int rename(const char* from, const char* to) noexcept {
  return SystemCall(DiskCall::kRename, SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int flock(int file, int operation) noexcept {
  return SystemCall(DiskCall::kLock, SYS_flock, file, operation);
}
}

}  // namespace test
