/// \file
/// Many serving tables, looked up with the launches of one.
#pragma once

#include "../group/arrange.h"
#include "../group/pool.h"
#include "serving_table.h"

namespace mshadow {
namespace detail {

/// A lookup whose rows are quantized.
template <typename Key, typename DType>
struct ServingLookup : LookupView<Key, DType> {
  const QuantizedMatrix<DType>* tables;

  MSHADOW_XINLINE QuantizedMatrix<DType> RowsOf(const FeatureView<Key, DType>& feature) const {
    return tables[feature.table];
  }
};

/// A body for Map(): the row of each key, at the key's place in the batch.
template <typename Key, typename DType>
struct DecodeKeyRows {
  ServingLookup<Key, DType> lookup;
  Matrix<DType> out;

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t i, int64_t x) const {
    if (i >= lookup.used()) return {};
    const int32_t row = lookup.record.rows[i];
    const auto rows = lookup.RowsOf(lookup.group.features[lookup.record.bag_of[i]]);
    return row >= 0 && x < rows.cols ? rows.template Load<n>(row, x) : Packet<DType, n>{};
  }

  template <int n>
  MSHADOW_XINLINE void Store(int64_t i, int64_t x, const Packet<DType, n>& packet) const {
    out.Store(i < lookup.used() ? lookup.record.SourceOf(i, lookup.record.bag_of[i]) : i, x,
              packet);
  }
};

}  // namespace detail

namespace kv {

/// The TableGroup of ServingTables: it takes the same batches through the same kernels, and only
/// finds. The tables may differ in width and row type, and must outlive the group. Streams, locks,
/// graphs and errors are as for a TableGroup.
template <typename Device, typename Key, typename DType = default_real_t>
class ServingGroup {
 public:
  using Table = ServingTable<Device, Key>;                 ///< A member.
  using Feature = kv::Feature<Device, Key, DType, Table>;  ///< An input, and its table.
  using Values = Tensor<Device, 2, DType>;                 ///< An output.

  /// A group of these features, whose numbers are their places here. It does not wait.
  /// \throws Error if there is none, or one has no table.
  explicit ServingGroup(const std::vector<Feature>& features) : layout_("ServingGroup", features) {
    std::vector<detail::QuantizedMatrix<DType>> rows;
    for (const Table* table : detail::TablesOf(features))
      rows.push_back(detail::TableAccess<Table>::template Rows<DType>(*table));
    rows_ = {detail::Call<Device>("ServingGroup", layout_.home), rows};
  }

  /// The columns of a pooled output: the sum of the features' widths.
  index_t width() const { return static_cast<index_t>(layout_.width); }
  /// The columns of an output that is not pooled: the greatest width of any table.
  index_t widest() const { return static_cast<index_t>(layout_.widest); }

  /// TableGroup::Find(). Into floats, it gives the bits of that call on the decoded rows. In an
  /// output that is not pooled, the columns past a key's own are zeros.
  template <typename Offset>
  void Find(const JaggedBatch<Device, Key, Offset>& batch, const Values& out) const {
    detail::LockedCall<Device, detail::Intent::kRead> call(
        "ServingGroup::Find", batch.keys.stream_ ? batch.keys.stream_ : layout_.home,
        *layout_.lock);
    const auto checked = detail::CheckBatch(call, layout_, batch);
    const LookupShape& shape = checked.shape;
    detail::RequireShape(
        call, "out", out,
        batch.pooled ? Shape2(batch.bags, width()) : Shape2(batch.keys.size(0), widest()));
    detail::RequireApart(call, "out and keys", out, batch.keys);
    const detail::ServingLookup<Key, DType> lookup{
        {layout_.view(),
         {call.template Scratch<int32_t>(shape.Words()), shape, layout_.counts_padding}},
        rows_.data()};
    const auto tree = detail::TreeForBags(call, layout_, shape.keys, checked.may_have_long_bags);
    const detail::Upload upload(call, checked.sources, std::vector<char>());
    detail::Arrange(call, batch.lengths, checked.view, upload, lookup, detail::KeyUse::kFind, {},
                    tree.arrivals);
    const auto to = detail::PlanOf(out);
    if (batch.pooled) {
      detail::WritePooled(call, layout_, lookup, to, tree);
    } else {
      detail::Map<kPacket>(call, to.rows, to.cols,
                           HasWholePackets() && detail::PacksRows<Device>(to),
                           detail::DecodeKeyRows<Key, DType>{lookup, to});
    }
    call.Finish();
  }

 private:
  static constexpr int kPacket = detail::kPacketSize<Device, DType>;

  bool HasWholePackets() const { return layout_.aligned_width == layout_.width; }

  detail::FeatureLayout<Device, Key, DType> layout_;
  detail::ConstantList<detail::QuantizedMatrix<DType>> rows_;
};

}  // namespace kv
}  // namespace mshadow
