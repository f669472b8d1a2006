/// \file
/// The search for each query's best rows. It bounds the merits of every strip, scores the rows of
/// the few strips with the highest bounds, and selects among those. Only a query for which another
/// strip's bound reaches its k-th best, as with many ties, goes through all the strips again.
#pragma once

#include "../sort/segments.h"
#include "../sort/top_k.h"
#include "../table/directory.h"
#include "bounds.h"

namespace mshadow::detail {

/// What one selection on the GPU can keep.
inline constexpr int64_t kMostNeighbours = 1024;

/// A merit and a key as an item of a selection: the best is the least, and of ties the lower key.
template <typename Key>
struct NeighbourOrder {
  using Tags = Tagged<8>;
  using Item = Tags::Item;

  KeyOrder<float> merits{/*ascending=*/false};
  KeyOrder<Key> keys{};

  MSHADOW_XINLINE Item ItemOf(float merit, Key key) const {
    const uint64_t rank = keys(key);
    return {uint64_t{merits(merit)} << 32 | rank >> 32, static_cast<uint32_t>(rank)};
  }

  /// The worst there is for LastItem().
  MSHADOW_XINLINE float MeritOf(const Item& item) const {
    return item < LastItem<Tags>() ? merits.KeyOf(item.rank >> 32) : -INFINITY;
  }
  MSHADOW_XINLINE Key KeyOf(const Item& item) const {
    using Rank = typename KeyOrder<Key>::Rank;
    return item < LastItem<Tags>() ? keys.KeyOf(static_cast<Rank>(item.rank << 32 | item.tag))
                                   : static_cast<Key>(-1);
  }
};

/// What the launches of a search share. Each matrix has a row for each query.
template <typename Key>
struct Search {
  using Tags = typename NeighbourOrder<Key>::Tags;
  using Item = typename Tags::Item;

  Scorer scorer;
  Column<Key> keys;
  NeighbourOrder<Key> order{};
  Matrix<float> bounds{};    ///< Null if every strip is chosen.
  Matrix<int32_t> chosen{};  ///< The strips with the highest bounds, in order.
  Matrix<Item> scored{};     ///< The best of the earlier rows, and then the rows of those strips.
  Matrix<Item> best{};

  MSHADOW_XINLINE Item ItemOf(int64_t y, int64_t x) const {
    const float merit = scorer.Merit(y, x);
    return IsNan(merit) ? LastItem<Tags>() : order.ItemOf(merit, keys[scorer.first + x]);
  }

  /// Whether a strip may have a row that belongs among `best`.
  MSHADOW_XINLINE bool MayImprove(int64_t y, int64_t strip) const {
    return bounds.Eval(y, strip) >= order.MeritOf(best.Eval(y, best.cols - 1));
  }
};

/// Sets the bit of excluded key `i`, if it is of one of the scorer's queries and rows.
template <typename Key>
struct Exclusions {
  const Key* keys;
  int64_t size;
  const int64_t* offsets;
  const Occupancy<Key>* occupancy;
  FaultSink faults;
  Matrix<uint32_t> bits{};
  int64_t first_query = 0, first_row = 0;

  MSHADOW_XINLINE int64_t offset(int64_t y) const { return offsets[y]; }

  MSHADOW_XINLINE void operator()(int64_t i) const {
    if (i < bits.rows) CheckSegment(*this, first_query + i, size, faults);
    if (i >= size || i < offset(first_query)) return;
    const int64_t y = FirstReached(
        0, bits.rows, [&](int64_t each) { return offset(first_query + each + 1) > i; });
    const int64_t x = y < bits.rows ? occupancy->index.Find(keys[i]) - first_row : -1;
    if (x >= 0 && x < 32 * bits.cols) AtomicOr(bits.Row(y) + x / 32, 1U << x % 32);
  }
};

struct ChooseStrip {
  Matrix<int32_t> chosen;

