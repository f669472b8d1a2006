/// \file
/// Numbers and choices as the texts of safetensors metadata, and back.
#pragma once

#include <algorithm>
#include <charconv>
#include <map>
#include <string>

#include "../core/number.h"
#include "file.h"

namespace mshadow::detail::io {

using Metadata = std::map<std::string, std::string>;
using Names = std::initializer_list<const char*>;

struct FieldWriter {
  Metadata& metadata;

  void Text(const std::string& name, const std::string& value) const { metadata[name] = value; }

  template <typename T>
  void Number(const std::string& name, T value, int64_t /*low*/ = 0, int64_t /*high*/ = 0) const {
    char text[32];
    Text(name, std::string(text, std::to_chars(text, text + sizeof(text), value).ptr));
  }

  /// With every digit, so that a header's length is known before its checksums are.
  template <typename T>
  void Hex(const std::string& name, T value) const {
    char text[32];
    std::snprintf(text, sizeof(text), "%0*llx", static_cast<int>(2 * sizeof(T)),
                  static_cast<unsigned long long>(value));
    Text(name, text);
  }

  template <typename T>
  void Choice(const std::string& name, T value, Names names) const {
    Text(name, names.begin()[static_cast<int>(value)]);
  }
};

struct FieldReader {
  const Metadata& metadata;
  const File& file;

  void Text(const std::string& name, std::string& value) const { value = Find(name); }

  template <typename T>
  void Number(const std::string& name, T& value) const {
    Parse(name, value);
  }
  template <typename T>
  void Number(const std::string& name, T& value, Given<T> low, Given<T> high) const {
    Parse(name, value);
    Check(low <= value && value <= high, name);
  }

  template <typename T>
  void Hex(const std::string& name, T& value) const {
    Parse(name, value, 16);
  }

  template <typename T>
  void Choice(const std::string& name, T& value, Names names) const {
    const auto* found = std::find(names.begin(), names.end(), Find(name));
    Check(found != names.end(), name);
    value = static_cast<T>(found - names.begin());
  }

  void Check(bool holds, const std::string& name) const {
    file.Require(holds, "its header is damaged: \"", name, "\" is missing or not valid");
  }

 private:
  const std::string& Find(const std::string& name) const {
    Check(metadata.count(name) != 0, name);
    return metadata.at(name);
  }

  template <typename T, typename... Base>
  void Parse(const std::string& name, T& value, Base... base) const {
    const std::string& text = Find(name);
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), value, base...);
    Check(error == std::errc() && end == text.data() + text.size(), name);
  }
};

}  // namespace mshadow::detail::io
