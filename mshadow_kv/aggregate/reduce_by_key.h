/// \file
/// A reduction by key in one call.
#pragma once

#include "../expr/await.h"
#include "combine.h"

namespace mshadow {
namespace detail {

/// Reduces what Combine() left over in a map just large enough, and adds that to the results.
template <typename Reducer, typename Key, typename Value>
struct ReduceLeftovers {
  using Word = BitsOf<Key>;

  Leftovers<Word, Value> rest;
  Slot<Word, Value>* slots;  ///< Scratch: SlotsFor() the whole batch, and one more.
  Results<Key, Value> results;

  MSHADOW_XINLINE static int64_t SlotsFor(int64_t pairs) { return pairs + pairs / 2 + 1; }

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const int64_t left = rest.counts->left, done = rest.counts->done;
    // By tag, as the hashes of a few groups would crowd together.
    const SlotMap<Word, Value, Reducer> map{slots, SlotsFor(left), SlotsFor(left)};
    map.Clear(team);
    team.ForEach(left, [&](int64_t i) { map.Fold(rest.pairs.keys[i], rest.pairs.values[i]); });
    const int64_t count = map.Export(team, [&](int64_t j, Word tag, Value total) {
      results.Put(done + j, ReverseBytes(tag), total);
    });
    team.Once([&] { results.Close(done + count); });
  }
};

}  // namespace detail

namespace kv {

/// Writes each distinct key and the combination of its values, in no particular order, and their
/// number to the one element of `count`. Keys need not be sorted. `Reducer`, the types and the
/// varying order of floating-point sums are those of ReductionMap. It runs on the stream of `keys`,
/// and does not wait. If the results do not all fit, the outputs are filled and the stream throws
/// later.
/// \throws Error if shapes do not agree, or an output overlaps an input.
template <typename Reducer = red::sum, typename Device, typename Key, typename Value>
void ReduceByKey(const Tensor<Device, 1, Key>& keys, const Tensor<Device, 1, Value>& values,
                 Tensor<Device, 1, Key> keys_out, Tensor<Device, 1, Value> values_out,
                 Tensor<Device, 1, int64_t> count) {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  static_assert(detail::kFitsSlot<Value>, "values must be plain data of 4 or 8 bytes");
  using Program = detail::ReduceLeftovers<Reducer, Key, Value>;
  detail::Call<Device> call("kv::ReduceByKey", keys.stream_);
  const int64_t n = keys.size(0);
  detail::RequireReducible(call, keys, values);
  const auto hasher = detail::Hasher::Draw();
  const auto results =
      detail::Results<Key, Value>::Checked(call, keys_out, values_out, count, hasher);
  const auto require_apart = [&](const auto& input) {
    detail::RequireApart(call, "keys_out and an input", keys_out, input);
    detail::RequireApart(call, "values_out and an input", values_out, input);
  };
  require_apart(keys);
  require_apart(values);
  auto* slots =
      call.template Scratch<detail::Slot<detail::BitsOf<Key>, Value>>(Program::SlotsFor(n) + 1);
  const auto rest = detail::Combine<Reducer>(call, keys.dptr_, values.dptr_, n, hasher, results);
  detail::RunTeam(call, n, Program{rest, slots, results});
  call.Finish();
}

/// ReduceByKey() that waits, and returns the number of distinct keys.
template <typename Reducer = red::sum, typename Device, typename Key, typename Value>
int64_t ReduceByKey(const Tensor<Device, 1, Key>& keys, const Tensor<Device, 1, Value>& values,
                    Tensor<Device, 1, Key> keys_out, Tensor<Device, 1, Value> values_out) {
  return detail::AwaitCount("kv::ReduceByKey", keys.stream_, [&](const auto& count) {
    ReduceByKey<Reducer>(keys, values, keys_out, values_out, count);
  });
}

}  // namespace kv
}  // namespace mshadow
