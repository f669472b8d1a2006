/// \file
/// The terms of a group's backward pass, sorted by table and row.
///
/// A term's sort key is its table's *base* plus its row. After each table's rows comes one more
/// key, for its terms that have no row, so a table has the same stretch of the list before the
/// sort and after it.
#pragma once

#include "lookup.h"

namespace mshadow::detail {

/// One lookup's share of a backward pass. Its gradient starts at `first_row` of all of them.
template <typename Key, typename DType>
struct GradientPart {
  LookupView<Key, DType> lookup;
  uint32_t first_term, first_row;
};

/// Where one part's terms for one table go.
struct alignas(16) TermSpan {
  uint32_t shift;  ///< From a key's position to its term's.
  uint32_t base;   ///< The sort key of row 0.
  uint32_t none;   ///< That of no row.
  uint32_t stale;
};

/// By rank; the last item of each list is its end.
struct TableBounds {
  uint32_t *bases, *starts;
};

/// Lays out the terms, and then runs `for_table(rank, table)`.
template <typename Key, typename DType, typename ForTable>
struct PlaceTables {
  const GradientPart<Key, DType>* parts;
  uint32_t part_count;
  GroupView<Key, DType> group;
  TableBounds bounds;
  TermSpan* spans;  ///< For each part, one for each table and one for its spare keys.
  ForTable for_table;

  MSHADOW_XINLINE uint32_t KeysOf(uint32_t part, uint32_t t) const {
    const LookupRecord<Key>& record = parts[part].lookup.record;
    return (t < group.table_count ? record.TableStart(t + 1) : record.size) - record.TableStart(t);
  }

  /// The first of the rows that a table's keys may have, and how many there are.
  MSHADOW_XINLINE Run RowsOf(uint32_t rank) const {
    const MemberView<Key, DType>& member = group.ranked[rank];
    const LookupView<Key, DType>& lookup = parts[0].lookup;
    if (!lookup.partitioned) return {0, 0, static_cast<uint32_t>(member.header->occupancy.extent)};
    const uint32_t* starts = lookup.record.place_starts + member.table;
    return {0, starts[0], starts[1]};
  }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const uint32_t tables = group.table_count;
    const auto table_of = [&](int64_t rank) {
      return rank < tables ? group.ranked[rank].table : tables;
    };
    team.Scan(
        tables + 1,
        [&](int64_t rank) { return rank < tables ? RowsOf(rank).end - RowsOf(rank).begin + 1 : 0; },
        [&](int64_t rank, uint32_t before) { bounds.bases[rank] = before; });
    team.Scan(
        tables + 1,
        [&](int64_t rank) {
          uint32_t keys = 0;
          for (uint32_t part = 0; part < part_count; ++part) keys += KeysOf(part, table_of(rank));
          return keys;
        },
        [&](int64_t rank, uint32_t start) {
          const uint32_t t = table_of(rank), base = bounds.bases[rank];
          bounds.starts[rank] = start;
          for (uint32_t part = 0; part < part_count; ++part) {
            const LookupView<Key, DType>& lookup = parts[part].lookup;
            const uint32_t shift = start - lookup.record.TableStart(t);
            spans[part * (tables + 1) + t] =
                t == tables ? TermSpan{shift, base, base, 0}
                            : TermSpan{shift, base - RowsOf(rank).begin, bounds.bases[rank + 1] - 1,
                                       lookup.IsStale(t)};
            start += KeysOf(part, t);
          }
          if (t < tables) for_table(rank, t);
        });
  }
};

/// How terms name the gradient: by where their columns start, in units of 2^`shift` elements.
struct TermAddress {
  uint32_t pitch;
  int shift;
  bool aligned_columns;  ///< Whether the gradient is a copy that has those.
};

/// The input of the sort. Its values are the terms' rows if `terms` is null, and else positions.
template <typename Real>
struct UnsortedTerms {
  uint32_t *keys, *values;
  ScaledRow<Real>* terms;
  const uint32_t* largest_key;

  MSHADOW_XINLINE uint32_t key(int64_t i) const { return keys[i]; }
  MSHADOW_XINLINE uint32_t value(int64_t i) const {
    return terms != nullptr ? static_cast<uint32_t>(i) : values[i];
  }

