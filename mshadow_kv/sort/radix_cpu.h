/// \file
/// The CPU's sort.
#pragma once

#include <utility>
#include <vector>

#include "../exec/packet.h"
#include "../exec/prefetch.h"
#include "../exec/team.h"
#include "order.h"

namespace mshadow::detail {

/// Up to here, moving items costs less than clearing and summing the digit counts.
inline constexpr int64_t kInsertionItems = 48;

/// Up to here, a pass writes to the caches, and prefetching would only add instructions.
inline constexpr int64_t kCachedItems = 1 << 20;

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

/// Counts digit `first.byte + b` of `from`'s keys in [begin, end) into `counts[b]`, for each `b`.
template <typename Key, typename Input, size_t... b>
void CountDigits(const Input from, int64_t begin, int64_t end, const Digit<Key> first,
                 DigitCounts* counts, std::index_sequence<b...> /*bytes*/) {
  for (int64_t i = begin; i < end; ++i) {
    const auto rank = first.order(KeyAt(from, i)) >> (first.byte * kRadixBits);
    (++counts[b][(rank >> (b * kRadixBits)) % kRadix], ...);
  }
}

/// Moves `n` pairs into the order of one digit, on `parts` threads, given each part's `counts`.
template <typename Key, typename Value, typename Input>
void MoveByDigit(const Input& from, const Pairs<Key, Value>& to, int64_t n, const Digit<Key>& digit,
                 int parts, DigitCounts* counts) {
  uint32_t start = 0;
  for (int d = 0; d < kRadix; ++d) {
    for (int part = 0; part < parts; ++part) start += std::exchange(counts[part][d], start);
  }
  ForEachPart(parts, n, [=](int part, int64_t begin, int64_t end) {
    DigitCounts next = counts[part];
    const Digit<Key> digit_of = digit;  // A local copy cannot alias the stores.
    for (int64_t i = begin; i < end; ++i) {
      const Key key = KeyAt(from, i);
      const uint32_t at = next[digit_of(key)]++;
      // The hardware follows a few streams of writes, and not one for each digit.
      if (n > kCachedItems) {
        PrefetchLine(to.keys + at, kAlignment);
        if constexpr (kHasValue<Value>) PrefetchLine(to.values + at, kAlignment);
      }
      to.Put(at, key, from.value(i));
    }
  });
}

/// `spare` has room for the job's pairs. With one part it allocates nothing and cannot throw.
template <typename Key, typename Value, typename Input>
void SortOnHost(const SortJob<Key, Value, Input>& job, const Pairs<Key, Value>& spare, int parts) {
  if (job.n <= kInsertionItems) return InsertionSort(job);
  // A single part holds the same keys in every pass, so one read counts for them all.
  constexpr int kMostPasses = RoundUp(sizeof(Key), 2);
  DigitCounts of_pass[kMostPasses] = {};
  if (parts == 1) {
    CountDigits<Key>(job.input, 0, job.n, {job.order, 0}, of_pass,
                     std::make_index_sequence<kMostPasses>());
  }
  std::vector<DigitCounts> of_part(parts > 1 ? parts : 0);
  const auto run = [&](const auto& from, int pass) {
    const Digit<Key> digit{job.order, pass};
    if (parts > 1) {
      ForEachPart(parts, job.n, [&](int part, int64_t begin, int64_t end) {
        DigitCounts counts{};
        CountDigits(from, begin, end, digit, &counts, std::index_sequence<0>());
        of_part[part] = counts;
      });
    }
    MoveByDigit(from, job.Target(pass, spare), job.n, digit, parts,
                parts > 1 ? of_part.data() : of_pass + pass);
  };
  run(job.input, 0);
  for (int pass = 1; pass < job.Passes(); ++pass) run(job.Target(pass - 1, spare), pass);
}

template <typename Key, typename Value, typename Input>
void Sort(Call<cpu>& call, SortJob<Key, Value, Input> job) {
  RequireBatch(call, job.n);
  if (job.Skipped()) return;
  job.bits = PassesFor(job.input, job.Passes()) * kRadixBits;
  const ScratchScope::Frame frame(call);
  SortOnHost(job, job.Spare(call), ThreadsFor(job.n));
}

}  // namespace mshadow::detail
