/// \file
/// The table that aggregates values by key, across batches.
#pragma once

#include <cmath>

#include "../exec/lock.h"
#include "../expr/await.h"
#include "combine.h"

namespace mshadow {
namespace detail {

/// The programs of a kv::ReductionMap.
template <typename Key, typename Value, typename Reducer>
struct Reduction {
  using Word = BitsOf<Key>;
  using Map = SlotMap<Word, Value, Reducer>;

  struct Header {
    int64_t size;
    uint32_t refused;  ///< Set during an insert in which a key finds no slot.
  };

  struct Clear {
    Map map;
    Header* header;

    template <typename Team>
    MSHADOW_XINLINE void operator()(Team& team) const {
      map.Clear(team);
      team.Once([&] { *header = {}; });
    }
  };

  struct Insert {
    /// Many pairs come nearly in the order of their slots. A barrier after each stretch keeps the
    /// threads in one part of the map, which fits the L2 cache.
    static constexpr int64_t kStretch = 1 << 20;

    Map map;
    Header* header;
    Leftovers<Word, Value> rest;
    int64_t expected;
    FaultSink faults;

    template <typename Team>
    MSHADOW_XINLINE void operator()(Team& team) const {
      const int64_t left = rest.counts->left;
      int64_t added = 0;
      for (int64_t first = 0; first < left; first += kStretch) {
        const auto pairs = rest.pairs.From(first);
        added += team.Count(Min(left - first, int64_t{kStretch}), [&](int64_t i) {
          const Folded folded = map.Fold(ReverseBytes(pairs.keys[i]), pairs.values[i]);
          if (folded == Folded::kNowhere) AtomicStore(&header->refused, 1);
          return folded == Folded::kIntoNew;
        });
      }
      team.Once([&] {
        const int64_t size = header->size + added;
        if (header->refused != 0 || (added > 0 && size > expected))
          faults.Report(Fault::kTooManyKeys, size, expected);
        *header = {size, 0};
      });
    }
  };

  struct Find {
    Map map;
    Hasher hasher;
    const Key* keys;
    Value* out;
    bool* found;  ///< May be null.

    MSHADOW_XINLINE void operator()(int64_t i) const {
      Value total = IdentityOf<Reducer, Value>();
      const bool present = map.Find(hasher(keys[i]), &total);
      out[i] = total;
      if (found != nullptr) found[i] = present;
    }
  };

  struct Export {
    Map map;
    Results<Key, Value> results;

    template <typename Team>
    MSHADOW_XINLINE void operator()(Team& team) const {
      const int64_t count =
          map.Export(team, [&](int64_t j, Word hash, Value total) { results.Put(j, hash, total); });
      team.Once([&] { results.Close(count); });
    }
  };
};

}  // namespace detail

namespace kv {

/// A map in which the values inserted under a key combine, across any number of batches.
///
/// `Reducer` is red::sum, red::minimum, red::maximum, or a type with the same two static
/// `MSHADOW_XINLINE` functions: `SetInitValue(total)` gives the identity, and `Reduce(total,
/// value)` must be associative and commutative. **Values combine in no fixed order**, so the last
/// bits of floating-point sums may vary from run to run, and on the GPU float sums may treat
/// subnormal numbers as zero.
///
/// Every value of `Key` is a legal key. A call runs on `keys.stream_`, or if that is null on the
/// map's stream, and does not wait unless it says so. Calls from several streams or threads are
/// safe: reads overlap, and writes are ordered. Shapes that do not agree, and memory running out,
/// throw Error at once and change nothing.
template <typename Device, typename Key, typename Value, typename Reducer = red::sum>
class ReductionMap {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  static_assert(detail::kFitsSlot<Value>, "values must be plain data of 4 or 8 bytes");
  using Programs = detail::Reduction<Key, Value, Reducer>;

 public:
  using Keys = Tensor<Device, 1, Key>;      ///< A batch of keys.
  using Values = Tensor<Device, 1, Value>;  ///< A value for each key.
  using Found = Tensor<Device, 1, bool>;    ///< Whether each key is present.

