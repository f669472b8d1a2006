/// \file
/// The input of a kv::TableGroup: a bag of keys for each feature of each sample.
#pragma once

#include <vector>

#include "../expr/tensor.h"

namespace mshadow::kv {

/// All keys of a batch, feature by feature and within a feature bag by bag, as TorchRec lays them
/// out. Every feature has `bags` bags, one for each sample, and any of them may be empty. It is a
/// view, like a Tensor.
///
/// Give `offsets` or `lengths`. With neither, each feature's bags are of one length: its size over
/// `bags` or, without `sizes`, 1.
template <typename Device, typename Key, typename Offset = int64_t>
struct JaggedBatch {
  static_assert(std::is_integral_v<Offset> && std::is_signed_v<Offset> && sizeof(Offset) >= 4,
                "offsets and lengths must be signed integers of 32 or 64 bits");

  Tensor<Device, 1, Key> keys{};  ///< Up to 2^31 - 1 keys.
  index_t bags = 0;               ///< The number of samples.

  /// `features * bags + 1` offsets, which rise from 0 to the number of keys.
  Tensor<Device, 1, Offset> offsets{};
  /// `features * bags` lengths, which add up to the number of keys. They cost one more launch.
  Tensor<Device, 1, Offset> lengths{};
  /// Optional: a factor for each key's row.
  Tensor<Device, 1, float> weights{};

  // NOLINTBEGIN(readability-redundant-member-init): so that a brace list may leave them out.
  /// Optional: each feature's number of keys, in the batch's order. Without them a table has room
  /// for a step only if it has room for the keys of all features.
  std::vector<int64_t> sizes{};
  /// Optional: the group's number of each feature of the batch. No result depends on the order.
  std::vector<int> order{};
  // NOLINTEND(readability-redundant-member-init)

  /// Whether each bag gives a row. If not, each key does, as a sequence model needs.
  bool pooled = true;
  /// Whether the bags may end before the keys do, as they must in a buffer that a graph reuses.
  /// The remaining keys are left out.
  bool has_spare_keys = false;
};

}  // namespace mshadow::kv
