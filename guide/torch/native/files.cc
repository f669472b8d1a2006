// A table's checkpoints and snapshots.
#include <pybind11/stl.h>

#include "module.h"
#include "mshadow_kv/checkpoint.h"
#include "table.h"

namespace binding {
namespace {

// The tensors of a `state_dict()`.
class Columns {
 public:
  explicit Columns(const py::dict& tensors) {
    for (const char* name : {"keys", "values", "state", "scores", "last_steps", "waiting_keys",
                             "waiting_counts", "waiting_steps"})
      columns_.push_back(Argument::In(tensors[name], name));
  }

  template <typename T>
  kv::Snapshot<int64_t, T> View(index_t dim) const {
    Stream<cpu>* host = nullptr;
    return {Vector<int64_t>(host, columns_[0]),  Matrix<T>(host, columns_[1], kAny, dim),
            Matrix<float>(host, columns_[2]),    Vector<uint64_t>(host, columns_[3]),
            Vector<uint64_t>(host, columns_[4]), Vector<int64_t>(host, columns_[5]),
            Vector<uint32_t>(host, columns_[6]), Vector<uint32_t>(host, columns_[7])};
  }

 private:
  std::vector<Argument> columns_;
};

// Fills the tensors that `room(entries, waiting)` gives, and returns the table's step.
uint64_t TakeSnapshot(const Table& self, const py::function& room) {
  uint64_t step = 0;
  self.Await([&](auto& table) {
    step = kv::TakeSnapshot(table, [&](int64_t entries, int64_t waiting) {
             const py::gil_scoped_acquire lock;
             return Columns(room(entries, waiting)).View<ElementOf<decltype(table)>>(kAny);
           }).step;
  });
  return step;
}

void Restore(const Table& self, const py::dict& tensors, uint64_t step, int policy,
             const kv::LoadOptions& options) {
  const Columns columns(tensors);
  self.Await([&](auto& table) {
    auto snapshot = columns.View<ElementOf<decltype(table)>>(table.options().dim);
    snapshot.step = step;
    snapshot.eviction = static_cast<kv::Eviction>(policy);
    kv::Restore(table, snapshot, options);
  });
}

void Save(const Table& self, const std::string& path, const kv::Notes& notes, bool increment) {
  self.Await([&](auto& table) {
    increment ? kv::SaveIncremental(table, path, notes) : kv::Save(table, path, notes);
  });
}

// Calls `copied` once the table may change again, and returns once the file is on the disk.
void SaveAside(const Table& self, const std::string& path, const kv::Notes& notes,
               const py::function& copied) {
  self.Use([&](auto* /*stream*/, auto& table) {
    std::future<void> saved = kv::SaveInBackground(table, path, notes);
    {
      const py::gil_scoped_acquire lock;
      copied();
    }
    saved.get();
  });
}

void ShardsOf(const py::handle& keys_object, int count, const py::handle& shards_object) {
  Stream<cpu>* host = nullptr;
  const auto keys_given = Argument::In(keys_object, "keys");
  const auto keys = Vector<int64_t>(host, keys_given);
  const auto shards = Vector<int32_t>(host, Argument::Out(shards_object, "shards"), keys.size(0));
  const py::gil_scoped_release unlock;
  for (index_t i = 0; i < keys.size(0); ++i) shards.dptr_[i] = kv::ShardOf(keys.dptr_[i], count);
}

void Load(const Table& self, const std::string& path, const kv::LoadOptions& options) {
  self.Await([&](auto& table) { kv::Load(table, path, options); });
}

// As safely as a checkpoint is.
void ReplaceFile(const std::string& path, const std::string& text) {
  detail::io::OutputFile file("save", path);
  file.Write(text.data(), static_cast<int64_t>(text.size()), 0);
  detail::io::OutputFile::Commit({&file});
}

}  // namespace

void BindFiles(py::module_& module, py::class_<Table>& table) {
  py::class_<kv::LoadOptions>(module, "LoadOptions")
      .def(py::init(
          [](std::pair<int, int> shard, bool merge, bool rows_only, std::pair<int, int> within) {
            return kv::LoadOptions{
                {shard.first, shard.second}, merge, rows_only, {within.first, within.second}};
          }));
  module.def("inspect", [](const std::string& path) {
    const kv::CheckpointInfo info = kv::Inspect(path);
    return std::make_tuple(info.options.state_dim, info.entries, info.parent != 0, info.notes);
  });
  module.def("shards_of", ShardsOf);
  module.def("replace_file", ReplaceFile, py::call_guard<py::gil_scoped_release>());
  table.def("take_snapshot", TakeSnapshot)
      .def("restore", Restore)
      .def("save", Save)
      .def("save_aside", SaveAside)
      .def("load", Load);
}

}  // namespace binding
