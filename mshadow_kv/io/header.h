/// \file
/// A checkpoint's header. doc/checkpoints.md has the format.
#pragma once

#include "output_file.h"
#include "tensor_header.h"

namespace mshadow::detail::io {

class Header : public TensorHeader {
 public:
  /// The header of a file that is about to be written.
  Header(const OutputFile& file, kv::CheckpointInfo info)
      : TensorHeader(file, kFormat, info.notes), info_(std::move(info)) {
    Manifest::Visit(info_, writer());
    AddTensors();
    Place();
  }

  /// Reads and checks the header of `file`.
  explicit Header(const InputFile& file) : TensorHeader(file, kFormat) {
    const FieldReader fields = reader();
    Manifest::Visit(info_, fields);
    fields.Check(TypeBytes(info_.key_type) >= 4, "key_type");
    fields.Check(TypeBytes(info_.value_type) > 0, "value_type");
    fields.Check(info_.erased == 0 || info_.parent != 0, "erased");
    info_.notes = notes();
    AddTensors();
    Locate();
  }

  const kv::CheckpointInfo& info() const { return info_; }

  /// Names the file by its contents, and writes the header.
  void Write() {
    info_.id = Digest(Mix(info_.parent, info_.step)) | 1;
    Manifest::Visit(info_, writer());
    TensorHeader::Write();
  }

 private:
  static constexpr FileFormat kFormat{"mshadow_kv", "a checkpoint", 1};

  /// In the order of EntryField and WaitingField.
  void AddTensors() {
    Add(kEntries, info_.entries, "keys", info_.key_type);
    Add(kEntries, info_.entries, "values", info_.value_type, info_.options.dim);
    Add(kEntries, info_.entries, "state", "F32", info_.options.state_dim);
    Add(kEntries, info_.entries, "scores", "U64");
    Add(kEntries, info_.entries, "last_steps", "U64");
    Add(kErased, info_.erased, "erased_keys", info_.key_type);
    Add(kWaiting, info_.waiting, "waiting_keys", info_.key_type);
    Add(kWaiting, info_.waiting, "waiting_counts", "U32");
    Add(kWaiting, info_.waiting, "waiting_steps", "U32");
  }

  kv::CheckpointInfo info_;
};

}  // namespace mshadow::detail::io

namespace mshadow::kv {

/// Reads the header of a checkpoint, and none of its tensors.
/// \throws Error with the file and the cause, if the header is damaged, of a newer format, or
/// does not fit the file's size.
inline CheckpointInfo Inspect(const std::string& path) {
  const detail::io::InputFile file("kv::Inspect", path);
  return detail::io::Header(file).info();
}

}  // namespace mshadow::kv
