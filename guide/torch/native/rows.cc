// The calls that sum rows of plain tensors, by id or by key.
#include "module.h"
#include "mshadow_kv/embedding.h"
#include "mshadow_kv/reduction_map.h"
#include "streams.h"

namespace binding {
namespace {

void AddGradient(const py::handle& dst_object, const py::handle& index_object,
                 const py::handle& src_object) {
  const auto dst = Argument::Out(dst_object, "dst");
  const auto index = Argument::In(index_object, "index"), src = Argument::In(src_object, "src");
  OnDevice(dst.gpu_id(), [&](auto* stream) {
    dst.Dispatch<float, double, half_t, bf16_t>([&](auto zero) {
      using T = decltype(zero);
      const auto sums = Matrix<T>(stream, dst);
      index.Dispatch<int32_t, int64_t>([&](auto id) {
        const auto rows = Vector<decltype(id)>(stream, index);
        kv::AddTakeGrad(sums, rows, Matrix<T>(stream, src, rows.size(0), sums.size(1)));
      });
    });
  });
}

template <typename Reducer>
int64_t Reduce(const py::handle& keys_object, const py::handle& values_object,
               const py::handle& distinct_object, const py::handle& totals_object) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto values = Argument::In(values_object, "values");
  const auto distinct = Argument::Out(distinct_object, "distinct");
  const auto totals = Argument::Out(totals_object, "totals");
  int64_t count = 0;
  OnDevice(keys.gpu_id(), [&](auto* stream) {
    keys.Dispatch<int32_t, int64_t>([&](auto key) {
      values.Dispatch<float, double, int32_t, int64_t>([&](auto value) {
        using Key = decltype(key);
        using Value = decltype(value);
        const auto given = Vector<Key>(stream, keys);
        const auto terms = Vector<Value>(stream, values, given.size(0));
        count = kv::ReduceByKey<Reducer>(given, terms, Vector<Key>(stream, distinct),
                                         Vector<Value>(stream, totals));
      });
    });
  });
  return count;
}

}  // namespace

void BindRows(py::module_& module) {
  module.def("add_take_grad", AddGradient)
      .def("sum_by_key", Reduce<red::sum>)
      .def("min_by_key", Reduce<red::minimum>)
      .def("max_by_key", Reduce<red::maximum>);
}

}  // namespace binding
