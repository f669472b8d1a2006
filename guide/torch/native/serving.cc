// Serving tables, their groups, and nearest neighbours.
#include "serving.h"

#include "batch.h"
#include "module.h"

namespace binding {

ServingTable::ServingTable(const py::handle& like, int64_t dim, int row_type)
    : gpu_id_(Argument::In(like, "device").gpu_id()) {
  OnDevice(gpu_id_, [&](auto* stream) {
    using Made = std::remove_pointer_t<decltype(On(stream))>;
    table_ = std::make_shared<Made>(dim, static_cast<kv::RowType>(row_type), stream);
  });
}

namespace {

class ServingGroup {
 public:
  // Its outputs have the type of `like`. The features are as those of a Group.
  ServingGroup(const py::handle& like, const py::list& features)
      : like_(Argument::In(like, "dtype")) {
    using Given = std::tuple<std::string, ServingTable, bool, std::optional<int64_t>>;
    const auto given = features.cast<std::vector<Given>>();
    for (const auto& [name, table, mean, padding] : given) {
      if (table.gpu_id() != like_.gpu_id())
        throw py::value_error("the table of feature '" + name +
                              "' is on another device than the first: move the whole module");
      tables_.push_back(table);
    }
    WithTypes<kv::ServingGroup>(like_, [&](auto* stream, auto* null) {
      using Made = std::remove_pointer_t<decltype(null)>;
      std::vector<typename Made::Feature> own;
      own.reserve(given.size());
      for (const auto& [name, table, mean, padding] : given)
        own.push_back(
            {name, table.On(stream), mean ? kv::Pooling::kMean : kv::Pooling::kSum, padding});
      group_ = std::make_shared<Made>(own);
    });
  }

  void Find(const py::tuple& batch_object, const py::handle& out_object) const {
    const Batch batch(batch_object);
    const auto out = Argument::Out(out_object, "out");
    WithTypes<kv::ServingGroup>(like_, [&](auto* stream, auto* null) {
      const auto* group = static_cast<decltype(null)>(group_.get());
      const auto rows = Matrix<RowElementOf<decltype(*null)>>(stream, out);
      batch.With(stream, [&](const auto& given) { group->Find(given, rows); });
    });
  }

 private:
  Argument like_;
  std::vector<ServingTable> tables_;  // They outlive `group_`.
  std::shared_ptr<void> group_;
};

template <typename Device, typename Typed>
kv::QuantizedRows<Device> RowsFor(Stream<Device>* stream, const Typed& table,
                                  const Argument& bytes) {
  return {Matrix<uint8_t>(stream, bytes), table.row_type(), table.dim()};
}

void Insert(const ServingTable& self, const py::handle& keys_object, const py::handle& rows_object,
            bool quantized) {
  const auto keys = Argument::In(keys_object, "keys"), rows = Argument::In(rows_object, "values");
  self.Use([&](auto* stream, auto& table) {
    const auto batch = Vector<int64_t>(stream, keys);
    quantized ? table.Insert(batch, RowsFor(stream, table, rows))
              : table.Insert(batch, Matrix<float>(stream, rows));
  });
}

// `source` is on the same device.
void InsertAll(const ServingTable& self, const Table& source) {
  source.Await([&](auto& table) { self.On(table.stream())->Insert(table); });
}

int64_t Export(const ServingTable& self, const py::handle& keys_object,
               const py::handle& rows_object) {
  const auto keys = Argument::Out(keys_object, "keys"), rows = Argument::Out(rows_object, "rows");
  int64_t count = 0;
  self.Use([&](auto* stream, auto& table) {
    count = table.Export(Vector<int64_t>(stream, keys), RowsFor(stream, table, rows));
  });
  return count;
}

template <typename AnyTable>
void Nearest(const AnyTable& self, const py::handle& keys_object, const py::handle& scores_object,
             const py::handle& queries_object, int metric, const py::handle& excluded_object,
             const py::handle& offsets_object) {
  const auto keys = Argument::Out(keys_object, "keys");
  const auto scores = Argument::Out(scores_object, "scores");
  const auto queries = Argument::In(queries_object, "queries");
  const auto excluded = Argument::In(excluded_object, "exclude");
  const auto offsets = Argument::In(offsets_object, "offsets");
  self.Use([&](auto* stream, auto& table) {
    const auto given = Matrix<float>(stream, queries);
    kv::Nearest(Matrix<int64_t>(stream, keys), Matrix<float>(stream, scores), table, given,
                {static_cast<kv::Metric>(metric), Vector<int64_t>(stream, excluded),
                 Vector<int64_t>(stream, offsets)});
  });
}

kv::TableStats Stats(const ServingTable& self) {
  kv::TableStats stats;
  self.Use([&](auto* /*stream*/, auto& table) { stats = table.stats(); });
  return stats;
}

}  // namespace

void BindServing(py::module_& module, py::class_<Table>& table) {
  table.def("nearest", Nearest<Table>);
  module.def("row_bytes", [](int type, int64_t dim) {
    return kv::RowBytes(static_cast<kv::RowType>(type), dim);
  });
  py::class_<ServingTable>(module, "ServingTable")
      .def(py::init<const py::handle&, int64_t, int>())
      .def("insert", Insert)
      .def("insert_all", InsertAll)
      .def("export", Export)
      .def("contains", Contains<ServingTable>)
      .def("erase", Erase<ServingTable>)
      .def("nearest", Nearest<ServingTable>)
      .def("reserve",
           [](const ServingTable& self, int64_t n) {
             self.Use([&](auto* /*stream*/, auto& own) { own.Reserve(n); });
           })
      .def("stats", [](const ServingTable& self) { return AsTuple(Stats(self)); });
  py::class_<ServingGroup>(module, "ServingGroup")
      .def(py::init<const py::handle&, const py::list&>())
      .def("find", &ServingGroup::Find);
}

}  // namespace binding
