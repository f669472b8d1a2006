/// \file
/// A checkpoint's safetensors header, and where it puts each tensor. doc/checkpoints.md has the
/// format.
#pragma once

#include <nlohmann/json.hpp>

#include "chunks.h"
#include "manifest.h"
#include "output_file.h"

namespace mshadow::detail::io {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

class Header {
 public:
  /// The header of a file that is about to be written.
  Header(const OutputFile& file, kv::CheckpointInfo info) : file_(file), info_(std::move(info)) {
    file.Require(info_.notes.size() <= kMostNotes, "there are more than ", kMostNotes, " notes");
    Describe();
    // The widest elements come first, so that every tensor is aligned.
    std::stable_sort(tensors_.begin(), tensors_.end(), [](const Stored& a, const Stored& b) {
      return TypeBytes(a.type) > TypeBytes(b.type);
    });
    int64_t offset = 0;
    for (Stored& tensor : tensors_) tensor.begin = std::exchange(offset, offset + tensor.bytes);
    data_start_ = RoundUp(kLengthBytes + static_cast<int64_t>(Json().size()), kAlignment);
    RequireLength(data_start_ - kLengthBytes);
  }

  /// Reads and checks the header of `file`.
  explicit Header(const InputFile& file) : file_(file) {
    const nlohmann::json header = ReadJson(file);
    const Metadata metadata = CheckedMetadata(header);
    const FieldReader fields{metadata, file};
    Manifest::Visit(info_, fields);
    fields.Check(TypeBytes(info_.key_type) >= 4, "key_type");
    fields.Check(TypeBytes(info_.value_type) > 0, "value_type");
    fields.Check(info_.erased == 0 || info_.parent != 0, "erased");
    for (const auto& [name, text] : metadata) {
      if (name.rfind(kNote, 0) == 0) info_.notes[name.substr(std::strlen(kNote))] = text;
    }
    Describe();
    int64_t needed = data_start_;
    for (const Stored& tensor : tensors_) needed += tensor.bytes;
    file.Require(needed == file.size(),
                 needed > file.size() ? "it is cut short" : "it has bytes past its end",
                 ": it should have ", needed, " bytes, and has ", file.size());
    for (Stored& tensor : tensors_) {
      fields.Hex(kCrc + tensor.name, tensor.crc);
      const auto begin = nlohmann::json::json_pointer("/" + tensor.name + "/data_offsets/0");
      fields.Check(header.contains(begin) && header[begin].is_number_unsigned(), tensor.name);
      tensor.begin = static_cast<int64_t>(Min<uint64_t>(header[begin], needed));
      fields.Check(header[tensor.name] == Entry(tensor) &&
                       data_start_ + tensor.begin + tensor.bytes <= needed,
                   tensor.name);
    }
  }

  const File& file() const { return file_; }
  const kv::CheckpointInfo& info() const { return info_; }

  /// Where each section's records are. The checksums are those that a file that is read must have.
  std::vector<Segment> Segments() const {
    std::vector<Segment> segments;
    for (const Section section : {kEntries, kErased, kWaiting})
      segments.push_back({section, count(section), {}});
    for (const Stored& tensor : tensors_) {
      std::vector<Field>& fields = segments[tensor.section].fields;
      fields.resize(Max(fields.size(), tensor.field + 1));
      fields[tensor.field] = {&file_, data_start_ + tensor.begin, tensor.item_bytes, tensor.name,
                              tensor.crc};
    }
    return segments;
  }

  /// Takes the checksums of Segments() that have been written.
  void Record(const std::vector<Segment>& written) {
    for (Stored& tensor : tensors_) tensor.crc = written[tensor.section].fields[tensor.field].crc;
  }

  /// Names the file by its contents, and writes the header.
  void Write() {
    info_.id = Mix(info_.parent, info_.step);
    for (const Stored& tensor : tensors_) info_.id = Mix(Mix(info_.id, tensor.bytes), tensor.crc);
    info_.id |= 1;
    const uint64_t length = data_start_ - kLengthBytes;
    std::string bytes = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + Json();
    bytes.resize(data_start_, ' ');
    file_.Write(bytes.data(), data_start_, 0);
  }

 private:
  static constexpr int kVersion = 1;
  static constexpr int64_t kLengthBytes = 8, kLongest = 16 << 20;
  static constexpr size_t kMostNotes = 1000;
  static constexpr const char *kFormat = "mshadow_kv", *kNote = "note.", *kCrc = "crc32.",
                              *kMetadata = "__metadata__";

  struct Stored {
    std::string name, type;
    Section section;
    size_t field;
    std::vector<int64_t> shape;
    int64_t item_bytes, bytes, begin;
    uint32_t crc;
  };

  int64_t count(Section section) const {
    return section == kEntries ? info_.entries : section == kErased ? info_.erased : info_.waiting;
  }

