/// \file
/// How the GPU cuts a batch of pairs into spans whose distinct keys fit a block's shared memory.
/// A sample tells how many keys there are, and so by how many bytes of their tags to group them.
#pragma once

#include "../sort/batch_set.h"
#include "../sort/segments.h"

namespace mshadow::detail {

struct CombinePlan {
  /// Tables have copies only for this many keys or fewer.
  static constexpr uint32_t kFewKeys = 1024;

  int group_bytes;  ///< How many bytes of a tag name its group; 0 if the pairs are not grouped.
  uint32_t tile;    ///< About a span's length.
  uint32_t spans;
  bool buckets;    ///< Whether most pairs will find their key in a well-filled table.
  int log_copies;  ///< Of a block's table; copies spare few keys the conflicts between lanes.
  uint32_t sampled_keys;  ///< The distinct ones, of which the first kFewKeys are listed.
};

/// Where a span begins, and whether no key is on both sides of that.
struct alignas(8) Cut {
  uint32_t at, clean;
};

/// What a plan depends on that the host knows.
struct CombineSize {
  /// On an H100, a span is then one of the 256 groups of a byte.
  static constexpr int kSpansEach = 2;

  int64_t n;
  int blocks;
  uint32_t slots;  ///< In a block's table.

  /// Whether the tables could run short.
  __host__ __device__ bool MayGroup() const { return n > int64_t{blocks} * slots / 2; }
  /// A span of distinct keys, up to twice this long, fills two thirds of a table.
  __host__ __device__ int64_t ShortTile() const { return slots / 3; }
  int64_t MostSpans() const { return Max<int64_t>(kSpansEach * blocks, CeilDiv(n, ShortTile())); }
};

template <typename Key>
struct PlanCombine {
  /// Among as many keys as one byte's groups can take, this sample has some hundred repeats.
  static constexpr int64_t kMostSamples = 1 << 15;

  const Key* keys;
  CombineSize size;
  int64_t samples;
  Key *sample, *sampled_keys;
  BatchSet<Key> set;
  CombinePlan* plan;

  __device__ void operator()(GpuTeam& team) const {
    const float distinct = Estimate(team), slots = static_cast<float>(size.slots);
    team.Once([&] {
      CombinePlan chosen{};
      chosen.sampled_keys = plan->sampled_keys;
      int64_t tile = CeilDiv(size.n, size.blocks);
      // Long probes still cost less than a grouping pass, up to these loads.
      if (distinct <= 0.8F * slots || !size.MayGroup()) {
        // A copy for each lane that shared memory serves at once, each at most a sixteenth full.
        for (int copies = 1; copies * sizeof(Key) < 128 && 32 * copies * distinct <= slots;
             copies *= 2)
          ++chosen.log_copies;
      } else if (distinct <= 0.4F * slots * kByteValues) {
        chosen.group_bytes = 1;
        tile = Max(CeilDiv(tile, CombineSize::kSpansEach), CeilDiv(size.n, kByteValues));
      } else {
        chosen.group_bytes = 2;
        tile = size.ShortTile();
      }
      chosen.buckets = chosen.log_copies == 0 && chosen.group_bytes < 2;
      chosen.tile = tile;
      chosen.spans = CeilDiv(size.n, tile);
      *plan = chosen;
    });
  }

  /// The number of distinct keys, by Chao's estimate from those that a sample has once and twice.
  __device__ float Estimate(GpuTeam& team) const {
    // One from each stretch, at a random place, so that no period in the keys misleads.
    const int64_t stretch = size.n / samples;
    team.Once([&] { plan->sampled_keys = 0; });
    team.ForEach(samples, [&](int64_t i) {
      sample[i] = keys[i * stretch + HomeOf(Mix(i), stretch)];
      set.Clear(i, samples);
      set.Enlist(i);
    });
    const auto seen = static_cast<float>(team.Count(samples, [&](int64_t i) {
      if (!set.Add(i)) return false;
      const uint32_t j = AtomicAdd(&plan->sampled_keys, 1);
      if (j < CombinePlan::kFewKeys) sampled_keys[j] = sample[i];
      return true;
    }));
    const auto seen_times = [&](uint32_t times) {
      return static_cast<float>(team.Count(
          samples, [&](int64_t i) { return set.Leader(i) == i && set.Group(i).count == times; }));
    };
    const float once = seen_times(1), twice = once > 0 ? seen_times(2) : 0;
    return seen + once * once / (2 * (twice + 1));
  }
};

/// Moves the start of each tile to that of a group, if one is near. Where groups are as long as
/// tiles, looking both ways keeps any span from getting two.
template <typename Word>
struct FindCuts {
  const CombinePlan* plan;
  const Word* tags;
  int64_t n;
  Cut* cuts;

  __device__ void operator()(int64_t span) const {
    const uint32_t mask = (1U << 8 * plan->group_bytes) - 1;
    int64_t at = Min(n, span * plan->tile);
    bool clean = mask != 0;
    if (clean && 0 < at && at < n) {
      const int64_t begin = at - plan->tile / 2, end = Min<int64_t>(n, at + plan->tile * 3 / 4);
      const Word before = tags[begin - 1];
      const int64_t next =
          FirstReached(begin, end, [&](int64_t i) { return ((tags[i] ^ before) & mask) != 0; });
      clean = next < end;
      if (clean) at = next;
    }
    cuts[span] = {static_cast<uint32_t>(at), clean};
  }
};

}  // namespace mshadow::detail
