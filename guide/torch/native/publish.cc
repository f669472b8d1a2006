// Publishing, and refreshing.
#include "mshadow_kv/publish.h"

#include <pybind11/stl.h>

#include "module.h"
#include "serving.h"

namespace binding {
namespace {

class Publisher {
 public:
  // `all_gather` takes bytes, and returns those of every worker.
  Publisher(const std::string& folder, int row_type, std::pair<int, int> worker,
            const py::function& all_gather, const std::map<std::string, Table>& tables)
      : all_gather_(all_gather),
        tables_(tables),
        publisher_(folder, {static_cast<kv::RowType>(row_type),
                            {worker.first, worker.second},
                            [this](const std::string& own) { return AllGather(own); }}) {
    for (const auto& named : tables_) {
      named.second.Use([&](auto* /*stream*/, auto& table) {
        publisher_.Add(named.first, table, {worker.first, worker.second});
      });
    }
  }

  int64_t Publish(const kv::Notes& notes) {
    // A graph's replays take no lock, so the table cannot wait for them by itself.
    for (const auto& named : tables_) named.second.Await([](auto& /*table*/) {});
    const py::gil_scoped_release unlock;
    return publisher_.Publish(notes);
  }

 private:
  std::vector<std::string> AllGather(const std::string& own) const {
    const py::gil_scoped_acquire lock;
    return all_gather_(py::bytes(own)).cast<std::vector<std::string>>();
  }

  py::function all_gather_;
  std::map<std::string, Table> tables_;  // They outlive `publisher_`.
  kv::Publisher publisher_;
};

std::pair<int64_t, kv::Notes> Refresh(
    const std::vector<std::pair<std::string, ServingTable>>& tables, const std::string& folder) {
  std::vector<kv::Subscriber> subscribers;
  for (const auto& named : tables)
    named.second.Use(
        [&](auto* /*stream*/, auto& own) { subscribers.emplace_back(named.first, &own); });
  const py::gil_scoped_release unlock;
  kv::Publication newest = kv::Refresh(subscribers, folder);
  return {newest.number, std::move(newest.notes)};
}

}  // namespace

void BindPublishing(py::module_& module) {
  py::class_<Publisher>(module, "Publisher")
      .def(py::init<const std::string&, int, std::pair<int, int>, const py::function&,
                    const std::map<std::string, Table>&>())
      .def("publish", &Publisher::Publish);
  module.def("refresh", Refresh);
}

}  // namespace binding
