/// \file
/// The lookups and gradients of one backward pass, joined so that one sort and one sum take them.
#pragma once

#include "terms.h"

namespace mshadow::detail {

/// Copies the gradient of the features of one width to their aligned columns.
template <typename Key, typename DType>
struct AlignColumnsRoute {
  GroupView<Key, DType> group;
  Matrix<DType> from, to;
  Divider features;
  uint32_t width;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const auto [sample, f] = features(i);
    const FeatureView<Key, DType>& feature = group.features[f];
    if (feature.width != width) return {};
    return {from.Row(sample) + feature.column, to.Row(sample) + feature.aligned_column};
  }
};

template <typename DType>
struct SameRowRoute {
  Matrix<DType> from, to;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const { return {from.Row(i), to.Row(i)}; }
};

template <typename Device, typename DType>
void CopyMatrix(const Call<Device>& call, const Matrix<DType>& to, const Matrix<DType>& from) {
  CopyRows<DType>(call, from.rows, from.cols, PacksRowsOf<Device>(from.cols, to, from),
                  SameRowRoute<DType>{from, to});
}

/// The lookups of one backward pass, all pooled or none, with their gradients.
template <typename Device, typename Key, typename DType>
class BackwardPass {
  using Real = Accumulator<DType>;
  using Layout = GroupLayout<Device, Key, DType>;

 public:
  explicit BackwardPass(const Layout& layout) : layout_(layout) {}

  void Add(const Call<Device>& call, const LookupView<Key, DType>& lookup,
           const Matrix<DType>& grad) {
    call.Require(parts.empty() || lookup.record.pooled == parts[0].lookup.record.pooled,
                 "some lookups are pooled, and some are not");
    RequireWithin(call, "the number of keys", size + lookup.record.size, 0, kMaxRows);
    RequireWithin(call, "the gradients' number of rows", rows_ + grad.rows, 0, kMaxRows);
    parts.push_back({lookup, static_cast<uint32_t>(size), static_cast<uint32_t>(rows_)});
    grads_.push_back(grad);
    size += lookup.record.size;
    rows_ += grad.rows;
    is_scaled |= lookup.record.pooled && (layout_.has_means || lookup.record.weights != nullptr);
  }

  /// Takes the scratch, and sorts. `upload` has `parts` first. Terms are kept by position if
  /// `is_scaled` is set.
  template <typename Second, typename ForTable>
  void Sort(Call<Device>& call, const Upload<GradientPart<Key, DType>, Second>& upload,
            const ForTable& for_table, bool marks) {
    SortListed(call, marks, [&](ListTerms<Key, DType> list) {
      const size_t tables = layout_.tables.size();
      auto* spans = call.template Scratch<TermSpan>(parts.size() * (tables + 1));
      upload.ThenRun(call, PlaceTables<Key, DType, ForTable>{
                               upload.first(), static_cast<uint32_t>(parts.size()), layout_.view(),
                               bounds, spans, for_table});
      for (size_t p = 0; p < parts.size(); ++p) {
        list.part = parts[p], list.spans = spans + p * (tables + 1);
        ForEach(call, list.part.lookup.record.size, list);
      }
    });
  }

  /// Sort() of one part that is not partitioned, in a group of one table, with nothing to upload.
  template <typename ForTable>
  void SortOneTable(Call<Device>& call, const ForTable& for_table, bool marks) {
    SortListed(call, marks, [&](const ListTerms<Key, DType>& list) {
      ForEach(
          call, size,
          ListOneTable<Key, DType, ForTable>{list, layout_.members[0].header, bounds, for_table});
    });
  }

  std::vector<GradientPart<Key, DType>> parts;
  int64_t size = 0;
  bool is_scaled = false;

  // What Sort() leaves.
  SortedBatch batch{};
  TableBounds bounds{};
  ScaledRow<Real>* terms = nullptr;
  Matrix<DType> source{};  ///< The gradients, with a row at each place where a term can start.

 private:
  /// `list_terms` gets the ListTerms of the first part, with no spans.
  template <typename Lister>
  void SortListed(Call<Device>& call, bool marks, const Lister& list_terms) {
    const int64_t tables = layout_.tables.size();
    const TermAddress address = JoinGradients(call);
    batch = ScratchBatch(call, size, kMaxBatch);
    bounds = {call.template Scratch<uint32_t>(tables + 1),
              call.template Scratch<uint32_t>(tables + 1)};
    terms = call.template Scratch<ScaledRow<Real>>(is_scaled ? size : 0);
    const ScratchScope::Frame frame(call);
    const UnsortedTerms<Real> unsorted{call.template Scratch<uint32_t>(size),
                                       call.template Scratch<uint32_t>(is_scaled ? 0 : size), terms,
                                       bounds.bases + tables};
    list_terms(ListTerms<Key, DType>{parts[0], nullptr, address, unsorted, batch.arrivals, marks});
    SortInto(call, batch, unsorted);
  }

  /// A row-wise rule's bits depend on how its sums move in packets. So where the gradient's own
  /// layout would forbid those of a table alone, or there are several, they are copied.
  TermAddress JoinGradients(Call<Device>& call) {
    const bool pooled = parts[0].lookup.record.pooled;
    const bool moves_columns = pooled && !Device::kDevCPU && !layout_.sums_are_aligned;
    Matrix<DType> all = grads_[0];
    if (all.rows == 1) all.stride = RoundUp(all.cols, layout_.kPacket);
    if (parts.size() > 1 || moves_columns ||
        !all.footprint().template PacksRows<Device>(static_cast<int>(layout_.sum_packet))) {
      const int64_t cols = moves_columns ? layout_.aligned_width : all.cols;
      all = ScratchMatrix<DType>(call, rows_, RoundUp(cols, layout_.kPacket));
      for (size_t p = 0; p < parts.size(); ++p) {
        const Matrix<DType> to{all.Row(parts[p].first_row), grads_[p].rows, all.cols, all.stride};
        moves_columns ? AlignColumns(call, to, grads_[p]) : CopyMatrix(call, to, grads_[p]);
      }
    }
    const int64_t columns = !pooled ? 0 : moves_columns ? layout_.kPacket : layout_.column_bits;
    const int shift = __builtin_ctzll(all.stride | columns);
    const int64_t pitch = all.stride >> shift;
    call.Require(pitch <= kMaxBatch / rows_, "the gradient of ", rows_, " rows, ", all.stride,
                 " elements apart, is too large for one call");
    source = {all.data, rows_ * pitch, layout_.widest, int64_t{1} << shift};
    return {static_cast<uint32_t>(pitch), shift, moves_columns};
  }

  void AlignColumns(const Call<Device>& call, const Matrix<DType>& to,
                    const Matrix<DType>& from) const {
    const int64_t features = layout_.features.size();
    for (const uint32_t width : layout_.widths) {
      CopyRows<DType>(
          call, from.rows * features, width, /*packed=*/false,
          AlignColumnsRoute<Key, DType>{layout_.view(), from, to, Divider(features), width});
    }
  }

  const Layout& layout_;
  std::vector<Matrix<DType>> grads_;
  int64_t rows_ = 0;
};

}  // namespace mshadow::detail
