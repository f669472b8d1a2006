/// \file
/// The safetensors header of any of the library's files: its metadata, where it puts each tensor,
/// and the checksums of both.
#pragma once

#include <nlohmann/json.hpp>

#include "chunks.h"
#include "manifest.h"

namespace mshadow::detail::io {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

struct FileFormat {
  const char* name;
  const char* noun;  ///< What messages call such a file.
  int version;       ///< The one that is written, and the newest that is read.
};

/// A file that is not damaged, and must be left alone.
struct NewerFormat : Error {
  using Error::Error;
};

/// A writer sets the fields, adds the tensors and calls Place(); once those are written, it calls
/// Record() and Write(). A reader adds the tensors that the fields describe, and calls Locate().
class TensorHeader {
 public:
  /// That of a file that is about to be written.
  TensorHeader(const File& file, const FileFormat& format, const kv::Notes& notes)
      : file_(file), format_(format), metadata_{{"format", format.name}} {
    file.Require(notes.size() <= kMostNotes, "there are more than ", kMostNotes, " notes");
    writer().Number("version", format.version);
    for (const auto& [name, text] : notes) writer().Text(kNote + name, text);
  }

  /// Reads that of `file`, and checks its format, version and checksum.
  TensorHeader(const InputFile& file, const FileFormat& format)
      : file_(file), format_(format), size_(file.size()) {
    ReadJson();
    CheckMetadata();
  }

  const File& file() const { return file_; }
  FieldWriter writer() { return {metadata_}; }
  FieldReader reader() const { return {metadata_, file_}; }

  kv::Notes notes() const {
    kv::Notes notes;
    for (const auto& [name, text] : metadata_) {
      if (name.rfind(kNote, 0) == 0) notes[name.substr(std::strlen(kNote))] = text;
    }
    return notes;
  }

  /// Adds the tensor that is the next field of a section's `count` records.
  void Add(Section section, int64_t count, const char* name, const std::string& type,
           std::optional<int64_t> width = {}) {
    while (segments_.size() <= static_cast<size_t>(section))
      segments_.push_back({static_cast<Section>(segments_.size()), 0, {}});
    Segment& segment = segments_[section];
    std::vector<int64_t> shape = {segment.count = count};
    if (width) shape.push_back(*width);
    const int64_t item_bytes = width.value_or(1) * TypeBytes(type);
    tensors_.push_back({name, type, section, segment.fields.size(), shape, count * item_bytes});
    segment.fields.push_back({&file_, 0, item_bytes, name});
  }

  /// Decides where the tensors go. No field may change its length afterwards.
  void Place() {
    // The widest elements come first, so that every tensor is aligned.
    std::stable_sort(tensors_.begin(), tensors_.end(), [](const Stored& a, const Stored& b) {
      return TypeBytes(a.type) > TypeBytes(b.type);
    });
    int64_t offset = 0;
    for (Stored& tensor : tensors_) tensor.begin = std::exchange(offset, offset + tensor.bytes);
    data_start_ = RoundUp(kLengthBytes + static_cast<int64_t>(Json().size()), kAlignment);
    RequireLength(data_start_ - kLengthBytes);
  }

