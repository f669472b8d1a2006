// The sorts.
#include "mshadow_kv/sort.h"

#include "module.h"
#include "streams.h"

namespace binding {
namespace {

// Runs `body(stream, zero)` with a zero of the keys' type.
template <typename Body>
void OnKeys(const Argument& keys, const Body& body) {
  OnDevice(keys.gpu_id(), [&](auto* stream) {
    keys.Dispatch<float, double, half_t, bf16_t, int8_t, int16_t, int32_t, int64_t>(
        [&](auto zero) { body(stream, zero); });
  });
}

void Sort(const py::handle& keys_object, const py::handle& values_object, bool descending) {
  const auto keys = Argument::Out(keys_object, "keys");
  const auto values = Argument::Out(values_object, "values").AsIntegers();
  OnKeys(keys, [&](auto* stream, auto key) {
    const auto sorted = Vector<decltype(key)>(stream, keys);
    values.Dispatch<int32_t, int64_t>([&](auto value) {
      SortByKey(sorted, Vector<decltype(value)>(stream, values, sorted.size(0)), !descending);
    });
  });
}

void SortSegments(const py::handle& keys_object, const py::handle& values_object,
                  const py::handle& offsets_object, bool descending) {
  const auto keys = Argument::Out(keys_object, "keys");
  const auto values = Argument::Out(values_object, "values").AsIntegers();
  const auto offsets = Argument::In(offsets_object, "offsets");
  OnKeys(keys, [&](auto* stream, auto key) {
    const auto sort = [&](const auto& sorted, const auto&... bounds) {
      if (!values) return kv::SegmentedSort(sorted, bounds..., !descending);
      values.Dispatch<int32_t, int64_t>([&](auto value) {
        kv::SegmentedSort(sorted, values.View<decltype(value)>(stream, sorted.shape_), bounds...,
                          !descending);
      });
    };
    offsets ? sort(Vector<decltype(key)>(stream, keys), Vector<int64_t>(stream, offsets))
            : sort(Matrix<decltype(key)>(stream, keys));
  });
}

void SortBySegment(const py::handle& values_object, const py::handle& segments_object) {
  const auto values = Argument::Out(values_object, "values");
  const auto segments = Argument::Out(segments_object, "segments");
  OnKeys(values, [&](auto* stream, auto value) {
    const auto sorted = Vector<decltype(value)>(stream, values);
    segments.Dispatch<int32_t, int64_t>([&](auto id) {
      VectorizedSort(sorted, Vector<decltype(id)>(stream, segments, sorted.size(0)));
    });
  });
}

void ArgSort(const py::handle& keys_object, const py::handle& positions_object, bool descending) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto positions = Argument::Out(positions_object, "positions");
  OnKeys(keys, [&](auto* stream, auto key) {
    using Key = decltype(key);
    keys.axes() == 1
        ? kv::ArgSort(Vector<Key>(stream, keys), Vector<int64_t>(stream, positions), !descending)
        : kv::ArgSort(Matrix<Key>(stream, keys), Matrix<int64_t>(stream, positions), !descending);
  });
}

void TopK(const py::handle& keys_object, const py::handle& values_object,
          const py::handle& positions_object, bool largest) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto values = Argument::Out(values_object, "values");
  const auto positions = Argument::Out(positions_object, "positions");
  OnKeys(keys, [&](auto* stream, auto key) {
    const auto best = Matrix<decltype(key)>(stream, values);
    kv::TopK(best, Matrix<int64_t>(stream, positions), Matrix<decltype(key)>(stream, keys),
             best.size(1), largest);
  });
}

int64_t Unique(const py::handle& keys_object, const py::handle& distinct_object,
               const py::handle& inverse_object, const py::handle& counts_object) {
  const auto keys = Argument::In(keys_object, "keys");
  const auto distinct = Argument::Out(distinct_object, "distinct");
  const auto inverse = Argument::Out(inverse_object, "inverse");
  const auto counts = Argument::Out(counts_object, "counts");
  int64_t count = 0;
  OnKeys(keys, [&](auto* stream, auto key) {
    const auto given = Vector<decltype(key)>(stream, keys);
    count = kv::Unique(given, Vector<decltype(key)>(stream, distinct),
                       Vector<int64_t>(stream, inverse), Vector<int64_t>(stream, counts));
  });
  return count;
}

}  // namespace

void BindSorts(py::module_& module) {
  module.def("sort_by_key", Sort)
      .def("segmented_sort", SortSegments)
      .def("vectorized_sort", SortBySegment)
      .def("argsort", ArgSort)
      .def("topk", TopK)
      .def("unique", Unique);
}

}  // namespace binding
