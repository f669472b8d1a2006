// The calls that move and sum rows of plain tensors, by id or by key.
#include "bags.h"
#include "mshadow_kv/hash_table.h"
#include "mshadow_kv/reduction_map.h"
#include "streams.h"

namespace binding {
namespace {

void Take(const py::handle& out_object, const py::handle& table_object,
          const py::handle& rows_object, const py::tuple& bags_object) {
  const auto out = Argument::Out(out_object, "out");
  const auto table = Argument::In(table_object, "table"), rows = Argument::In(rows_object, "rows");
  const Bags bags(bags_object);
  OnDevice(out.gpu_id(), [&](auto* stream) {
    out.Dispatch<float, half_t, bf16_t>([&](auto zero) {
      using T = decltype(zero);
      bags.Read(Matrix<T>(stream, out), Matrix<T>(stream, table), Vector<int32_t>(stream, rows));
    });
  });
}

void AddGradient(const py::handle& dst_object, const py::handle& index_object,
                 const py::handle& src_object, const py::tuple& bags_object) {
  const auto dst = Argument::Out(dst_object, "dst");
  const auto index = Argument::In(index_object, "index"), src = Argument::In(src_object, "src");
  const Bags bags(bags_object);
  OnDevice(dst.gpu_id(), [&](auto* stream) {
    dst.Dispatch<float, double, half_t, bf16_t>([&](auto zero) {
      using T = decltype(zero);
      const auto sums = Matrix<T>(stream, dst);
      if (bags.pooled()) {
        const auto rows = Vector<int32_t>(stream, index);
        return bags.WithGradient(rows, Matrix<T>(stream, src),
                                 [&](const auto& grad) { kv::AddTakeGrad(sums, rows, grad); });
      }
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

void Partition(const py::handle& keys_object, const py::handle& distinct_object,
               const py::handle& places_object, const py::handle& sizes_object,
               const py::handle& occurrences_object) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto distinct = Argument::Out(distinct_object, "distinct");
  const auto places = Argument::Out(places_object, "places");
  const auto sizes = Argument::Out(sizes_object, "sizes");
  const auto occurrences = Argument::Out(occurrences_object, "occurrences");
  OnDevice(keys.gpu_id(), [&](auto* stream) {
    kv::Partition(Vector<int64_t>(stream, keys), Vector<int64_t>(stream, distinct),
                  Vector<int32_t>(stream, places), Vector<int64_t>(stream, sizes),
                  Vector<int32_t>(stream, occurrences));
  });
}

}  // namespace

void BindRows(py::module_& module) {
  module.def("take", Take)
      .def("add_take_grad", AddGradient)
      .def("sum_by_key", Reduce<red::sum>)
      .def("min_by_key", Reduce<red::minimum>)
      .def("max_by_key", Reduce<red::maximum>)
      .def("partition", Partition);
}

}  // namespace binding
