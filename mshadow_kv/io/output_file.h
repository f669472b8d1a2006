/// \file
/// Files that replace others whole or not at all.
#pragma once

#include <sys/file.h>

#include <filesystem>
#include <random>
#include <vector>

#include "file.h"

namespace mshadow::detail::io {

/// It is written as `<path>.partial`, which Commit() renames. That name is fixed, so that the next
/// save reuses whatever a killed one left, and locked, so that saves to one path take turns. Where
/// files cannot be locked, each save has a name of its own instead.
class OutputFile : public File {
 public:
  OutputFile(const char* call, const std::string& path)
      : File(call, path), target_(Resolve(path)), partial_(target_.string() + ".partial") {
    Require(!target_.empty(), "it is not a usable path");
    struct stat old{};
    const bool replaces = stat(target_.c_str(), &old) == 0;
    Require(!replaces || S_ISREG(old.st_mode), "it is not a regular file");
    while (!Claim()) continue;
    Check(ftruncate(descriptor_, 0) == 0, "write");
    if (replaces) fchmod(descriptor_, old.st_mode & 0777);
  }
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() override {
    if (!renamed_) unlink(partial_.c_str());
    flock(descriptor_, LOCK_UN);  // Closing would leave it locked by any child forked meanwhile.
  }

  /// With links followed, also to a file that is not there yet. Empty if that fails.
  static std::filesystem::path Resolve(const std::string& path) {
    namespace fs = std::filesystem;
    constexpr int kMostLinks = 40;  // As in Linux.
    std::error_code error;
    fs::path target = fs::absolute(path, error);
    for (int links = 0; links < kMostLinks && fs::is_symlink(target, error); ++links)
      target = target.parent_path() / fs::read_symlink(target, error);
    return fs::weakly_canonical(target, error);
  }

  /// Puts the files in their places, once all are on the disk. Should a folder's flush fail, they
  /// are in place, but might not outlast a loss of power.
  static void Commit(const std::vector<OutputFile*>& files) {
    for (const OutputFile* file : files) file->Check(fsync(file->descriptor_) == 0, "flush");
    files.size() == 1 ? files[0]->Rename() : RenameTogether(files);
    for (const OutputFile* file : files) file->FlushFolder();
  }
  void Commit() { Commit({this}); }

 private:
  /// False if the file that it waited for has been renamed or removed meanwhile.
  bool Claim() {
    const struct stat opened = Open(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW, "create");
    if (flock(descriptor_, LOCK_EX) == 0) {
      struct stat named{};
      return stat(partial_.c_str(), &named) == 0 && named.st_ino == opened.st_ino;
    }
    if (errno == EINTR) return false;
    if (opened.st_size == 0) unlink(partial_.c_str());
    partial_ = UniqueName("partial");
    Open(partial_, O_WRONLY | O_CREAT | O_EXCL, "create");
    return true;
  }

  std::string UniqueName(const char* ending) const {
    return target_.string() + "." + std::to_string(std::random_device()()) + "." + ending;
  }

  void Rename() {
    Check(rename(partial_.c_str(), target_.c_str()) == 0, "rename");
    renamed_ = true;
  }

  /// The old files step aside, and come back if anything fails. The first is the first to go and
  /// the last to be replaced, so even a kill leaves no full set that is partly old and partly new.
  static void RenameTogether(const std::vector<OutputFile*>& files) {
    std::vector<std::string> aside(files.size());
    try {
      for (size_t i = 0; i < files.size(); ++i) {
        const std::string name = files[i]->UniqueName("old");
        const bool moved = rename(files[i]->target_.c_str(), name.c_str()) == 0;
        files[i]->Check(moved || errno == ENOENT, "rename");
        if (moved) aside[i] = name;
      }
      for (size_t i = files.size(); i-- > 0;) files[i]->Rename();
    } catch (const Error&) {
      for (size_t i = files.size(); i-- > 0;) {
        if (files[i]->renamed_) unlink(files[i]->target_.c_str());
        if (!aside[i].empty() && rename(aside[i].c_str(), files[i]->target_.c_str()) != 0) break;
      }
      throw;
    }
    for (const std::string& name : aside) unlink(name.c_str());
  }

  /// Some file systems cannot do this, and some folders may be written but not opened.
  void FlushFolder() const {
    const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int error = folder >= 0 && fsync(folder) == 0 ? 0 : errno;
    if (folder >= 0) close(folder);
    errno = error;
    Check(error == 0 || error == EINVAL || error == ENOTSUP || error == ENOSYS || error == EACCES,
          "flush its folder");
  }

  std::filesystem::path target_;
  std::string partial_;
  bool renamed_ = false;
};

}  // namespace mshadow::detail::io
