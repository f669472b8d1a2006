/// \file
/// The first step of a reduction by key: pairs with equal keys meet in small, private tables, so
/// that few are left for atomics on the device's memory.
#pragma once

#include <algorithm>

#include "../expr/arguments.h"
#include "../sort/order.h"
#include "slots.h"

namespace mshadow::detail {

/// Checks the input of a reduction.
template <typename Device, typename Key, typename Value>
void RequireReducible(const Call<Device>& call, const Tensor<Device, 1, Key>& keys,
                      const Tensor<Device, 1, Value>& values) {
  RequireTensors(call, keys);
  RequireShape(call, "values", values, keys.shape_);
  RequireBatch(call, keys.size(0));
}

/// Room for the results of a reduction.
template <typename Key, typename Value>
struct Results {
  Key* keys = nullptr;
  Value* totals = nullptr;
  int64_t room = 0;
  int64_t* count = nullptr;
  FaultSink faults;
  Hasher hasher{};  ///< That of the hashes that Put() takes.

  template <typename Device>
  static Results Checked(const Call<Device>& call, const Tensor<Device, 1, Key>& keys,
                         const Tensor<Device, 1, Value>& totals,
                         const Tensor<Device, 1, int64_t>& count, Hasher hasher) {
    RequireItemEach(call, "values_out", keys, totals);
    RequireShape(call, "count", count, Shape1(1));
    return {keys.dptr_, totals.dptr_, keys.size(0), count.dptr_, call.faults(), hasher};
  }

  MSHADOW_XINLINE void Put(int64_t j, BitsOf<Key> hash, Value total) const {
    if (j >= room) return;
    keys[j] = hasher.KeyOf<Key>(hash);
    totals[j] = total;
  }

  MSHADOW_XINLINE void Close(int64_t results) const {
    *count = Min(results, room);
    if (results > room) faults.Report(Fault::kShortOutput, results, room);
  }
};

/// What Combine() leaves.
template <typename Word, typename Value>
struct Leftovers {
  struct Counts {
    uint32_t left;
    uint32_t done;  ///< Keys whose totals went straight to the results, and so are not left over.
  };

  Pairs<Word, Value> pairs;  ///< Tags, which may repeat, with parts of their totals.
  Counts* counts;

  template <typename Device>
  static Leftovers InScratch(Call<Device>& call, int64_t n) {
    return {Pairs<Word, Value>::InScratch(call, n), call.template Scratch<Counts>(1)};
  }
};

/// A CPU thread's private table, which fits the L1 cache. A miss in it costs little.
template <typename Word, typename Value>
struct SmallTable {
  static constexpr uint32_t count = 1024, reach = 2;

  Word* tags;
  Value* totals;

  MSHADOW_XINLINE Word* Hash(uint32_t i) const { return tags + i; }
  MSHADOW_XINLINE Value* Total(uint32_t i) const { return totals + i; }
};

/// Each thread's table keeps the keys that came to it first, among which the hot ones will be.
template <typename Reducer, typename Key, typename Value>
Leftovers<BitsOf<Key>, Value> Combine(Call<cpu>& call, const Key* keys, const Value* values,
                                      int64_t n, Hasher hasher,
                                      const Results<Key, Value>& /*results*/) {
  using Word = BitsOf<Key>;
  constexpr uint32_t kSlots = SmallTable<Word, Value>::count, kGroup = 256;
  const auto rest = Leftovers<Word, Value>::InScratch(call, n);
  *rest.counts = {};
  ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
    Word tags[kSlots] = {}, group_tags[kGroup];
    Value totals[kSlots], group_totals[kGroup];
    std::fill_n(totals, kSlots, IdentityOf<Reducer, Value>());
    const SmallTable<Word, Value> table{tags, totals};
    uint32_t grouped = 0;
    const auto flush = [&] {
      const auto to = rest.pairs.From(AtomicAdd(&rest.counts->left, grouped));
      std::copy_n(group_tags, grouped, to.keys);
      std::copy_n(group_totals, std::exchange(grouped, 0), to.values);
    };
    const auto leave = [&](Word tag, Value total) {
      group_tags[grouped] = tag;
      group_totals[grouped] = total;
      if (++grouped == kGroup) flush();
    };
    for (int64_t i = begin; i < end; ++i) {
      const Word tag = hasher.TagOf(keys[i]);
      if (FoldInto<Reducer>(table, tag, values[i]) == Folded::kNowhere) leave(tag, values[i]);
    }
    for (uint32_t slot = 0; slot < kSlots; ++slot) {
      if (tags[slot] != 0) leave(tags[slot], totals[slot]);
    }
    flush();
  });
  return rest;
}

}  // namespace mshadow::detail

#if MSHADOW_CUDA_KERNELS
#include "combine.cuh"
#endif
