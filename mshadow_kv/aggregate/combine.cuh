/// \file
/// Combine() on the GPU, in a table that takes all of a multiprocessor's shared memory.
#pragma once

#include "combine.h"
#include "combine_plan.cuh"
#include "group_tags.cuh"
#include "shared_table.cuh"

namespace mshadow::detail {

struct CombineTuning {
  static constexpr int kThreads = 1024;
  /// Pairs that a thread loads ahead; together they fill the memory's pipeline. Four of 16 bytes
  /// spill registers.
  static constexpr int kItems = 3;
  /// From this many lanes with one key, five shuffles beat their taking turns.
  static constexpr int kCrowd = 6;
  /// With this many copies of the table, too few lanes queue for a hot key to repay a vote.
  static constexpr int kAmpleCopies = 4;
  /// Of this many sets of homes for a hundred keys, one is nearly sure to have no collision.
  static constexpr uint32_t kFactors = 128;
  /// From spans of this length, trying those is worth its microsecond or two.
  static constexpr uint32_t kLongSpan = 1 << 16;
  /// Left for the kernel's own variables.
  static constexpr int kStaticBytes = 1024;
};

template <typename Reducer, typename Key, typename Value>
struct Combiner {
  using Word = BitsOf<Key>;
  using Table = SharedTable<Word, Value, 1>;
  static constexpr int kThreads = CombineTuning::kThreads, kItems = CombineTuning::kItems;

  Pairs<Word, Value> input, grouped;
  const CombinePlan* plan;
  const Word* sampled_keys;
  const Cut* cuts;
  uint32_t slots;  ///< A multiple of kThreads, and 32 of them at most.
  Hasher hasher;
  Leftovers<Word, Value> rest;
  Results<Key, Value> results;

  __device__ void Run() const {
    for (uint32_t slot = threadIdx.x; slot < slots; slot += kThreads) Free(Table(slots, 0), slot);
    AwaitEarlierWork();
    const CombinePlan chosen = *plan;
    const bool tagged = chosen.group_bytes > 0;
    const int copies = 1 << chosen.log_copies;
    const uint32_t factor =
        copies > 1 && chosen.tile >= CombineTuning::kLongSpan ? BestFactor(chosen) : 1;
    const Table first(slots, chosen.log_copies, factor);
    for (uint32_t span = blockIdx.x; span < chosen.spans; span += gridDim.x) {
      const Cut begin = cuts[span], end = cuts[span + 1];
      __syncthreads();
      const auto pairs = Global(tagged ? grouped : input).From(begin.at);
      if (chosen.buckets) {
        Absorb(pairs, end.at - begin.at, tagged, true, SharedTable<Word, Value, 4>(slots, 0));
      } else {
        Absorb(pairs, end.at - begin.at, tagged, copies < CombineTuning::kAmpleCopies,
               Table(slots, chosen.log_copies, factor, Lane() & (copies - 1)));
      }
      __syncthreads();
      if (copies > 1) MergeCopies(first, copies);
      Flush(first, begin.clean && end.clean && results.keys != nullptr);
    }
  }

 private:
  __device__ static void Free(const Table& table, uint32_t slot) {
    table.Tag(slot) = 0;
    table.Total(slot) = IdentityOf<Reducer, Value>();
  }

  /// The factor under which the fewest of a few keys share a home. A whole warp probes for any lane
  /// whose key is not at home, so three such keys in a hundred cost a third more time. The table
  /// must be empty: each warp borrows some of it for a bit for each home.
  __device__ uint32_t BestFactor(const CombinePlan& chosen) const {
    const auto factor_of = [](uint32_t trial) { return static_cast<uint32_t>(Mix(trial)) | 1; };
    const uint32_t homes = slots >> chosen.log_copies, words = homes / 32;
    uint32_t* taken = &DynamicShared<uint32_t>() + Warp() * words;
    __shared__ uint32_t best;
    if (threadIdx.x == 0) best = ~0U;
    __syncthreads();
    for (uint32_t trial = Warp(); trial < CombineTuning::kFactors; trial += kThreads / kWarpSize) {
      uint32_t collisions = 0;
      for (uint32_t i = Lane(); i < Min(chosen.sampled_keys, +CombinePlan::kFewKeys);
           i += kWarpSize) {
        const uint32_t home =
            HomeOf(Table::HashOf(hasher.TagOf(sampled_keys[i]), factor_of(trial)), homes);
        collisions += atomicOr(taken + home / 32, 1U << home % 32) >> home % 32 & 1;
      }
      __syncwarp();
      for (uint32_t word = Lane(); word < words; word += kWarpSize) taken[word] = 0;
      __syncwarp();
      collisions = WarpPrefixSum(collisions);
      if (Lane() == kWarpSize - 1) atomicMin(&best, collisions * CombineTuning::kFactors + trial);
    }
    __syncthreads();
    return factor_of(best % CombineTuning::kFactors);
  }

