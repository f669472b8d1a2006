/// \file
/// What both devices' selections share. They select the `k` least *items*, each of which is a key's
/// rank and its position. No two of a row are equal, so the result does not depend on the method.
#pragma once

#include "../exec/divider.h"
#include "../expr/matrix.h"
#include "order.h"
#include "tagged.h"

namespace mshadow::detail {

template <typename Key>
using TagsOf = Tagged<sizeof(typename KeyOrder<Key>::Rank)>;

/// An item that follows every real one.
template <typename Tags>
MSHADOW_XINLINE auto LastItem() {
  return Tags::Make(kHighest<decltype(Tags::RankOf({}))>, kHighest<uint32_t>);
}

/// A plan of keys, as one of items.
template <typename Src, typename Key>
struct KeyItems {
  using Tags = TagsOf<Key>;

  Src src;
  KeyOrder<Key> order;

  template <int n>
  MSHADOW_XINLINE Packet<Key, n> Load(int64_t y, int64_t x) const {
    return src.template Load<n>(y, x);
  }

  MSHADOW_XINLINE auto ItemOf(Key key, int64_t x) const {
    return Tags::Make(order(key), static_cast<uint32_t>(x));
  }
};

/// The best items of each part of each row: what one round writes, and the next reads.
template <typename Tags_>
struct Candidates {
  using Tags = Tags_;
  using Item = typename Tags::Item;

  Item* items;
  int64_t per_row;

  template <int n>
  MSHADOW_XINLINE Packet<Item, 1> Load(int64_t y, int64_t x) const {
    return {{items[y * per_row + x]}};
  }

  MSHADOW_XINLINE static Item ItemOf(const Item& item, int64_t /*x*/) { return item; }
};

/// The *results* of a selection say which rows are `Wanted(y)`, and take the best items of each, in
/// order, by `Put(y, place, item)`. These want every row, and only its items' positions.
template <typename Tags, typename PutPosition>
struct SelectedPositions {
  PutPosition put;

  MSHADOW_XINLINE static bool Wanted(int64_t /*y*/) { return true; }
  MSHADOW_XINLINE void Put(int64_t y, int64_t place, const typename Tags::Item& item) const {
    put(y, place, Tags::TagOf(item));
  }
};

/// Rows cut into parts of `span`, and where the `k` best of each go: among the candidates if there
/// are any, and else to the results.
template <typename Tags, typename Results>
struct SelectionRound {
  int64_t rows, cols, k, span;
  Divider parts;
  Candidates<Tags> candidates;
  Results results;

  MSHADOW_XINLINE bool last() const { return candidates.items == nullptr; }

  MSHADOW_XINLINE void Give(int64_t y, int64_t part, int64_t place,
                            const typename Tags::Item& item) const {
    if (last()) return results.Put(y, place, item);
    candidates.items[y * candidates.per_row + part * k + place] = item;
  }
};

}  // namespace mshadow::detail
