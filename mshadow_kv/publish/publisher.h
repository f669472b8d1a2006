/// \file
/// What writes the rows of tables that are being trained to a folder, for servers to read.
#pragma once

#include <functional>

#include "piece_writer.h"

namespace mshadow::kv {

/// The settings of a Publisher.
struct PublishOptions {
  /// How the rows are stored.
  RowType rows = RowType::kInt8;
  /// Which of the workers this is. Each has its own keys of the same tables, and the same folder.
  Shard worker{};
  /// With several workers: given each one's text, it returns them all, in order, on every worker.
  std::function<std::vector<std::string>(const std::string&)> all_gather = nullptr;
};

/// It publishes rows only: all of them at first, and then those that have changed and the keys that
/// have gone. It keeps its own record of those, 16 bytes for each key of a table's capacity, so it
/// and the table's checkpoints do not disturb each other. To find them it reads 4 bytes for each
/// key of a table that is `incremental`, and all the rows of any other, or of one that has handed
/// out its values(). A write through values() must have ended.
///
/// Once the changes in the folder outweigh its whole rows, or are 1,000 publications, it writes all
/// rows again and removes what is older. The tables must outlive it. Its calls must not overlap.
class Publisher {
  using Index = detail::io::PublicationIndex;
  using Bytes = detail::io::PieceBytes;

 public:
  /// It creates `folder`, and changes nothing that is there yet.
  /// \throws Error if that fails, or an option is out of range.
  explicit Publisher(std::string folder, PublishOptions options = {})
      : folder_(std::move(folder)), options_(std::move(options)) {
    const detail::Call<cpu> call(kName, nullptr);
    const auto [index, count] = options_.worker;
    detail::RequireRowType(call, options_.rows);
    call.Require(0 <= index && index < count, "there is no worker ", index, " of ", count);
    call.Require(count == 1 || options_.all_gather, "several workers need all_gather");
    CreateFolder();
  }

  /// Adds a table of any real type under `name`. Only its keys of `shard` are published, so that
  /// copies of other workers' keys are not. The next publication is whole.
  /// \throws Error if the name is taken, or is not UTF-8.
  template <typename Device, typename Key, typename DType>
  void Add(const std::string& name, const HashTable<Device, Key, DType>& table,
           const Shard& shard = {}) {
    detail::Require(0 <= shard.index && shard.index < shard.count, kName, "there is no shard ",
                    shard.index, " of ", shard.count);
    try {
      static_cast<void>(nlohmann::json(name).dump());
    } catch (const nlohmann::json::type_error&) {
      detail::Fail(kName, "a table's name is not UTF-8");
    }
    detail::Require(tables_.count(name) == 0, kName, "it has a table \"", name, "\" already");
    tables_[name] = std::make_unique<detail::io::PieceWriter<Device, Key, DType>>(table, shard);
    chain_ = 0;
  }

  /// Writes a publication, and returns its number once it is on the disk. Every worker calls it.
  /// Whatever happens, the folder offers this one or the one before, whole. Each table's rows are
  /// of one instant; its other calls wait until they are in host memory, if there is memory to
  /// spare.
  /// \param notes up to 1,000 texts for Refresh() to return; those of the first worker count
  /// \throws Error on every worker, naming the file or the key of a row that cannot be quantized.
  /// The next publication is then whole.
  int64_t Publish(const Notes& notes = {}) {
    const uint64_t chain = std::exchange(chain_, 0);
    std::optional<detail::io::OutputFile> file;
    Index index = Next(Together([&] {
      const Index old = options_.worker.index == 0 ? Begin(&file, chain) : Index();
      return nlohmann::json{{"tables", Names()},  {"own chain", chain}, {"new chain", Draw()},
                            {"chain", old.chain}, {"whole", old.whole}, {"first", old.first},
                            {"last", old.last}};
    }));
    index.notes = notes;

    Bytes written;
    for (const auto& own : Together([&] { return WritePieces(index); }))
      written += {own[0], own[1]};
    Together([&] {
      if (file) Commit(*file, index);
      return nullptr;
    });
    held_ += written;
    if (index.whole == index.last) held_ = {written.whole, 0};
    chain_ = index.chain;
    return last_ = index.last;
  }

 private:
  static constexpr const char* kName = "kv::Publisher";
  /// Bounds the files that a new server opens, however small the changes are.
  static constexpr int64_t kMostChanges = 1000;

