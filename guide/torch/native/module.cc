// `mshadow_kv._native`. Its callers allocate the outputs.
#include "module.h"
#include "group.h"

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
