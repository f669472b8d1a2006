/// \file
/// The files of a folder of publications: an index, and the pieces that it names. doc/publishing.md
/// has the format.
#pragma once

#include "../embedding/row_type.h"
#include "../io/output_file.h"
#include "../io/tensor_header.h"

namespace mshadow {
namespace kv {

/// The rows of some tables, as of one call of Publisher::Publish().
struct Publication {
  int64_t number = 0;  ///< From 1, in the order of its folder; 0 for none.
  Notes notes;         ///< The publisher's own.
};

}  // namespace kv

namespace detail::io {

inline constexpr int kPublicationVersion = 1;

/// Whether a piece has all of a table's rows, or what is new since the publication before.
enum class PieceKind { kWhole, kChanges };

/// What a folder offers: the publication `whole`, and the changes of those from `first` to `last`.
/// A *chain* is a publisher's series of publications, each of which builds on the one before.
struct PublicationIndex {
  static constexpr FileFormat kFormat{"mshadow_kv.publications", "an index of publications",
                                      kPublicationVersion};

  uint64_t chain = 0;
  int64_t whole = 0, first = 1, last = 0;
  int64_t workers = 1;
  std::vector<std::string> tables;
  kv::Notes notes;

  static std::string PathIn(const std::string& folder) { return folder + "/index.safetensors"; }

  /// One of no publication, if the folder has none yet.
  static PublicationIndex Read(const char* call, const std::string& folder) {
    PublicationIndex index;
    std::error_code error;
    Require(std::filesystem::is_directory(folder, error), call, folder,
            ": there is no such folder");
    if (!std::filesystem::exists(PathIn(folder), error) && !error) return index;
    const InputFile file(call, PathIn(folder));
    TensorHeader header(file, kFormat);
    const FieldReader fields = header.reader();
    std::string names;
    index.Visit(fields, names);
    header.Locate();
    const auto list = nlohmann::json::parse(names, nullptr, false);
    const auto is_text = [](const nlohmann::json& name) { return name.is_string(); };
    fields.Check(list.is_array() && std::all_of(list.begin(), list.end(), is_text), "tables");
    fields.Check(index.chain != 0, "chain");
    index.tables = list.get<std::vector<std::string>>();
    index.notes = header.notes();
    return index;
  }

  void Write(const OutputFile& file) {
    TensorHeader header(file, kFormat, notes);
    std::string names = nlohmann::json(tables).dump();
    Visit(header.writer(), names);
    header.Place();
    header.Write();
  }

  /// A table's name may be any text, so it stands in the index and never in a file's name.
  std::string NameOf(PieceKind kind, int64_t number, size_t table, int64_t worker) const {
    char name[128];
    std::snprintf(name, sizeof(name), "%016lx-%ld-%s-%zu-%ld.safetensors", chain, number,
                  kind == PieceKind::kWhole ? "whole" : "changes", table, worker);
    return name;
  }

  /// Whether `name` is that of a piece, finished or not, which this index does not offer.
  bool IsLeftOver(const std::string& name) const {
    uint64_t own_chain = 0;
    int64_t number = 0;
    char kind[8] = {};
    int length = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths rule out overflow.
    std::sscanf(name.c_str(), "%16lx-%18ld-%7[a-z]-%*9d-%*9d.safetensors%n", &own_chain, &number,
                kind, &length);
    const bool is_whole = std::strcmp(kind, "whole") == 0;
    if (length == 0 || name[16] != '-' || (!is_whole && std::strcmp(kind, "changes") != 0))
      return false;
    return own_chain != chain || (is_whole ? number != whole : number < first || number > last);
  }

 private:
  template <typename Codec>
  void Visit(const Codec& fields, std::string& names) {
    constexpr int64_t kMostNumber = 999999999999999999, kMostWorkers = 1 << 20;
    fields.Hex("chain", chain);
    fields.Number("last", last, 1, kMostNumber);
    fields.Number("whole", whole, 1, last);
    fields.Number("first", first, 2, whole + 1);
    fields.Number("workers", workers, 1, kMostWorkers);
    fields.Text("tables", names);
  }
};

/// What a piece says about itself.
struct PieceInfo {
  static constexpr FileFormat kFormat{"mshadow_kv.rows", "a piece of a publication",
                                      kPublicationVersion};

  std::string name;  ///< That of its file, so that one in another's place is noticed.
  std::string key_type;
  kv::RowType row_type{};
  int64_t dim = 0, entries = 0, erased = 0;

  /// Moves its fields to or from `header`, and adds the tensors that they describe.
  template <typename Codec>
  void Describe(TensorHeader& header, const Codec& fields) {
    fields.Text("name", name);
    fields.Text("key_type", key_type);
    fields.Choice("row_type", row_type, kRowTypeNames);
    fields.Number("dim", dim, 1, kMaxWidth);
    fields.Number("entries", entries, 0, kMaxRows);
    fields.Number("erased", erased, 0, kMaxRows);
    const Names types = {"U8", "U8", "F16", "BF16", "F32"};
    header.Add(kEntries, entries, "keys", key_type);
    header.Add(kEntries, entries, "values", types.begin()[static_cast<int>(row_type)],
               HasCodes(row_type) ? kv::RowBytes(row_type, dim) : dim);
    header.Add(kErased, erased, "erased_keys", key_type);
  }
};

}  // namespace detail::io
}  // namespace mshadow
