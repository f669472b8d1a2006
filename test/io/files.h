// Files for the tests and the fuzzer, and checkpoints taken apart by the manual's description
// alone.
#pragma once

#include <unistd.h>
#include <zlib.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

namespace test {

class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "mshadow_kv.XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  int64_t files() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::string path_;
};

inline std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void WriteFile(const std::string& path, const std::string& bytes) {
  // Some file systems flush a file that is overwritten, which is slow.
  unlink(path.c_str());
  std::ofstream(path, std::ios::binary) << bytes;
}

template <typename T>
std::string BytesOf(const std::vector<T>& items) {
  return items.empty()
             ? ""
             : std::string(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

struct Parts {
  nlohmann::json header;
  std::string data;

  explicit Parts(const std::string& file) {
    uint64_t length = 0;
    file.copy(reinterpret_cast<char*>(&length), sizeof(length));
    header = nlohmann::json::parse(file.substr(sizeof(length), length));
    data = file.substr(sizeof(length) + length);
  }

  nlohmann::json& metadata() { return header["__metadata__"]; }

  // The file, with checksums that fit whatever it now holds.
  std::string Sealed() {
    const auto crc = [](const std::string& bytes) {
      char text[16];
      std::snprintf(text, sizeof(text), "%08lx",
                    crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
      return std::string(text);
    };
    nlohmann::json& fields = metadata();
    for (const auto& tensor : header.items()) {
      if (tensor.key() == "__metadata__") continue;
      const size_t begin = tensor.value().at("data_offsets").at(0),
                   end = tensor.value().at("data_offsets").at(1);
      fields["crc32." + tensor.key()] = crc(data.substr(begin, end - begin));
    }
    fields.erase("checksum");
    std::string texts;
    for (const auto& field : fields.items())
      texts += field.key() + '\0' + field.value().get<std::string>() + '\0';
    fields["checksum"] = crc(texts);
    const std::string text = header.dump();
    return BytesOf<uint64_t>({text.size()}) + text + data;
  }
};

}  // namespace test