  /// Finds the tensors, and checks that they make up the file.
  void Locate() {
    const int64_t needed = FileBytes();
    file_.Require(needed == size_, needed > size_ ? "it is cut short" : "it has bytes past its end",
                  ": it should have ", needed, " bytes, and has ", size_);
    const nlohmann::json& header = parsed_;
    const FieldReader fields = reader();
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

  int64_t FileBytes() const {
    int64_t bytes = data_start_;
    for (const Stored& tensor : tensors_) bytes += tensor.bytes;
    return bytes;
  }

  /// Where each section's records are. The checksums are those that a file that is read must have.
  std::vector<Segment> Segments() const {
    std::vector<Segment> segments = segments_;
    for (const Stored& tensor : tensors_) {
      Field& field = segments[tensor.section].fields[tensor.field];
      field.offset = data_start_ + tensor.begin;
      field.crc = tensor.crc;
    }
    return segments;
  }

  /// Takes the checksums of Segments() that have been written.
  void Record(const std::vector<Segment>& written) {
    for (Stored& tensor : tensors_) tensor.crc = written[tensor.section].fields[tensor.field].crc;
  }

  /// A hash of the tensors' sizes and checksums.
  uint64_t Digest(uint64_t seed) const {
    for (const Stored& tensor : tensors_) seed = Mix(Mix(seed, tensor.bytes), tensor.crc);
    return seed;
  }

  void Write() {
    const uint64_t length = data_start_ - kLengthBytes;
    std::string bytes = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + Json();
    bytes.resize(data_start_, ' ');
    file_.Write(bytes.data(), data_start_, 0);
  }

 private:
  static constexpr int64_t kLengthBytes = 8, kLongest = 16 << 20;
  static constexpr size_t kMostNotes = 1000;
  static constexpr const char *kNote = "note.", *kCrc = "crc32.", *kMetadata = "__metadata__";

  struct Stored {
    std::string name, type;
    Section section;
    size_t field;
    std::vector<int64_t> shape;
    int64_t bytes, begin = 0;
    uint32_t crc = 0;
  };

  static nlohmann::json Entry(const Stored& tensor) {
    return {{"dtype", tensor.type},
            {"shape", tensor.shape},
            {"data_offsets", {tensor.begin, tensor.begin + tensor.bytes}}};
  }

  /// Of each name and text but its own, in order and each with a zero after it.
  uint32_t Checksum() const {
    uLong crc = 0;
    for (const auto& [name, text] : metadata_) {
      if (name == "checksum") continue;
      for (const std::string* part : {&name, &text})
        crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part->c_str()), part->size() + 1);
    }
    return static_cast<uint32_t>(crc);
  }

  std::string Json() {
    nlohmann::json header;
    for (const Stored& tensor : tensors_) {
      writer().Hex(kCrc + tensor.name, tensor.crc);
      header[tensor.name] = Entry(tensor);
    }
    writer().Hex("checksum", Checksum());
    header[kMetadata] = metadata_;
    try {
      return header.dump();
    } catch (const nlohmann::json::type_error&) {
      file_.Reject("a note is not UTF-8");
    }
  }

  void RequireLength(uint64_t length) const {
    file_.Require(length <= kLongest, "a header of ", length, " bytes is over the limit of 16 MiB");
  }

  void ReadJson() {
    uint64_t length = 0;
    file_.Read(&length, kLengthBytes, 0);
    RequireLength(length);
    data_start_ = kLengthBytes + static_cast<int64_t>(length);
    file_.Require(data_start_ <= size_, "it is cut short within its header");
    std::string text(length, ' ');
    file_.Read(text.data(), static_cast<int64_t>(length), kLengthBytes);
    // A header of tiny values would take a hundred times its size in memory.
    size_t events = 0;
    const auto bounded = [&](int /*depth*/, nlohmann::json::parse_event_t /*event*/,
                             nlohmann::json& /*value*/) {
      file_.Require(++events < 4 * kMostNotes, "it is not ", format_.noun,
                    " of mshadow_kv: its header has too many items");
      return true;
    };
    parsed_ = nlohmann::json::parse(text, bounded, false);
    file_.Require(parsed_.is_object(),
                  "it is damaged, or not a safetensors file: its header is not a JSON object");
  }

  void CheckMetadata() {
    if (parsed_.contains(kMetadata)) {
      for (const auto& item : parsed_[kMetadata].items()) {
        if (item.value().is_string()) metadata_[item.key()] = item.value().get<std::string>();
      }
    }
    file_.Require(metadata_["format"] == format_.name, "it is not ", format_.noun,
                  " of mshadow_kv");
    int64_t version = 0;
    reader().Number("version", version, 1, kHighest<int64_t>);
    try {
      file_.Require(version <= format_.version, "its format version ", version,
                    " is newer than this library's ", format_.version);
    } catch (const Error& error) {
      throw NewerFormat(error.what());
    }
    uint32_t checksum = 0;
    reader().Hex("checksum", checksum);
    file_.Require(checksum == Checksum(), "it is damaged: the checksum of its header is wrong");
  }

  const File& file_;
  FileFormat format_;
  int64_t size_ = 0, data_start_ = 0;
  nlohmann::json parsed_;
  Metadata metadata_;
  std::vector<Stored> tensors_;
  std::vector<Segment> segments_;
};

}  // namespace mshadow::detail::io
