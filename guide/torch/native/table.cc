// A table's reads and writes.
#include "table.h"

#include "module.h"

namespace binding {

Table::Table(const py::handle& like, const kv::TableOptions& options)
    : like_(Argument::In(like, "dtype")) {
  WithTypes<kv::HashTable>(like_, [&](auto* stream, auto* null) {
    table_ = std::make_shared<std::remove_pointer_t<decltype(null)>>(options, stream);
  });
}

namespace {

enum class Step { kInsert, kAdmit, kAssign, kAccumulate, kFindOrInsert };

// The calls that refresh scores, and have a row for each key.
template <Step step>
void RunStep(const Table& self, const py::handle& keys_object, const py::handle& rows_object,
             const py::handle& scores_object) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto rows = Argument::In(rows_object, step == Step::kAccumulate ? "deltas" : "values");
  const auto scores = Argument::In(scores_object, "scores");
  self.Use([&](auto* stream, auto& table) {
    const auto batch = Vector<int64_t>(stream, keys);
    const index_t n = batch.size(0);
    const auto values = Matrix<ElementOf<decltype(table)>>(stream, rows, n, table.options().dim);
    const auto given = Vector<uint64_t>(stream, scores, n);
    if constexpr (step == Step::kInsert) table.Insert(batch, values, {given});
    if constexpr (step == Step::kAdmit) {
      table.Insert(
          typename std::remove_reference_t<decltype(table)>::Entries{batch, {}, values, given});
    }
    if constexpr (step == Step::kAssign) table.Assign(batch, values, {given});
    if constexpr (step == Step::kAccumulate) table.Accumulate(batch, values, {given});
    if constexpr (step == Step::kFindOrInsert) table.FindOrInsert(batch, values, {given});
  });
}

void Find(const Table& self, const py::handle& keys_object, const py::handle& out_object,
          const py::handle& default_object) {
  const auto keys = Argument::In(keys_object, "keys"), out = Argument::Out(out_object, "out");
  const auto defaults = Argument::In(default_object, "default");
  self.Use([&](auto* stream, auto& table) {
    using T = ElementOf<decltype(table)>;
    const auto batch = Vector<int64_t>(stream, keys);
    table.Find(batch, Matrix<T>(stream, out), Matrix<T>(stream, defaults, 1, table.options().dim));
  });
}

void ExportKeys(const Table& self, const py::handle& keys_object, const py::handle& count_object) {
  const auto keys = Argument::Out(keys_object, "keys"),
             count = Argument::Out(count_object, "count");
  self.Use([&](auto* stream, auto& table) {
    table.Export({Vector<int64_t>(stream, keys), Vector<int64_t>(stream, count, 1)});
  });
}

kv::TableStats Stats(const Table& self) {
  kv::TableStats stats;
  self.Await([&](auto& table) { stats = table.stats(); });
  return stats;
}

// From a `TableOptions`.
kv::TableOptions OptionsFrom(int64_t dim, int64_t state_dim, const py::handle& given) {
  kv::TableOptions options;
  options.dim = dim;
  options.state_dim = state_dim;
  const auto read = [&](const char* name, auto& field) {
    try {
      field = given.attr(name).cast<std::remove_reference_t<decltype(field)>>();
    } catch (const py::cast_error&) {
      throw py::type_error(name + (" cannot be " + std::string(py::repr(given.attr(name)))));
    }
  };
  read("max_size", options.max_size);
  read("seed", options.seed);
  read("admit_after", options.admit_after);
  read("waiting_keys", options.waiting_keys);
  read("gpu_bytes", options.gpu_bytes);
  read("rebalance_every", options.rebalance_every);
  read("incremental", options.incremental);
  options.eviction = static_cast<kv::Eviction>(given.attr("_policy").cast<int>());
  options.initializer = given.attr("initializer").attr("_as_native")().cast<kv::Initializer>();
  return options;
}

void Prefetch(const Table& self, const py::handle& keys_object) {
  const auto keys = Argument::In(keys_object, "keys");
  self.Use([&](auto* stream, auto& table) { table.Prefetch(Vector<int64_t>(stream, keys)); });
}

}  // namespace

py::class_<Table> BindTable(py::module_& module) {
  py::class_<kv::Initializer>(module, "Initializer")
      .def_static("constant", kv::Initializer::Constant)
      .def_static("uniform", kv::Initializer::Uniform)
      .def_static("normal", kv::Initializer::Normal);

  return py::class_<Table>(module, "Table")
      .def(py::init(
          [](const py::handle& like, int64_t dim, int64_t state_dim, const py::handle& options) {
            return std::make_unique<Table>(like, OptionsFrom(dim, state_dim, options));
          }))
      .def("insert", RunStep<Step::kInsert>)
      .def("admit", RunStep<Step::kAdmit>)
      .def("assign", RunStep<Step::kAssign>)
      .def("accumulate", RunStep<Step::kAccumulate>)
      .def("find_or_insert", RunStep<Step::kFindOrInsert>)
      .def("find", Find)
      .def("contains", Contains<Table>)
      .def("erase", Erase<Table>)
      .def("prefetch", Prefetch)
      .def("export_keys", ExportKeys)
      .def("expire",
           [](const Table& self, int64_t n) { self.Await([&](auto& table) { table.Expire(n); }); })
      .def("reserve",
           [](const Table& self, int64_t n) { self.Await([&](auto& table) { table.Reserve(n); }); })
      .def("clear", [](const Table& self) { self.Await([](auto& table) { table.Clear(); }); })
      .def("rebalance",
           [](const Table& self) { self.Await([](auto& table) { table.Rebalance(); }); })
      .def("stats", [](const Table& self) { return AsTuple(Stats(self)); });
}

}  // namespace binding
