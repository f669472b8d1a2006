/// \file
/// How the loops of a table's reads find rows.
#pragma once

#include "../exec/copy_rows.h"
#include "../expr/matrix.h"
#include "../sort/batch_set.h"
#include "directory.h"

namespace mshadow::detail {

/// A *finder* gives the row of position `i`, once. This one also keeps a HashTable's statistics.
template <typename Key>
struct CountingFinder {
  DirectoryHeader<Key>* header;
  const Key* keys;
  int64_t n;
  bool* found;    ///< May be null.
  int32_t* rows;  ///< May be null.

  MSHADOW_XINLINE int32_t operator()(int64_t i) const {
    const int32_t row = header->occupancy.index.Find(keys[i]);
    header->counters.Note(i, n, row != kNoRow);
    if (found != nullptr) found[i] = row != kNoRow;
    if (rows != nullptr) rows[i] = row;
    return row;
  }

  void Prefetch(int64_t i) const { header->occupancy.index.Prefetch(keys[i]); }
};

template <typename Key>
struct PlainFinder {
  Index<Key> index;
  const Key* keys;
  bool* found;  ///< May be null.

  MSHADOW_XINLINE int32_t operator()(int64_t i) const {
    const int32_t row = index.Find(keys[i]);
    if (found != nullptr) found[i] = row != kNoRow;
    return row;
  }

  void Prefetch(int64_t i) const { index.Prefetch(keys[i]); }
};

template <typename Finder, typename DType>
struct FindRoute {
  Finder finder;
  Matrix<DType> values, out;
  Matrix<DType> defaults;  ///< Null for zeros; a stride of 0 repeats one row.

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const int32_t row = finder(i);
    return {row != kNoRow ? values.Row(row) : defaults.Row(i), out.Row(i)};
  }

  friend void Prefetch(const FindRoute& route, int64_t i) { route.finder.Prefetch(i); }
};

/// Copies the row of each position to `out`.
template <typename Device, typename Finder, typename DType>
void CopyFound(const Call<Device>& call, const Finder& finder, const Matrix<DType>& values,
               const Matrix<DType>& out, const Matrix<DType>& defaults) {
  CopyRows<DType>(call, out.rows, out.cols, PacksRowsOf<Device>(out.cols, out, values, defaults),
                  FindRoute<Finder, DType>{finder, values, out, defaults});
}

/// The first `*count` rows of a listing.
template <typename T>
struct ListedRoute {
  const int32_t* rows;
  const int64_t* count;
  Matrix<T> table, out;

  MSHADOW_XINLINE RowMove<T> operator()(int64_t j) const {
    return j < *count ? RowMove<T>{table.Row(rows[j]), out.Row(j)} : RowMove<T>{};
  }
};

template <typename Device, typename Key, typename T>
void CopyListed(const Call<Device>& call, const Listing<Key>& listing, const Matrix<T>& table,
                const Matrix<T>& out) {
  if (out.rows == 0) return;
  CopyRows<T>(call, out.rows, out.cols, PacksRowsOf<Device>(out.cols, out, table),
              ListedRoute<T>{listing.rows, listing.count, table, out});
}

}  // namespace mshadow::detail