  static uint64_t Draw() {
    std::random_device device;
    return uint64_t{device()} << 32 | device() | 1;
  }

  void CreateFolder() const {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    detail::Require(!error, kName, folder_, ": cannot create it: ", error.message());
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(tables_.size());
    for (const auto& entry : tables_) names.push_back(entry.first);
    return names;
  }

  /// Each worker's result of `action()`. If one fails all do, so that none is left waiting.
  nlohmann::json Together(const std::function<nlohmann::json()>& action) const {
    if (options_.worker.count == 1) return nlohmann::json::array({action()});
    std::string own;
    try {
      own = action().dump();
    } catch (const std::exception& error) {
      options_.all_gather("!" + std::string(error.what()));
      throw;
    }
    auto results = nlohmann::json::array();
    for (const std::string& text : options_.all_gather(own)) {
      if (text.rfind('!', 0) == 0)
        throw Error("worker " + std::to_string(results.size()) + ": " + text.substr(1));
      results.push_back(nlohmann::json::parse(text));
    }
    detail::Require(results.size() == static_cast<size_t>(options_.worker.count), kName,
                    "all_gather gave ", results.size(), " texts for ", options_.worker.count,
                    " workers");
    return results;
  }

  /// Opens the file of the next index, whose lock makes other publishers wait, and returns the
  /// present one. One that is damaged counts as none.
  Index Begin(std::optional<detail::io::OutputFile>* file, uint64_t own_chain) const {
    CreateFolder();
    file->emplace(kName, Index::PathIn(folder_));
    Index index;
    try {
      index = Index::Read(kName, folder_);
    } catch (const detail::io::NewerFormat&) {
      throw;
    } catch (const Error&) {
      return index;
    }
    // Publishers that fail again and again must not fill the disk.
    if (own_chain == 0) RemoveLeftOvers(index);
    return index;
  }

  /// The index that is to come. Every worker works out the same one.
  Index Next(const nlohmann::json& workers) const {
    const nlohmann::json& leader = workers[0];
    Index index{leader["chain"],
                leader["whole"],
                leader["first"],
                leader["last"],
                options_.worker.count,
                Names(),
                {}};
    bool follows = index.chain != 0 && index.last == last_;
    for (const nlohmann::json& worker : workers) {
      detail::Require(worker["tables"] == leader["tables"], kName,
                      "the workers have different tables");
      follows = follows && worker["own chain"] == index.chain;
    }
    ++index.last;
    if (!follows) {
      index.chain = leader["new chain"], index.whole = index.last, index.first = index.last + 1;
    } else if (held_.changes >= held_.whole || index.last - index.whole > kMostChanges) {
      // The changes since the last whole rows stay, for servers that are a little behind.
      index.first = std::exchange(index.whole, index.last) + 1;
    }
    return index;
  }

  std::pair<int64_t, int64_t> WritePieces(const Index& index) const {
    using detail::io::PieceKind;
    Bytes bytes;
    size_t number = 0;
    for (const auto& [name, table] : tables_) {
      const auto piece = [&](bool wanted, PieceKind kind) {
        return wanted ? index.NameOf(kind, index.last, number, options_.worker.index) : "";
      };
      try {
        bytes +=
            table->Write({kName, folder_, piece(index.whole == index.last, PieceKind::kWhole),
                          piece(index.first <= index.last, PieceKind::kChanges), options_.rows});
      } catch (const Error& error) {
        throw Error(error.what() + ("; that is in the table \"" + name + "\""));
      }
      ++number;
    }
    return {bytes.whole, bytes.changes};
  }

  void Commit(detail::io::OutputFile& file, Index& index) const {
    index.Write(file);
    file.Commit();
    if (index.whole != index.last) return;
    // Under the lock again, as another publisher may have begun.
    std::optional<detail::io::OutputFile> lock;
    Begin(&lock, 0);
  }

  void RemoveLeftOvers(const Index& index) const {
    std::error_code ignored;  // What stays is tried again next time.
    for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
      if (index.IsLeftOver(entry.path().filename())) std::filesystem::remove(entry, ignored);
    }
  }

  std::string folder_;
  PublishOptions options_;
  std::map<std::string, std::unique_ptr<detail::io::PieceSource>> tables_;
  uint64_t chain_ = 0;  ///< 0 unless the tables' records are those of publication `last_`.
  int64_t last_ = 0;
  Bytes held_;  ///< The newest whole rows, and the changes since.
};

}  // namespace mshadow::kv