  /// An empty map with `expected_keys / load_factor` slots, on the GPU of `stream`, which must
  /// outlive it. It never grows.
  /// \throws Error unless `expected_keys` is within [0, 2^31 - 1] and `load_factor` within
  /// [0.1, 0.9].
  explicit ReductionMap(int64_t expected_keys, Stream<Device>* stream = nullptr,
                        double load_factor = 0.5)
      : lock_(detail::Call<Device>("ReductionMap", stream), stream), expected_(expected_keys) {
    auto call = lock_.Write("ReductionMap");
    detail::RequireWithin(call, "expected_keys", expected_keys, 0, detail::kHighest<int32_t>);
    call.Require(0.1 <= load_factor && load_factor <= 0.9, "load_factor ", load_factor,
                 " is not within [0.1, 0.9]");
    map_.count = static_cast<int64_t>(static_cast<double>(expected_keys) / load_factor) + 1;
    // At the expected load, a probe is this long with a chance of about e^-64. The bound keeps the
    // time of an overfull map linear.
    map_.reach = static_cast<int64_t>(64 / (load_factor - 1 - std::log(load_factor)));
    slots_ = detail::Block(call.name(), call.allocator(), (map_.count + 1) * sizeof(*map_.slots));
    header_ = detail::Block(call.name(), call.allocator(), sizeof(*header()));
    map_.slots = static_cast<decltype(map_.slots)>(slots_.As<void>());
    Empty(call);
  }

  /// Combines each value with the total of its key. More distinct keys than expected are an error
  /// that the stream throws later. The map may then have refused some keys, but the totals of those
  /// that it holds are whole.
  void Insert(const Keys& keys, const Values& values) {
    auto call = lock_.Write("ReductionMap::Insert", keys.stream_);
    const int64_t n = keys.size(0);
    detail::RequireReducible(call, keys, values);
    const auto rest = detail::Combine<Reducer>(call, keys.dptr_, values.dptr_, n, hasher_, {});
    detail::RunTeam(call, n,
                    typename Programs::Insert{map_, header(), rest, expected_, call.faults()});
    call.Finish();
  }

  /// Writes the total of each key, or the identity if it is absent. `found` is optional.
  void Find(const Keys& keys, const Values& out, const Found& found = {}) const {
    auto call = lock_.Read("ReductionMap::Find", keys.stream_);
    detail::RequireItemEach(call, "out", keys, out);
    detail::ForEach(call, keys.size(0),
                    typename Programs::Find{map_, hasher_, keys.dptr_, out.dptr_,
                                            detail::Optional(call, "found", found, keys.shape_)});
  }

  /// Writes every key and its total, in no particular order, and their number to the one element
  /// of `count`. If they do not all fit, the outputs are filled and the stream throws later.
  void Export(const Keys& keys_out, const Values& values_out,
              const Tensor<Device, 1, int64_t>& count) const {
    auto call = lock_.Read("ReductionMap::Export", keys_out.stream_);
    detail::RunTeam(
        call, map_.count,
        typename Programs::Export{map_, detail::Results<Key, Value>::Checked(
                                            call, keys_out, values_out, count, hasher_)});
    call.Finish();
  }

  /// Export() that waits, and returns the number of keys.
  int64_t Export(const Keys& keys_out, const Values& values_out) const {
    return detail::AwaitCount("ReductionMap::Export", lock_.StreamFor(keys_out.stream_),
                              [&](const auto& count) { Export(keys_out, values_out, count); });
  }

  /// Removes every key, and keeps the memory.
  void Clear() {
    auto call = lock_.Write("ReductionMap::Clear");
    Empty(call);
  }

  /// The number of keys. It waits for the map's stream, and for the map's earlier calls.
  int64_t size() const { return detail::Await(lock_.Read("ReductionMap::size"), &header()->size); }

 private:
  typename Programs::Header* header() const { return header_.As<typename Programs::Header>(); }

  void Empty(detail::Call<Device>& call) {
    detail::RunTeam(call, map_.count, typename Programs::Clear{map_, header()});
  }

  detail::ObjectLock<Device> lock_;
  int64_t expected_;
  detail::Hasher hasher_ = detail::Hasher::Draw();
  detail::Block slots_, header_;
  typename Programs::Map map_{};
};

}  // namespace kv
}  // namespace mshadow