  void Describe() {
    const auto add = [&](Section section, int field, const char* name, const std::string& type,
                         std::optional<int64_t> width = {}) {
      std::vector<int64_t> shape = {count(section)};
      if (width) shape.push_back(*width);
      const int64_t item_bytes = width.value_or(1) * TypeBytes(type);
      tensors_.push_back({name, type, section, static_cast<size_t>(field), shape, item_bytes,
                          shape[0] * item_bytes, 0, 0});
    };
    add(kEntries, kKeys, "keys", info_.key_type);
    add(kEntries, kValues, "values", info_.value_type, info_.options.dim);
    add(kEntries, kState, "state", "F32", info_.options.state_dim);
    add(kEntries, kScores, "scores", "U64");
    add(kEntries, kLastSteps, "last_steps", "U64");
    add(kErased, kKeys, "erased_keys", info_.key_type);
    add(kWaiting, kKeys, "waiting_keys", info_.key_type);
    add(kWaiting, kWaitingCounts, "waiting_counts", "U32");
    add(kWaiting, kWaitingSteps, "waiting_steps", "U32");
  }

  static nlohmann::json Entry(const Stored& tensor) {
    return {{"dtype", tensor.type},
            {"shape", tensor.shape},
            {"data_offsets", {tensor.begin, tensor.begin + tensor.bytes}}};
  }

  /// Of each name and text but its own, in order and each with a zero after it.
  static uint32_t ChecksumOf(const Metadata& metadata) {
    uLong crc = 0;
    for (const auto& [name, text] : metadata) {
      if (name == "checksum") continue;
      for (const std::string* part : {&name, &text})
        crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part->c_str()), part->size() + 1);
    }
    return static_cast<uint32_t>(crc);
  }

  std::string Json() {
    Metadata metadata = {{"format", kFormat}};
    const FieldWriter fields{metadata};
    fields.Number("version", kVersion);
    Manifest::Visit(info_, fields);
    for (const auto& [name, text] : info_.notes) fields.Text(kNote + name, text);
    nlohmann::json header;
    for (const Stored& tensor : tensors_) {
      fields.Hex(kCrc + tensor.name, tensor.crc);
      header[tensor.name] = Entry(tensor);
    }
    fields.Hex("checksum", ChecksumOf(metadata));
    header[kMetadata] = metadata;
    try {
      return header.dump();
    } catch (const nlohmann::json::type_error&) {
      file_.Reject("a note is not UTF-8");
    }
  }

  void RequireLength(uint64_t length) const {
    file_.Require(length <= kLongest, "a header of ", length, " bytes is over the limit of 16 MiB");
  }

  nlohmann::json ReadJson(const InputFile& file) {
    uint64_t length = 0;
    file.Read(&length, kLengthBytes, 0);
    RequireLength(length);
    data_start_ = kLengthBytes + static_cast<int64_t>(length);
    file.Require(data_start_ <= file.size(), "it is cut short within its header");
    std::string text(length, ' ');
    file.Read(text.data(), static_cast<int64_t>(length), kLengthBytes);
    // A header of tiny values would take a hundred times its size in memory.
    size_t events = 0;
    const auto bounded = [&](int /*depth*/, nlohmann::json::parse_event_t /*event*/,
                             nlohmann::json& /*value*/) {
      file.Require(++events < 4 * kMostNotes,
                   "it is not a checkpoint of mshadow_kv: its header has too many items");
      return true;
    };
    nlohmann::json header = nlohmann::json::parse(text, bounded, false);
    file.Require(header.is_object(),
                 "it is damaged, or not a safetensors file: its header is not a JSON object");
    return header;
  }

  Metadata CheckedMetadata(const nlohmann::json& header) const {
    Metadata metadata;
    if (header.contains(kMetadata)) {
      for (const auto& item : header[kMetadata].items()) {
        if (item.value().is_string()) metadata[item.key()] = item.value().get<std::string>();
      }
    }
    file_.Require(metadata["format"] == kFormat, "it is not a checkpoint of mshadow_kv");
    const FieldReader fields{metadata, file_};
    int64_t version = 0;
    fields.Number("version", version, 1, kHighest<int64_t>);
    file_.Require(version <= kVersion, "its format version ", version,
                  " is newer than this library's ", kVersion);
    uint32_t checksum = 0;
    fields.Hex("checksum", checksum);
    file_.Require(checksum == ChecksumOf(metadata),
                  "it is damaged: the checksum of its header is wrong");
    return metadata;
  }

  const File& file_;
  kv::CheckpointInfo info_;
  std::vector<Stored> tensors_;
  int64_t data_start_ = 0;
};

}  // namespace mshadow::detail::io

namespace mshadow::kv {

/// Reads the header of a checkpoint, and none of its tensors.
/// \throws Error, naming the file and the cause, if the header is damaged, of a newer format, or
/// does not fit the file's size.
inline CheckpointInfo Inspect(const std::string& path) {
  const detail::io::InputFile file("kv::Inspect", path);
  return detail::io::Header(file).info();
}

}  // namespace mshadow::kv
