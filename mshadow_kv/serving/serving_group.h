/// \file
/// Many serving tables, looked up with the launches of one.
#pragma once

#include "../group/arrange.h"
#include "pool.h"
#include "serving_table.h"

namespace mshadow {
namespace detail {

/// A body for Map(): the row of each key, at the key's place in the batch.
template <typename Key, typename DType>
struct DecodeKeyRows {
  LookupView<Key, DType> lookup;
  const QuantizedMatrix<DType>* tables;  ///< For each feature.
  Matrix<DType> out;

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t i, int64_t x) const {
    if (i >= lookup.used()) return {};
    const int32_t row = lookup.record.rows[i];
    const auto rows = tables[lookup.record.bag_of[i]];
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

/// The TableGroup of ServingTables: it takes the same batches, and only finds. The tables may
/// differ in width and row type, and must outlive the group. Streams, locks, graphs and errors are
/// as for a TableGroup, except that the output of a bad batch is unspecified.
template <typename Device, typename Key, typename DType = default_real_t>
class ServingGroup {
 public:
  using Table = ServingTable<Device, Key>;                 ///< A member.
  using Feature = kv::Feature<Device, Key, DType, Table>;  ///< An input, and its table.
  using Values = Tensor<Device, 2, DType>;                 ///< An output.

  /// A group of these features, whose numbers are their places here. It does not wait.
  /// \throws Error if there is none, or one has no table.
  explicit ServingGroup(const std::vector<Feature>& features) : layout_("ServingGroup", features) {
    const detail::Call<Device> call("ServingGroup", layout_.home);
    std::vector<detail::QuantizedMatrix<DType>> rows(features.size());
    usual_sources_.resize(features.size());
    for (uint32_t number = 0; number < features.size(); ++number) {
      const uint32_t f = layout_.inner[number];
      rows[f] = detail::TableAccess<Table>::template Rows<DType>(*features[number].table);
      usual_sources_[f] = {number, Source::kUnknown, Source::kUnknown};
    }
    rows_ = {call, rows};
    sources_ = {call, usual_sources_};
    feature_at_ = {call, layout_.inner};
    has_had_long_bags_ = {call, std::vector<uint32_t>{0}};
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
    detail::RequireShape(
        call, "out", out,
        batch.pooled ? Shape2(batch.bags, width()) : Shape2(batch.keys.size(0), widest()));
    detail::RequireApart(call, "out and keys", out, batch.keys);
    batch.pooled ? Pool(call, checked, batch.lengths, detail::PlanOf(out))
                 : Decode(call, checked, batch.lengths, detail::PlanOf(out));
    call.Finish();
  }

 private:
  using Source = detail::FeatureSource;

  template <typename Lengths>
  void Pool(detail::Call<Device>& call, const detail::CheckedBatch<Key>& checked,
            const Lengths& lengths, const detail::Matrix<DType>& out) const {
    const auto count = static_cast<uint32_t>(checked.sources.size());
    detail::ServedBatch<Key, DType> batch{
        checked.view, layout_.view().features,   rows_.data(), feature_at_.data(),
        count,        has_had_long_bags_.data(), out};
    batch.sources = sources_.data();
    if (checked.sources != usual_sources_) {
      std::vector<uint32_t> feature_at(count);
      for (uint32_t f = 0; f < count; ++f) feature_at[checked.sources[f].place] = f;
      const detail::Upload upload(call, checked.sources, feature_at);
      upload.ThenRun(call, detail::NoProgram());
      batch.sources = upload.first(), batch.feature_at = upload.second();
    }
    detail::AddUpLengths<Device, Key>(call, lengths, &batch);
    detail::ServeBags(call, layout_, batch, checked.may_have_long_bags);
  }

  template <typename Lengths>
  void Decode(detail::Call<Device>& call, const detail::CheckedBatch<Key>& checked,
              const Lengths& lengths, const detail::Matrix<DType>& out) const {
    const detail::LookupView<Key, DType> lookup{
        layout_.view(),
        {call.template Scratch<int32_t>(checked.shape.Words()), checked.shape,
         layout_.counts_padding}};
    const detail::Upload upload(call, checked.sources, std::vector<char>());
    detail::Arrange(call, lengths, checked.view, upload, lookup, detail::KeyUse::kFind);
    const bool has_whole_packets = layout_.aligned_width == layout_.width;
    detail::Map<detail::kPacketSize<Device, DType>>(
        call, out.rows, out.cols, has_whole_packets && detail::PacksRows<Device>(out),
        detail::DecodeKeyRows<Key, DType>{lookup, rows_.data(), out});
  }

  detail::FeatureLayout<Device, Key, DType> layout_;
  detail::ConstantList<detail::QuantizedMatrix<DType>> rows_;
  /// Those of a batch in the group's order and without sizes, which so needs no upload.
  std::vector<Source> usual_sources_;
  detail::ConstantList<Source> sources_;
  detail::ConstantList<uint32_t> feature_at_, has_had_long_bags_;
};

}  // namespace kv
}  // namespace mshadow
