/// \file
/// The abstract file that SaveBinary() and LoadBinary() accept.
#pragma once

#include "tensor.h"

namespace mshadow::utils {

/// A sequence of bytes.
class IStream {
 public:
  virtual ~IStream() = default;
  /// Reads up to `bytes` bytes, and returns 0 at the end.
  virtual size_t Read(void* data, size_t bytes) = 0;
  /// Writes `bytes` bytes.
  virtual void Write(const void* data, size_t bytes) = 0;
};

}  // namespace mshadow::utils
