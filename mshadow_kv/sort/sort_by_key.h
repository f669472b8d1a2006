/// \file
/// Sorts of a whole tensor.
#pragma once

#include "../expr/tensor.h"
#include "sort_pairs.h"

namespace mshadow {
namespace detail {

/// The arrays of a sort in place. The GPU moves values as bits, so that one kernel serves all types
/// of a size.
template <typename Device, typename Key, typename Value>
auto PairsOf(Key* keys, Value* values) {
  static_assert(kIsNumber<Value> || !kHasValue<Value>, "values must be numbers");
  if constexpr (Device::kDevCPU || !kHasValue<Value>) {
    return Pairs<Key, Value>{keys, values};
  } else {
    return Pairs<Key, BitsOf<Value>>{keys, reinterpret_cast<BitsOf<Value>*>(values)};
  }
}

/// The checks on two tensors that are sorted together.
template <typename Device, typename Keys, typename Values>
void RequirePairs(const Call<Device>& call, const Keys& keys, const Values& values) {
  call.Require(keys.shape_ == values.shape_, "shapes ", keys.shape_, " and ", values.shape_,
               " differ");
  RequireTensors(call, keys, values);
  RequireApart(call, "the two tensors", keys, values);
}

}  // namespace detail

/// Sorts `keys` in place, and moves `values` with them, on the stream of `keys` and without
/// waiting. Equal keys keep their order in both directions. -0 equals +0, and a NaN is greatest
/// whatever its sign; every key keeps its bits.
/// \throws Error if the lengths differ, the two overlap, or there are over 2^32 - 2 keys.
template <typename Device, typename Key, typename Value>
void SortByKey(Tensor<Device, 1, Key> keys, Tensor<Device, 1, Value> values,
               bool is_ascend = true) {
  detail::Call<Device> call("SortByKey", keys.stream_);
  detail::RequirePairs(call, keys, values);
  const auto pairs = detail::PairsOf<Device>(keys.dptr_, values.dptr_);
  Sort(call, detail::InPlace(pairs, keys.size(0), is_ascend));
}

}  // namespace mshadow
