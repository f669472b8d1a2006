/// \file
/// Files that are read and written at any offset.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "../core/error.h"

namespace mshadow::detail::io {

/// An open file, whose errors name the call and the file. Threads may share it.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() { Close(); }

  template <typename... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    Fail(call_, path_, ": ", parts...);
  }

  template <typename... Parts>
  void Require(bool holds, const Parts&... parts) const {
    if (!holds) Reject(parts...);
  }

  virtual void Read(void* data, int64_t bytes, int64_t offset) const {
    Move("read", pread, static_cast<char*>(data), bytes, offset);
  }

  virtual void Write(const void* data, int64_t bytes, int64_t offset) const {
    Move("write", pwrite, static_cast<const char*>(data), bytes, offset);
    // The disk starts now, and not at the flush, which reports any failure.
    sync_file_range(descriptor_, offset, bytes, SYNC_FILE_RANGE_WRITE);
  }

  virtual bool in_memory() const { return false; }

  const std::string& path() const { return path_; }

 protected:
  File(const char* call, std::string path) : call_(call), path_(std::move(path)) {}

  void Check(bool succeeded, const char* action) const {
    if (!succeeded) Reject("cannot ", action, ": ", std::strerror(errno));
  }

  /// Returns its status. It does not wait for the other end of a pipe.
  struct stat Open(const std::string& name, int flags, const char* action) {
    Close();
    descriptor_ = open(name.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
    struct stat status{};
    Check(descriptor_ >= 0 && fstat(descriptor_, &status) == 0, action);
    return status;
  }

  void Close() {
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
  }

  int descriptor_ = -1;

 private:
  template <typename Function, typename Byte>
  void Move(const char* action, Function function, Byte* data, int64_t bytes,
            int64_t offset) const {
    for (int64_t done = 0; done < bytes;) {
      const int64_t moved = function(descriptor_, data + done, bytes - done, offset + done);
      if (moved < 0 && errno == EINTR) continue;
      Check(moved >= 0, action);
      Require(moved > 0, "it is cut short");
      done += moved;
    }
  }

  const char* call_;
  std::string path_;
};

class InputFile : public File {
 public:
  InputFile(const char* call, const std::string& path) : File(call, path) {
    const struct stat status = Open(path, O_RDONLY, "open");
    Require(S_ISREG(status.st_mode), "it is not a regular file");
    size_ = status.st_size;
  }

  int64_t size() const { return size_; }

 private:
  int64_t size_;
};

}  // namespace mshadow::detail::io
