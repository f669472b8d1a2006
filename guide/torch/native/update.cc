// Optimizer steps on a table's rows.
#include "bags.h"
#include "table.h"

namespace binding {
namespace {

float Setting(const py::dict& group, const char* name) { return group[name].cast<float>(); }

void Configure(kv::Sgd& /*rule*/, const py::dict& /*group*/) {}
void Configure(kv::Adagrad& rule, const py::dict& group) { rule.epsilon = Setting(group, "eps"); }
void Configure(kv::RowWiseAdagrad& rule, const py::dict& group) {
  rule.epsilon = Setting(group, "eps");
}
void Configure(kv::Adam& rule, const py::dict& group) {
  std::tie(rule.beta1, rule.beta2) = group["betas"].cast<std::pair<double, double>>();
  rule.epsilon = Setting(group, "eps");
}
void Configure(kv::Ftrl& rule, const py::dict& group) {
  rule.beta = Setting(group, "beta");
  rule.l1 = Setting(group, "l1");
  rule.l2 = Setting(group, "l2");
}

// Keys are looked up afresh, so that a gradient can never reach a row that has changed hands.
// `rows` is room for their numbers, and `rate` a tensor that overrides the group's, or None.
template <typename Rule>
void Update(const Table& self, const py::dict& group, const py::handle& rate_object,
            const py::handle& step_object, const py::handle& keys_object,
            const py::handle& rows_object, const py::handle& grad_object,
            const py::tuple& bags_object) {
  const auto rate = Argument::In(rate_object, "lr"), step = Argument::In(step_object, "step");
  const auto keys = Argument::In(keys_object, "keys"), rows = Argument::Out(rows_object, "rows");
  const auto grad = Argument::In(grad_object, "grad");
  const Bags bags(bags_object);
  Rule rule(rate ? 0 : Setting(group, "lr"));
  rule.weight_decay = Setting(group, "weight_decay");
  Configure(rule, group);
  self.Use([&](auto* stream, auto& table) {
    if (rate) rule.rate = Vector<float>(stream, rate, 1);
    if (step) rule.step = Vector<int64_t>(stream, step, 1);
    rule.seed = table.options().seed;
    const auto numbers = Vector<int32_t>(stream, rows);
    table.FindRows(Vector<int64_t>(stream, keys), numbers);
    bags.WithGradient(numbers, Matrix<ElementOf<decltype(table)>>(stream, grad),
                      [&](const auto& terms) { table.Update(rule, numbers, terms); });
  });
}

}  // namespace

void BindUpdates(py::class_<Table>& table) {
  table.def("sgd", Update<kv::Sgd>)
      .def("adagrad", Update<kv::Adagrad>)
      .def("row_wise_adagrad", Update<kv::RowWiseAdagrad>)
      .def("adam", Update<kv::Adam>)
      .def("ftrl", Update<kv::Ftrl>);
}

}  // namespace binding
