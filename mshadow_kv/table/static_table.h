/// \file
/// The table that is built once and then only read.
#pragma once

#include "../exec/lock.h"
#include "../expr/arguments.h"
#include "../expr/await.h"
#include "../sort/sort_pairs.h"
#include "lookup.h"

namespace mshadow {
namespace detail {

/// The input of a sort of positions by their keys' tags.
template <typename Key>
struct TaggedPositions : Numbered<Key, uint32_t> {
  Hasher hasher;

  MSHADOW_XINLINE BitsOf<Key> key(int64_t i) const { return hasher.TagOf(this->keys[i]); }
};

/// Indexes each key under its last position.
template <typename Key>
struct IndexPositions {
  Index<Key> index;
  const Key* keys;
  Pairs<BitsOf<Key>, uint32_t> grouped;  ///< By their tags' low bytes.
  int64_t n;
  int64_t* size;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    index.Clear(team);
    // From the end, so that a hot key's later positions seldom need an atomic.
    const int64_t distinct = team.Count(n, [&](int64_t back) {
      const int64_t i = n - 1 - back;
      const Key key = index.hasher.template KeyOf<Key>(ReverseBytes(grouped.keys[i]));
      const Callers callers{};
      const bool is_new = grouped.values[i] != 0 && index.AddLast(keys, key, grouped.values[i]);
      callers.Meet();
      return is_new;
    });
    team.Once([&] {
      const bool first_is_alone = n > 0 && index.Find(keys[0]) == kNoRow;
      if (first_is_alone) index.Add(keys[0], 0);
      *size = distinct + first_is_alone;
    });
  }
};

template <typename Device, typename Key, typename DType>
class StaticTableWriter;

}  // namespace detail

namespace kv {

/// A table for serving: all its memory is taken at the start, and Init() sets all its entries.
///
/// Every value of `Key` is a legal key. A call runs on `keys.stream_`, or if that is null on the
/// table's stream, and does not wait unless it says so. Calls from several streams or threads are
/// safe: queries overlap, and Init() and Clear() are ordered against everything. Shapes that do not
/// agree, and memory running out, throw Error at once and change nothing.
template <typename Device, typename Key, typename DType = default_real_t>
class StaticTable {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  static_assert(detail::kIsNumber<DType>, "rows must be numbers");

 public:
  using Keys = Tensor<Device, 1, Key>;      ///< A batch of keys.
  using Values = Tensor<Device, 2, DType>;  ///< A row for each key.
  using Found = Tensor<Device, 1, bool>;    ///< Whether each key is present.

  /// An empty table for `capacity` rows of `dim` elements, on the GPU of `stream`, which must
  /// outlive it. A missing key reads as `default_value` in every column.
  /// \throws Error unless `dim` is positive and `capacity` within [0, 2^31 - 1].
  StaticTable(int64_t capacity, int64_t dim, DType default_value = DType(0),
              Stream<Device>* stream = nullptr)
      : lock_(detail::Call<Device>("StaticTable", stream), stream), capacity_(capacity), dim_(dim) {
    auto call = lock_.Write("StaticTable");
    detail::RequireWithin(call, "capacity", capacity, 0, detail::kMaxRows);
    detail::RequireWithin(call, "dim", dim, 1, detail::kMaxWidth);
    const auto block = [&](size_t bytes) {
      return detail::Block(call.name(), call.allocator(), bytes);
    };
    rows_ = block((capacity + 1) * dim * sizeof(DType));
    buckets_ = block(index().bucket_count * sizeof(detail::Bucket<Key>));
    size_ = block(sizeof(int64_t));
    Tensor<Device, 1, DType>(DefaultRow().data, Shape1(dim), call.stream()) = default_value;
    Empty(call);
  }

  /// Replaces the table's entries by these. The last duplicate wins.
  /// \throws Error if there are more keys, duplicates included, than capacity().
  void Init(const Keys& keys, const Values& values) {
    auto call = lock_.Write("StaticTable::Init", keys.stream_);
    const int64_t n = keys.size(0);
    detail::RequireRowEach(call, "values", keys, values, dim_);
    call.Require(n <= capacity_, n, " keys are more than the capacity of ", capacity_);
    detail::SecureTeam(call);
    const auto grouped = Group(call, keys);
    detail::RunTeam(
        call, capacity_,
        detail::IndexPositions<Key>{index(), keys.dptr_, grouped, n, size_.As<int64_t>()});
    detail::AssignPlan<sv::saveto>(call, detail::Matrix<DType>{rows_.As<DType>(), n, dim_, dim_},
                                   detail::PlanOf(values), n, dim_);
  }

  /// Copies each key's row to `out`. `found` is optional, and set to whether each key is present.
  void Query(const Keys& keys, const Values& out, const Found& found = {}) const {
    auto call = lock_.Read("StaticTable::Query", keys.stream_);
    detail::RequireRowEach(call, "out", keys, out, dim_);
    detail::RequireApart(call, "out and keys", out, keys);
    const detail::PlainFinder<Key> finder{index(), keys.dptr_,
                                          detail::Optional(call, "found", found, keys.shape_)};
    detail::CopyFound(call, finder,
                      detail::Matrix<DType>{rows_.As<DType>(), capacity_ + 1, dim_, dim_},
                      detail::PlanOf(out), DefaultRow());
  }

  /// Removes every key, and keeps the memory.
  void Clear() { Empty(lock_.Write("StaticTable::Clear")); }

  /// The number of distinct keys. It waits for the table's stream, and for its earlier calls.
  int64_t size() const {
    return detail::Await(lock_.Read("StaticTable::size"), size_.As<int64_t>());
  }

  /// The most keys that Init() takes.
  int64_t capacity() const { return capacity_; }
  /// The width of a row.
  int64_t dim() const { return dim_; }

 private:
  friend class detail::StaticTableWriter<Device, Key, DType>;

  /// Half full at most. At two thirds, queries of wide rows take a sixth longer.
  detail::Index<Key> index() const {
    return {buckets_.As<detail::Bucket<Key>>(), detail::Index<Key>::BucketsFor(capacity_, 50),
            hasher_};
  }

  /// It follows the others.
  detail::Matrix<DType> DefaultRow() const {
    return {rows_.As<DType>() + capacity_ * dim_, 1, dim_, 0};
  }

  /// Keys in the order of their buckets meet them in the cache, which saves 5% of an Init.
  /// The list borrows the old rows' memory where it fits that.
  auto Group(detail::Call<Device>& call, const Keys& keys) const {
    using Word = detail::BitsOf<Key>;
    using List = detail::Pairs<Word, uint32_t>;
    const int64_t n = keys.size(0);
    const bool fits = n * (sizeof(Word) + sizeof(uint32_t)) <= capacity_ * dim_ * sizeof(DType);
    const List list =
        fits ? List{rows_.As<Word>(), reinterpret_cast<uint32_t*>(rows_.As<Word>() + n)}
             : List::InScratch(call, n);
    Sort(call, detail::SortJob<Word, uint32_t, detail::TaggedPositions<Key>>{
                   {{keys.dptr_}, hasher_}, list, n, detail::KeyOrder<Word>(), detail::kRadixBits});
    return list;
  }

  void Empty(const detail::Call<Device>& call) {
    call.Zero(buckets_.As<void>(), buckets_.bytes());
    call.Zero(size_.As<void>(), size_.bytes());
  }

  detail::ObjectLock<Device> lock_;
  int64_t capacity_, dim_;
  detail::Hasher hasher_ = detail::Hasher::Draw();
  detail::Block rows_, buckets_, size_;
};

}  // namespace kv
}  // namespace mshadow
