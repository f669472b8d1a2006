/// \file
/// Checks on the arguments that tables and maps take.
#pragma once

#include "copy.h"

namespace mshadow::detail {

/// The data of an optional tensor, which is checked against `shape` unless it has no items.
template <typename Device, int dim, typename T>
T* Optional(const Call<Device>& call, const char* name, const Tensor<Device, dim, T>& tensor,
            const Shape<dim>& shape) {
  if (tensor.size(0) == 0) return nullptr;
  RequireShape(call, name, tensor, shape);
  return tensor.dptr_;
}

/// Checks an output that has an item for each key.
template <typename Device, typename Key, typename T>
void RequireItemEach(const Call<Device>& call, const char* name, const Tensor<Device, 1, Key>& keys,
                     const Tensor<Device, 1, T>& items) {
  RequireTensors(call, keys);
  RequireShape(call, name, items, keys.shape_);
  RequireApart(call, "the output and keys", items, keys);
}

/// Checks a tensor that has a row of `dim` elements for each key.
template <typename Device, typename Key, typename T>
void RequireRowEach(const Call<Device>& call, const char* name, const Tensor<Device, 1, Key>& keys,
                    const Tensor<Device, 2, T>& rows, int64_t dim) {
  RequireTensors(call, keys);
  RequireShape(call, name, rows, Shape2(keys.size(0), dim));
}

}  // namespace mshadow::detail
