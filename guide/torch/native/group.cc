// A group's forward pass, and the gradient of its weights.
#include "group.h"

#include "module.h"

namespace binding {

Group::Group(const py::list& features) {
  using Given = std::tuple<std::string, Table, bool, std::optional<int64_t>>;
  const auto given = features.cast<std::vector<Given>>();
  for (const Given& feature : given) {
    tables_.push_back(std::get<Table>(feature));
    if (!tables_.back().IsLike(tables_[0]))
      throw py::value_error("the table of feature '" + std::get<std::string>(feature) +
                            "' has another device or dtype than the first: move the whole module");
  }
  tables_.at(0).Use([&](auto* /*stream*/, auto& first) {
    using Made = std::remove_pointer_t<decltype(NullGroup(first))>;
    std::vector<typename Made::Feature> own;
    own.reserve(given.size());
    for (const auto& [name, table, mean, padding] : given) {
      own.push_back({name, table.template As<typename Made::Table>(),
                     mean ? kv::Pooling::kMean : kv::Pooling::kSum, padding});
    }
    const auto made = std::make_shared<Made>(own);
    shape_ = {static_cast<int64_t>(own.size()), static_cast<int64_t>(made->tables().size())};
    group_ = made;
  });
}

namespace {

enum class Forward { kArrange, kFind, kFindOrInsert };

template <Forward kind>
void RunForward(const Group& self, const py::tuple& batch_object, const py::handle& words_object,
                const py::handle& out_object) {
  const Batch batch(batch_object);
  const auto words = Argument::Out(words_object, "lookup"), out = Argument::Out(out_object, "out");
  self.Use([&](auto* stream, auto& group) {
    kv::GroupLookup lookup(Vector<int32_t>(stream, words));
    const auto rows = Matrix<RowElementOf<decltype(group)>>(stream, out);
    batch.With(stream, [&](const auto& given) {
      if (kind == Forward::kArrange) group.Arrange(given, &lookup);
      if (kind == Forward::kFind) group.Find(given, rows, &lookup);
      if (kind == Forward::kFindOrInsert) group.FindOrInsert(given, rows, &lookup);
    });
  });
}

void Deliver(const Group& self, const py::handle& out_object, const py::tuple& lookup_object,
             const py::handle& rows_object) {
  const auto out = Argument::Out(out_object, "out"), rows = Argument::In(rows_object, "rows");
  const Lookup lookup(lookup_object);
  self.Use([&](auto* stream, auto& group) {
    using T = RowElementOf<decltype(group)>;
    group.Deliver(Matrix<T>(stream, out), lookup.On(stream, self.shape()), Matrix<T>(stream, rows));
  });
}

void WeightGrad(const Group& self, const py::handle& out_object, const py::tuple& lookup_object,
                const py::handle& grad_object, const py::handle& rows_object) {
  const auto out = Argument::Out(out_object, "out"), grad = Argument::In(grad_object, "grad");
  const auto rows = Argument::In(rows_object, "rows");
  const Lookup lookup(lookup_object);
  self.Use([&](auto* stream, auto& group) {
    using T = RowElementOf<decltype(group)>;
    group.WeightGrad(Vector<float>(stream, out), lookup.On(stream, self.shape()),
                     Matrix<T>(stream, grad), Matrix<T>(stream, rows));
  });
}

}  // namespace

py::class_<Group> BindGroup(py::module_& module) {
  module.def("lookup_words", [](int64_t features, int64_t tables, int64_t keys, int64_t bags) {
    return kv::LookupShape{features, tables, keys, bags}.Words();
  });
  return py::class_<Group>(module, "Group")
      .def(py::init<const py::list&>())
      .def("arrange", RunForward<Forward::kArrange>)
      .def("find", RunForward<Forward::kFind>)
      .def("find_or_insert", RunForward<Forward::kFindOrInsert>)
      .def("deliver", Deliver)
      .def("weight_grad", WeightGrad);
}

}  // namespace binding
