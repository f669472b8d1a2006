// A folder that holds a model as users-<n>.safetensors and items-<n>.safetensors. A pair goes only
// when the next is whole, so a kill never leaves the two tables out of step.
#pragma once

#include <filesystem>
#include <regex>
#include <set>

#include "guide/recommender/model.h"

namespace recommender {

inline std::string FileOf(const std::string& folder, const char* side, int pair) {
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

template <typename xpu>
void SaveModel(Model<xpu>& model, const std::string& folder, int epoch) {
  const std::set<int> older = WholePairs(folder);
  const int next = older.empty() ? 1 : *older.rbegin() + 1;
  kv::Save(model.users(), FileOf(folder, "users", next));
  kv::Save(model.items(), FileOf(folder, "items", next), {{"epoch", std::to_string(epoch)}});
  for (const int pair : older) {
    for (const char* side : {"items", "users"}) std::filesystem::remove(FileOf(folder, side, pair));
  }
}

// Returns the epoch after which the model was saved.
template <typename xpu>
int LoadModel(Model<xpu>& model, const std::string& folder) {
  const std::set<int> pairs = WholePairs(folder);
  if (pairs.empty()) throw std::runtime_error("--resume: there is no saved model in " + folder);
  kv::Load(model.users(), FileOf(folder, "users", *pairs.rbegin()));
  kv::Notes notes = kv::Load(model.items(), FileOf(folder, "items", *pairs.rbegin())).notes;
  return notes.count("epoch") != 0 ? std::stoi(notes["epoch"]) : 0;
}

}  // namespace recommender
