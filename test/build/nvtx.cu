// Stands in for a profiler, and checks the ranges that it is sent.
#define MSHADOW_USE_NVTX 1
#include <string>

#include "mshadow_kv/tensor.h"

namespace {

std::string heard;

int Push(const char* name) { return heard += std::string("<") + name, 0; }
int Pop() { return heard += '>', 0; }

int Attach(NvtxGetExportTableFunc_t exports) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(exports(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(Push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(Pop);
  return 1;
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test, as it should.
  using namespace mshadow;
  InitializeInjectionNvtx2_fnptr = Attach;
  TensorContainer<cpu, 2> a(Shape2(2, 3));
  a = 1;
  try {
    Softmax(a.Slice(0, 1), a);
  } catch (const Error&) {
    heard += '!';
  }
  return heard == "<assignment><Softmax>!" ? 0 : 1;
}
