// A folder that holds a model as users-<n>.safetensors and items-<n>.safetensors. A pair goes only
// when the next is whole, so a kill never leaves the two tables out of step.
#pragma once

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include "guide/recommender/model.h"
#include "guide/recommender/ratings.h"

namespace recommender {

inline std::string FileOf(const std::string& folder, const std::string& side, int pair) {
  return folder + "/" + side + "-" + std::to_string(pair) + ".safetensors";
}

// The items are written last and removed first, so they tell which pairs are whole.
inline std::set<int> WholePairs(const std::string& folder) {
  static const std::regex items(R"(items-([1-9]\d{0,8})\.safetensors)");
  std::set<int> pairs;
  std::error_code no_folder;
  for (const auto& file : std::filesystem::directory_iterator(folder, no_folder)) {
    const std::string name = file.path().filename();
    if (std::smatch match; std::regex_match(name, match, items)) pairs.insert(std::stoi(match[1]));
  }
  return pairs;
}

// Which id has which key can depend on the order of a file's rows, so a model keeps its ids, in
// ids-<n>.cbor. It needs none if each is just its key in decimal.
inline std::string IdsFileOf(const std::string& folder, int pair) {
  return folder + "/ids-" + std::to_string(pair) + ".cbor";
}

inline bool AreTheirKeys(const Ids& ids) {
  return std::all_of(ids.begin(), ids.end(),
                     [](const auto& entry) { return entry.second == std::to_string(entry.first); });
}

inline void SaveIds(const Names& names, const std::string& path) {
  const auto bytes = nlohmann::json::to_cbor({{"users", names.users}, {"items", names.items}});
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0)
    throw std::runtime_error("cannot write " + path + ": " + std::strerror(errno));
}

inline Names LoadIds(const std::string& path) {
  try {
    const auto ids = nlohmann::json::from_cbor(std::ifstream(path, std::ios::binary));
    return {ids.at("users").get<Ids>(), ids.at("items").get<Ids>()};
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error(path + ": it is missing or damaged");
  }
}

template <typename xpu>
Ids KeysAsIds(const kv::HashTable<xpu, uint64_t>& table) {
  std::vector<uint64_t> keys(table.size());
  const Tensor<cpu, 1, uint64_t> on_host(keys.data(), Shape1(static_cast<index_t>(keys.size())));
  const TensorContainer<xpu, 1, uint64_t> listed(on_host.shape_);
  const TensorContainer<xpu, 1, int64_t> count(Shape1(1));
  table.Export({listed, count});
  Copy(on_host, listed);
  Ids ids;
  for (const uint64_t key : keys) ids[key] = std::to_string(key);
  return ids;
}

template <typename xpu>
void SaveModel(Model<xpu>& model, const Names& names, const std::string& folder, int epoch) {
  const std::set<int> older = WholePairs(folder);
  const int next = older.empty() ? 1 : *older.rbegin() + 1;
  const bool needs_ids = !AreTheirKeys(names.users) || !AreTheirKeys(names.items);
  if (needs_ids) SaveIds(names, IdsFileOf(folder, next));
  kv::Save(model.users(), FileOf(folder, "users", next));
  kv::Save(model.items(), FileOf(folder, "items", next),
           {{"epoch", std::to_string(epoch)},
            {"mean", nlohmann::json(model.mean).dump()},
            {"ids", needs_ids ? "file" : "keys"}});
  for (const int pair : older) {
    for (const char* side : {"items", "users"}) std::filesystem::remove(FileOf(folder, side, pair));
    std::filesystem::remove(IdsFileOf(folder, pair));
  }
}

struct Saved {
  int epoch = 0;
  std::optional<Names> names;  ///< Release 0.1.0 kept neither these nor the mean.
};

template <typename xpu>
Saved LoadModel(Model<xpu>& model, const std::string& folder) {
  const std::set<int> pairs = WholePairs(folder);
  if (pairs.empty()) throw std::runtime_error("--resume: there is no saved model in " + folder);
  const int pair = *pairs.rbegin();
  kv::Load(model.users(), FileOf(folder, "users", pair));
  kv::Notes notes = kv::Load(model.items(), FileOf(folder, "items", pair)).notes;
  Saved saved;
  if (notes.count("epoch") != 0) saved.epoch = std::stoi(notes["epoch"]);
  if (notes.count("mean") == 0) return saved;
  model.mean = static_cast<float>(std::stod(notes["mean"]));
  saved.names = notes["ids"] == "file" ? LoadIds(IdsFileOf(folder, pair))
                                       : Names{KeysAsIds(model.users()), KeysAsIds(model.items())};
  return saved;
}

}  // namespace recommender