  struct Batch {
    Word words[kItems];
    Value values[kItems];
  };

  template <typename AnyTable>
  __device__ void Absorb(const Pairs<Word, Value>& pairs, uint32_t n, bool tagged, bool votes,
                         const AnyTable& table) const {
    const auto load = [&](uint32_t first) {
      Batch batch{};
      const auto own = pairs.From(int64_t{first} + threadIdx.x);
      const auto load_if = [&](const auto& exists) {
        MSHADOW_UNROLL
        for (int k = 0; k < kItems; ++k) {
          if (!exists(k)) continue;
          batch.words[k] = own.keys[k * kThreads];
          batch.values[k] = own.values[k * kThreads];
        }
      };
      // With tests, each load works out its address anew.
      int64_t{first} + kItems* kThreads <= n
          ? load_if([](int /*k*/) { return true; })
          : load_if([&](int k) { return first + k * kThreads + threadIdx.x < n; });
      return batch;
    };
    Batch next = load(0);
    for (uint32_t first = 0; first + Warp() * kWarpSize < n; first += kItems * kThreads) {
      Batch batch = next;
      next = load(first + kItems * kThreads);
      if (!tagged) {
        MSHADOW_UNROLL
        for (Word& word : batch.words) word = hasher.TagOf(word);
      }
      uint32_t spilled = 0;
      MSHADOW_UNROLL
      for (int k = 0; k < kItems; ++k) {
        bool has_pair = first + k * kThreads + threadIdx.x < n;
        if (votes) has_pair = CombineInWarp(has_pair, batch.words[k], &batch.values[k]);
        const uint32_t slot = has_pair ? table.Claim(batch.words[k]) : Table::kNowhere;
        __syncwarp();  // Or lanes go on in as many groups as they have lengths of probe.
        if (slot != Table::kNowhere) AtomicFold<Reducer>(&table.Total(slot), batch.values[k]);
        spilled |= uint32_t{has_pair && slot == Table::kNowhere} << k;
      }
      WarpAppend(&rest.counts->left, spilled, kItems, [&](int k, uint32_t place) {
        rest.pairs.Put(place, batch.words[k], batch.values[k]);
      });
    }
  }

  /// If many lanes have the first lane's tag, that lane takes their values over. Returns whether
  /// this lane still has a pair.
  __device__ static bool CombineInWarp(bool has_pair, Word tag, Value* value) {
    const bool same = (__shfl_sync(kWholeWarp, tag, 0) == tag) & has_pair;
    if (__popc(__ballot_sync(kWholeWarp, same)) < CombineTuning::kCrowd) return has_pair;
    Value total = same ? *value : IdentityOf<Reducer, Value>();
    MSHADOW_ROLLED
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      Reducer::Reduce(total, BitCast<Value>(__shfl_xor_sync(
                                 kWholeWarp, BitCast<BitsOf<Value>>(total), distance)));
    }
    if (Lane() == 0) *value = total;
    return Lane() == 0 || (has_pair && !same);
  }

  /// Moves what it can to the first copy.
  __device__ void MergeCopies(const Table& first, int copies) const {
    for (uint32_t slot = threadIdx.x; slot < slots && slot % copies != 0; slot += kThreads) {
      const uint32_t target = first.Claim(first.Tag(slot));
      if (target == Table::kNowhere) continue;
      AtomicFold<Reducer>(&first.Total(target), first.Total(slot));
      Free(first, slot);
    }
    __syncthreads();
  }

