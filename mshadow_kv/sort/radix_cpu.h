/// \file
/// The CPU's sort.
#pragma once

#include <utility>
#include <vector>

#include "../exec/packet.h"
#include "../exec/team.h"
#include "order.h"

namespace mshadow::detail {

/// Up to here, moving items costs less than clearing and summing the digit counts.
inline constexpr int64_t kInsertionItems = 48;

using DigitCounts = Packet<uint32_t, kRadix>;

template <typename Key, typename Value, typename Input>
void InsertionSort(const SortJob<Key, Value, Input>& job) {
  for (int64_t i = 0; i < job.n; ++i) {
    const Key key = KeyAt(job.input, i);
    const Value value = job.input.value(i);
    int64_t at = i;
    for (; at > 0 && job.order(key) < job.order(job.output.key(at - 1)); --at) {
      job.output.Put(at, job.output.key(at - 1), job.output.value(at - 1));
    }
    job.output.Put(at, key, value);
  }
}

/// Moves `n` pairs into the order of one digit, on `parts` threads.
template <typename Key, typename Value, typename Input>
void RadixPass(const Input& from, const Pairs<Key, Value>& to, int64_t n, const Digit<Key>& digit,
               int parts, DigitCounts* counts) {
  ForEachPart(parts, n, [=](int part, int64_t begin, int64_t end) {
    DigitCounts count{};
    for (int64_t i = begin; i < end; ++i) ++count[digit(KeyAt(from, i))];
    counts[part] = count;
  });
  uint32_t start = 0;
  for (int d = 0; d < kRadix; ++d) {
    for (int part = 0; part < parts; ++part) start += std::exchange(counts[part][d], start);
  }
  ForEachPart(parts, n, [=](int part, int64_t begin, int64_t end) {
    DigitCounts next = counts[part];
    const Digit<Key> digit_of = digit;  // A local copy cannot alias the stores.
    for (int64_t i = begin; i < end; ++i) {
      const Key key = KeyAt(from, i);
      to.Put(next[digit_of(key)]++, key, from.value(i));
    }
  });
}

/// `spare` has room for the job's pairs. With one part it allocates nothing and cannot throw.
template <typename Key, typename Value, typename Input>
void SortOnHost(const SortJob<Key, Value, Input>& job, const Pairs<Key, Value>& spare, int parts) {
  if (job.n <= kInsertionItems) return InsertionSort(job);
  DigitCounts one;
  std::vector<DigitCounts> several(parts > 1 ? parts : 0);
  DigitCounts* counts = parts > 1 ? several.data() : &one;
  RadixPass(job.input, job.Target(0, spare), job.n, {job.order, 0}, parts, counts);
  for (int pass = 1; pass < job.Passes(); ++pass) {
    RadixPass(job.Target(pass - 1, spare), job.Target(pass, spare), job.n, {job.order, pass}, parts,
              counts);
  }
}

template <typename Key, typename Value, typename Input>
void Sort(Call<cpu>& call, const SortJob<Key, Value, Input>& job) {
  RequireBatch(call, job.n);
  if (job.Skipped()) return;
  const ScratchScope::Frame frame(call);
  SortOnHost(job, job.Spare(call), ThreadsFor(job.n));
}

}  // namespace mshadow::detail
