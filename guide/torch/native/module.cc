// `mshadow_kv._native`. Its callers allocate the outputs.
#include "group.h"

namespace binding {

void BindSorts(py::module_& module);
void BindRows(py::module_& module);
py::class_<Table> BindTable(py::module_& module);
py::class_<Group> BindGroup(py::module_& module);
void BindUpdates(py::class_<Group>& group);
void BindFiles(py::module_& module, py::class_<Table>& table);
void BindServing(py::module_& module, py::class_<Table>& table);
void BindPublishing(py::module_& module);

}  // namespace binding

PYBIND11_MODULE(_native, module) {
  using namespace binding;
  py::register_exception<Error>(module, "Error", PyExc_RuntimeError);
  module.attr("__version__") = MSHADOW_KV_VERSION;
  module.attr("has_cuda") = MSHADOW_CUDA_KERNELS != 0;
  module.def("check", [](int gpu_id) { OnDevice(gpu_id, [](auto* /*stream*/) {}); });
  BindSorts(module);
  BindRows(module);
  auto table = BindTable(module);
  BindFiles(module, table);
  auto group = BindGroup(module);
  BindUpdates(group);
  BindServing(module, table);
  BindPublishing(module);
}
