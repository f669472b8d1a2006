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

}  // namespace mshadow::detail
