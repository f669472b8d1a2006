// A folder of publications between a table that is trained and those that serve it.
#pragma once

#include "mshadow_kv/publish.h"
#include "test/io/files.h"
#include "test/serving/reference.h"

namespace test {

class FolderTest : public ServingTest {
 protected:
  // The files whose names have `part` in them, in order.
  std::vector<std::string> Files(const std::string& part) const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      if (entry.path().filename().string().find(part) != std::string::npos)
        paths.push_back(entry.path());
    }
    std::sort(paths.begin(), paths.end());
    return paths;
  }

  // Gives these keys rows that are all `value`.
  void Set(Table* table, const std::vector<int64_t>& keys, float value) {
    const auto n = static_cast<index_t>(keys.size());
    table->Insert(Make(keys), Filled(Shape2(n, table->options().dim), value));
  }

  int64_t Refresh(Served* table) const { return kv::Refresh({{"t", table}}, path_).number; }

  Folder folder_;
  const std::string path_ = folder_ / "rows";
};

}  // namespace test
