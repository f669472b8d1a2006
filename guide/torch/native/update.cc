// A group's backward pass: optimizer steps on its tables' rows, norms, and sums by key.
#include <pybind11/stl.h>

#include "group.h"
#include "module.h"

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
  rule.warm_start = group.contains("warm_start") && group["warm_start"].cast<bool>();
}

// A list of `_gradients.Gradient`.
class Gradients {
 public:
  explicit Gradients(const py::list& gradients) {
    for (const py::handle& gradient : gradients) {
      const auto given = py::reinterpret_borrow<py::tuple>(gradient);
      parts_.emplace_back(Lookup(given[0]), Argument::In(given[1], "grad"));
    }
  }

  // Calls `use` with them as `Typed`, a kv::TableGroup, takes them.
  template <typename Typed, typename Device, typename Use>
  void With(Stream<Device>* stream, const Group& group, const Use& use) const {
    std::vector<typename Typed::Lookup> lookups;
    std::vector<typename Typed::Gradient> given;
    lookups.reserve(parts_.size()), given.reserve(parts_.size());
    for (const auto& [lookup, grad] : parts_) {
      given.push_back({&lookups.emplace_back(lookup.On(stream, group.shape())),
                       Matrix<RowElementOf<Typed>>(stream, grad)});
    }
    use(given);
  }

 private:
  std::vector<std::pair<Lookup, Argument>> parts_;
};

// `rates` is None, or a tensor that overrides the group's rate, for all tables or for each.
// `scales` multiply the group's rate, unless there are none. `factor`, unless it is None,
// multiplies the gradients.
template <typename Rule>
void Update(const Group& self, const py::dict& settings, const py::handle& rates_object,
            const std::vector<float>& scales, const py::handle& step_object,
            const py::list& gradients, const py::handle& factor_object) {
  const auto rates = Argument::In(rates_object, "lr"), step = Argument::In(step_object, "step");
  const auto factor = Argument::In(factor_object, "factor");
  const Gradients parts(gradients);
  Rule rule(rates ? 0 : Setting(settings, "lr"));
  rule.weight_decay = Setting(settings, "weight_decay");
  Configure(rule, settings);
  self.Use([&](auto* stream, auto& group) {
    using T = RowElementOf<decltype(group)>;
    using Typed = std::remove_reference_t<decltype(group)>;
    if (step) rule.step = Vector<int64_t>(stream, step, 1);
    if (factor) rule.grad_scale = Vector<float>(stream, factor, 1);
    // Only 16-bit rows draw on their tables' seeds.
    std::vector<Rule> rules(scales.empty() && sizeof(T) > 2 ? 1 : group.tables().size(), rule);
    const auto live = Vector<float>(stream, rates, scales.empty() ? 1 : scales.size());
    for (size_t t = 0; t < rules.size(); ++t) {
      const index_t own = scales.empty() ? 0 : t;
      rules[t].seed = group.tables()[t]->options().seed;
      if (!scales.empty()) rules[t].rate = rule.rate * scales.at(t);
      if (rates) rules[t].rate = live.Slice(own, own + 1);
    }
    parts.With<Typed>(stream, self, [&](const auto& given) { group.Update(rules, given); });
  });
}

void GradNorms(const Group& self, const py::handle& out_object, const py::list& gradients,
               float order) {
  const auto out = Argument::Out(out_object, "out");
  const Gradients parts(gradients);
  self.Use([&](auto* stream, auto& group) {
    parts.With<std::remove_reference_t<decltype(group)>>(stream, self, [&](const auto& given) {
      group.GradNorms(Vector<float>(stream, out), given, order);
    });
  });
}

void Partition(const Group& self, const py::tuple& lookup_object, const py::handle& distinct_object,
               const py::handle& sizes_object, const py::handle& occurrences_object) {
  const Lookup lookup(lookup_object);
  const auto distinct = Argument::Out(distinct_object, "distinct");
  const auto sizes = Argument::Out(sizes_object, "sizes");
  const auto occurrences = Argument::Out(occurrences_object, "occurrences");
  self.Use([&](auto* stream, auto& group) {
    auto own = lookup.On(stream, self.shape());
    group.Partition(&own, Vector<int64_t>(stream, distinct), Matrix<int64_t>(stream, sizes),
                    Vector<int32_t>(stream, occurrences));
  });
}

void SumByKey(const Group& self, const py::handle& sums_object, const py::tuple& lookup_object,
              const py::handle& grad_object) {
  const auto sums = Argument::Out(sums_object, "sums"), grad = Argument::In(grad_object, "grad");
  const Lookup lookup(lookup_object);
  self.Use([&](auto* stream, auto& group) {
    group.SumByKey(Matrix<float>(stream, sums), lookup.On(stream, self.shape()),
                   Matrix<RowElementOf<decltype(group)>>(stream, grad));
  });
}

}  // namespace

void BindUpdates(py::class_<Group>& group) {
  group.def("partition", Partition)
      .def("sum_by_key", SumByKey)
      .def("grad_norms", GradNorms)
      .def("sgd", Update<kv::Sgd>)
      .def("adagrad", Update<kv::Adagrad>)
      .def("row_wise_adagrad", Update<kv::RowWiseAdagrad>)
      .def("adam", Update<kv::Adam>)
      .def("ftrl", Update<kv::Ftrl>);
}

}  // namespace binding