  MSHADOW_XINLINE friend int PassesFor(const UnsortedTerms& input, int /*passes*/) {
    const uint32_t largest = *input.largest_key;
    return 1 + (largest >> kRadixBits != 0) + (largest >> 2 * kRadixBits != 0) +
           (largest >> 3 * kRadixBits != 0);
  }
};

/// What the gradient of key `i`'s row is a multiple of, weight aside: a row of its part's gradient.
template <typename Key, typename DType>
struct KeyTerm {
  const FeatureView<Key, DType>& feature;
  uint32_t row;
  uint32_t count;  ///< What that row is divided by.

  MSHADOW_XINLINE static KeyTerm Of(const LookupView<Key, DType>& lookup, int64_t i) {
    const LookupRecord<Key>& record = lookup.record;
    const uint32_t bag = record.bag_of[i];
    const auto [f, sample] = record.bags(bag);
    const FeatureView<Key, DType>& feature = lookup.group.features[f];
    if (!record.pooled) return {feature, record.SourceOf(i, f), 1};
    return {feature, static_cast<uint32_t>(sample), feature.mean ? record.CountOf(bag) : 1};
  }
};

template <typename Key, typename DType>
struct ListTerms {
  using Real = Accumulator<DType>;

  GradientPart<Key, DType> part;
  const TermSpan* spans;
  TermAddress address;
  UnsortedTerms<Real> out;
  uint32_t* arrivals;
  bool marks;  ///< Whether any table logs its changes.

  MSHADOW_XINLINE void operator()(int64_t i) const {
    List(i, [&](uint32_t table) { return spans[table]; });
  }

  template <typename SpanOf>
  MSHADOW_XINLINE void List(int64_t i, const SpanOf& span_of) const {
    const LookupView<Key, DType>& lookup = part.lookup;
    if ((part.first_term + i) % kPieceTerms == 0) arrivals[(part.first_term + i) / kPieceTerms] = 0;
    if (i >= lookup.used()) {
      const TermSpan span = span_of(lookup.group.table_count);
      return Put(span.shift + static_cast<uint32_t>(i), span.none, {0, 0});
    }
    const auto [feature, row, count] = KeyTerm<Key, DType>::Of(lookup, i);
    const TermSpan span = span_of(feature.table);
    const int32_t own = lookup.CurrentRow(i, feature, span.stale != 0);
    const uint32_t column = !lookup.record.pooled     ? 0
                            : address.aligned_columns ? feature.aligned_column
                                                      : feature.column;
    const Real scale =
        out.terms != nullptr ? static_cast<Real>(lookup.record.Weight(i)) / Max(count, 1U) : 1;
    Put(span.shift + static_cast<uint32_t>(i), own >= 0 ? span.base + own : span.none,
        {(part.first_row + row) * address.pitch + (column >> address.shift), scale});
    if (!marks || own < 0) return;
    const ChangeLog<Key>& changes = lookup.group.members[feature.table].changes;
    if (changes.active()) changes.Mark(own);
  }

  MSHADOW_XINLINE void Put(uint32_t at, uint32_t key, const ScaledRow<Real>& term) const {
    out.keys[at] = key;
    out.terms != nullptr ? void(out.terms[at] = term) : void(out.values[at] = term.row);
  }
};

/// PlaceTables and ListTerms in one launch, for one lookup in one table.
template <typename Key, typename DType, typename ForTable>
struct ListOneTable {
  ListTerms<Key, DType> terms;
  const DirectoryHeader<Key>* header;
  TableBounds bounds;
  ForTable for_table;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const LookupView<Key, DType>& lookup = terms.part.lookup;
    const auto extent = static_cast<uint32_t>(header->occupancy.extent);
    const bool stale = lookup.record.versions[0] != header->version + lookup.group.salt;
    terms.List(i, [&](uint32_t table) { return TermSpan{0, 0, extent + table, stale}; });
    if (i > 0) return;
    bounds.bases[0] = bounds.starts[0] = 0;
    bounds.bases[1] = extent + 1;
    bounds.starts[1] = lookup.used();
    for_table(0, 0);
  }
};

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
  CopyRows<DType>(call, from.rows, from.cols, PacksRows<Device>(to, from),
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