  /// Empties the table: into the results if its totals are `whole`.
  __device__ void Flush(const Table& table, bool whole) const {
    const int rounds = static_cast<int>(slots / kThreads);
    uint32_t used = 0;
    for (int k = 0; k < rounds; ++k)
      used |= (table.Tag(k * kThreads + threadIdx.x) != 0 ? 1U : 0) << k;
    BlockAppend(
        whole ? &rest.counts->done : &rest.counts->left, used, rounds, [&](int k, uint32_t place) {
          const uint32_t slot = k * kThreads + threadIdx.x;
          const Word tag = table.Tag(slot);
          const Value total = table.Total(slot);
          whole ? results.Put(place, ReverseBytes(tag), total) : rest.pairs.Put(place, tag, total);
          Free(table, slot);
        });
  }
};

template <typename Combiner>
__global__ void __launch_bounds__(CombineTuning::kThreads, 1) CombineKernel(Combiner combiner) {
  combiner.Run();
}

/// Totals that are known to be whole go to `results`, if those have keys.
template <typename Reducer, typename Key, typename Value>
Leftovers<BitsOf<Key>, Value> Combine(Call<gpu>& call, const Key* keys, const Value* values,
                                      int64_t n, Hasher hasher,
                                      const Results<Key, Value>& results) {
  using Word = BitsOf<Key>;
  using Bits = BitsOf<Value>;
  using Kernel = Combiner<Reducer, Key, Value>;
  constexpr int kThreads = CombineTuning::kThreads;
  constexpr size_t kSlotBytes = sizeof(Word) + sizeof(Value);
  const auto rest = Leftovers<Word, Value>::InScratch(call, n);
  call.Zero(rest.counts, sizeof(*rest.counts));
  if (n == 0) return rest;

  const size_t room =
      Attribute(call, cudaDevAttrMaxSharedMemoryPerBlockOptin) - CombineTuning::kStaticBytes;
  const auto slots =
      static_cast<uint32_t>(Min<size_t>(room / kSlotBytes / kThreads, 32) * kThreads);
  const int resident = ResidentBlocks(call, CombineKernel<Kernel>, kThreads, slots * kSlotBytes);
  const CombineSize size{
      n, static_cast<int>(Min<int64_t>(resident, CeilDiv(n, kThreads * CombineTuning::kItems))),
      slots};

  // As plain bits, so that all types of one size share the kernels that plan and group.
  const Pairs<Word, Value> input{reinterpret_cast<Word*>(const_cast<Key*>(keys)),
                                 const_cast<Value*>(values)};
  const ScratchScope::Frame frame(call);
  auto* plan = call.Scratch<CombinePlan>(1);
  const int64_t samples = Min(n, PlanCombine<Word>::kMostSamples);
  Word* sample = call.Scratch<Word>(samples);
  Word* sampled_keys = call.Scratch<Word>(CombinePlan::kFewKeys);
  RunTeam(call, samples,
          PlanCombine<Word>{input.keys, size, samples, sample, sampled_keys,
                            BatchSet<Word>(call, sample, samples, true), plan});

  const auto grouped = Pairs<Word, Value>::InScratch(call, size.MayGroup() ? n : 0);
  if (size.MayGroup()) {
    const auto as_bits = [](const Pairs<Word, Value>& pairs) {
      return Pairs<Word, Bits>{pairs.keys, reinterpret_cast<Bits*>(pairs.values)};
    };
    GroupTags<Word, Bits>(call, {as_bits(input), as_bits(rest.pairs), as_bits(grouped),
                                 static_cast<uint32_t>(n), hasher, &plan->group_bytes});
  }
  Cut* cuts = call.Scratch<Cut>(size.MostSpans() + 1);
  ForEach(call, size.MostSpans() + 1, FindCuts<Word>{plan, grouped.keys, n, cuts});
  Launch(call, CombineKernel<Kernel>, {size.blocks, kThreads, slots * kSlotBytes, true},
         Kernel{input, grouped, plan, sampled_keys, cuts, slots, hasher, rest, results});
  return rest;
}

}  // namespace mshadow::detail