  MSHADOW_XINLINE void operator()(int64_t y, int64_t place, int64_t strip) const {
    chosen.REval(y, place) = static_cast<int32_t>(strip);
  }
};

/// Fills `scored`.
template <typename Key>
struct ScoreChosen {
  Search<Key> search;
  Divider per_query;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [y, place] = per_query(i);
    const int64_t x = place - search.best.cols;
    auto& item = search.scored.REval(y, place);
    if (x < 0) {
      item = search.scorer.first > 0 ? search.best.Eval(y, place)
                                     : LastItem<typename Search<Key>::Tags>();
    } else if (search.bounds.data == nullptr) {
      item = search.ItemOf(y, x);
    } else {
      const int64_t strip = search.chosen.Eval(y, x / kStripRows);
      item = search.ItemOf(y, strip * kStripRows + x % kStripRows);
    }
  }
};

/// As items of a selection, the best of the earlier rows, and then every row that may improve.
template <typename Key>
struct RemainingItems {
  using Tags = typename Search<Key>::Tags;
  using Item = typename Tags::Item;

  Search<Key> search;

  template <int n>
  MSHADOW_XINLINE Packet<Item, 1> Load(int64_t y, int64_t place) const {
    const int64_t x = place - search.best.cols;
    if (x < 0) return {{search.scored.Eval(y, place)}};
    return {{search.MayImprove(y, x / kStripRows) ? search.ItemOf(y, x) : LastItem<Tags>()}};
  }

  MSHADOW_XINLINE static Item ItemOf(const Item& item, int64_t /*place*/) { return item; }
};

/// The results of a selection. A query's are written only once all its items have been read.
template <typename Key>
struct BestItems {
  Search<Key> search;
  bool again;  ///< Whether `best` has those of the chosen strips.

  MSHADOW_XINLINE bool Wanted(int64_t y) const {
    return !again || search.MayImprove(y, search.chosen.Eval(y, search.chosen.cols - 1));
  }
  MSHADOW_XINLINE void Put(int64_t y, int64_t place, const typename Search<Key>::Item& item) const {
    search.best.REval(y, place) = item;
  }
};

/// How many strips are scored for the best `k`. Beyond `k`, they allow for bounds that are loose.
inline int64_t StripsToChoose(int64_t k) { return Min(kMostNeighbours, k + k / 2 + 8); }

/// Brings `search.best` up to date with so many `strips`, from the scorer's first row on.
template <typename Device, typename Key>
void SearchStrips(Call<Device>& call, Search<Key> search, int64_t strips) {
  using Tags = typename Search<Key>::Tags;
  const int64_t queries = search.best.rows, k = search.best.cols;
  const int64_t chosen = Min(strips, StripsToChoose(k)), scored = k + chosen * kStripRows;
  search.scored = ScratchMatrix<typename Tags::Item>(call, queries, scored);
  if (chosen < strips) {
    search.bounds = ScratchMatrix<float>(call, queries, strips);
    search.chosen = ScratchMatrix<int32_t>(call, queries, chosen);
    BoundStrips(call, search.scorer, search.bounds);
    SelectInRounds<1>(call, KeyItems<Matrix<float>, float>{search.bounds, search.order.merits},
                      false, queries, strips, chosen,
                      SelectedPositions<TagsOf<float>, ChooseStrip>{{search.chosen}});
  }
  ForEach(call, queries * scored, ScoreChosen<Key>{search, Divider(scored)},
          kItemCost + search.scorer.rows.cols);
  SelectInRounds<1>(call, Candidates<Tags>{search.scored.data, scored}, false, queries, scored, k,
                    BestItems<Key>{search, /*again=*/false});
  if (chosen == strips) return;
  SelectInRounds<1>(call, RemainingItems<Key>{search}, false, queries, k + strips * kStripRows, k,
                    BestItems<Key>{search, /*again=*/true});
}

}  // namespace mshadow::detail
