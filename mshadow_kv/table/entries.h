/// \file
/// The tensors through which a kv::HashTable takes and hands out entries.
#pragma once

#include "../expr/arguments.h"
#include "directory.h"
#include "options.h"

namespace mshadow {
namespace kv {

/// Keys with all that a table holds for them, in no particular order. Only the first `count` items
/// are read or written. `values`, `scores` and `state` are optional, and otherwise as long as
/// `keys`.
template <typename Device, typename Key, typename DType>
struct Entries {
  Tensor<Device, 1, Key> keys{};         ///< The keys.
  Tensor<Device, 1, int64_t> count{};    ///< One element: the number of entries.
  Tensor<Device, 2, DType> values{};     ///< Their rows.
  Tensor<Device, 1, uint64_t> scores{};  ///< Their scores; see Eviction.
  Tensor<Device, 2, float> state{};      ///< Their optimizer state.
};

/// The optional arguments of a call that refreshes scores. Each tensor has an item for each key.
template <typename Device, typename Key, typename DType>
struct Extras {
  /// The keys' scores, for Eviction::kCustom alone. The last duplicate wins.
  Tensor<Device, 1, uint64_t> scores{};
  /// Set to whether the table holds each key afterwards. Given this, a refusal is no error.
  Tensor<Device, 1, bool> held{};
  /// Receives the entries that the call evicts, as they were.
  Entries<Device, Key, DType> evicted{};
  /// Lets FindOrInsertRows() rebalance as the other steps do, which voids earlier row numbers.
  bool rebalances = false;
};

}  // namespace kv

namespace detail {

/// Checks room for `n` entries, and adds scratch for their row numbers. With no `keys` nothing is
/// handed out.
template <typename Device, typename Key, typename DType>
Listing<Key> ListingFor(Call<Device>& call, const kv::Entries<Device, Key, DType>& entries,
                        index_t n, const kv::TableOptions& options) {
  const index_t length = entries.keys.size(0) == 0 ? 0 : n;
  Optional(call, "the entries' values", entries.values, Shape2(length, options.dim));
  Optional(call, "the entries' state", entries.state, Shape2(length, options.state_dim));
  const bool counted = length > 0 || entries.count.size(0) > 0;
  if (counted) RequireShape(call, "the entries' count", entries.count, Shape1(1));
  return {call.template Scratch<int32_t>(n),
          Optional(call, "the entries' keys", entries.keys, Shape1(n)),
          Optional(call, "the entries' scores", entries.scores, Shape1(length)),
          counted ? entries.count.dptr_ : call.template Scratch<int64_t>(1)};
}

}  // namespace detail
}  // namespace mshadow
