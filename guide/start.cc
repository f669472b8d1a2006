// A first program: one step of training on raw ids. `make start` runs it.
#include <iostream>

#include "mshadow_kv/hash_table.h"

using namespace mshadow;
using namespace mshadow::expr;

template <typename xpu>
void Train(Tensor<xpu, 1, int64_t> ids, Tensor<xpu, 2> out) {
  kv::TableOptions options;
  options.dim = out.size(1);
  kv::HashTable<xpu, int64_t> table(options);  // xpu is cpu or gpu
  TensorContainer<xpu, 1, int32_t> rows(ids.shape_);
  table.FindOrInsertRows(ids, rows);  // any 64-bit ids, to row numbers
  table.Update(kv::Sgd(0.25), rows, kv::lookup(table, ids) - 1);
  out = kv::lookup(table, ids) * 100;  // one fused kernel
}

template <typename xpu>
void Run() {
  int64_t given[] = {7, -1, 7};
  float result[3] = {};
  const TensorContainer<xpu, 1, int64_t> ids(Shape1(3));
  const TensorContainer<xpu, 2> out(Shape2(3, 1));
  Copy(ids, Tensor<cpu, 1, int64_t>(given, ids.shape_));
  Train(ids, out);
  Copy(Tensor<cpu, 2>(result, out.shape_), out);
  std::cout << result[0] << ' ' << result[1] << ' ' << result[2] << '\n';  // 50 25 50
}

int main() try {
#ifdef __CUDACC__
  if (DeviceCount<gpu>() > 0) return Run<gpu>(), 0;
#endif
  Run<cpu>();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
