/// \file
/// Algorithms of several parallel phases, written once for both devices.
///
/// A program is a functor whose `operator()(team)` is a series of the team's loops. Each loop ends
/// with a barrier, and all threads see the same results, so they all take the same branches. On the
/// GPU a whole program is one launch, and a phase that is skipped costs nothing.
#pragma once

#include <utility>

#include "atomic.h"
#include "for_each.h"

namespace mshadow::detail {

/// Counts and positions within a batch are 32 bits wide, and one value is kept to mean "none".
inline constexpr int64_t kMaxBatch = 0xfffffffe;

template <typename Device>
void RequireBatch(const Call<Device>& call, int64_t n) {
  call.Require(n <= kMaxBatch, n, " items are more than the ", kMaxBatch, " that one call takes");
}

/// The tests in flight that keep memory busy when each is a load or two of a plain scan.
inline constexpr int kScansInFlight = 8;

/// One of the values in a list, how many items are below it, and how many have it.
/// The GPU reads it in one access, which must not take in a neighbour.
struct alignas(16) Quantile {
  uint32_t value, below, count;
};

struct Confirmed {
  MSHADOW_XINLINE bool operator()(int64_t /*i*/) const { return true; }
};

// The bodies are hidden from nvcc's device pass, which compiles every program for every team.
class CpuTeam {
 public:
  /// Runs `body()` on one thread. No barrier follows.
  template <typename Body>
  MSHADOW_XINLINE void Once(const Body& body) const {
    body();
  }

  /// Runs `body(i)` for each i in [0, n).
  template <typename Body>
  MSHADOW_XINLINE void ForEach([[maybe_unused]] int64_t n,
                               [[maybe_unused]] const Body& body) const {
#ifndef __CUDA_ARCH__
    ForEachOnHost(n, body);
#endif
  }

  /// ForEach() that shares the barrier of the next loop, which must not depend on it.
  template <typename Body>
  MSHADOW_XINLINE void ForEachUnsynced(int64_t n, const Body& body) const {
    ForEach(n, body);
  }

  /// For a loop that stores one `value` in the words that its items name, some of them often.
  /// `Store(word, name, value)` spares most repeats, given a `name` below 2^31 for each word.
  struct RepeatedStores {
    template <typename T>
    MSHADOW_XINLINE void Store(T* word, uint32_t /*name*/, T value) const {
      if (AtomicLoad(word) != value) AtomicStore(word, value);
    }
  };

  /// How many i pass `test(i)`. With `in_flight` above 1 the GPU overlaps that many tests a thread,
  /// and may repeat some; otherwise each runs once.
  template <int in_flight = 1, typename Test>
  MSHADOW_XINLINE int64_t Count([[maybe_unused]] int64_t n,
                                [[maybe_unused]] const Test& test) const {
    uint32_t total = 0;
#ifndef __CUDA_ARCH__
    ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
      uint32_t count = 0;
      for (int64_t i = begin; i < end; ++i) count += test(i);
      AtomicAdd(&total, count);
    });
#endif
    return total;
  }

  /// The OR of the 32-bit `flags(i)`, which run as the tests of Count() do.
  template <int in_flight = 1, typename Flags>
  MSHADOW_XINLINE uint32_t Union([[maybe_unused]] int64_t n,
                                 [[maybe_unused]] const Flags& flags) const {
    uint32_t all = 0;
#ifndef __CUDA_ARCH__
    ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
      uint32_t seen = 0;
      for (int64_t i = begin; i < end; ++i) seen |= flags(i);
      AtomicOr(&all, seen);
    });
#endif
    return all;
  }

  /// The m-th lowest `byte_of(i)`, where results of kByteValues or more are left out. `counters`
  /// are kByteValues zeros.
  template <typename ByteOf>
  MSHADOW_XINLINE Quantile FindQuantile([[maybe_unused]] int64_t n, int64_t m, uint32_t* counters,
                                        [[maybe_unused]] const ByteOf& byte_of) const {
#ifndef __CUDA_ARCH__
    ParallelFor(n, kItemCost, [&](int64_t begin, int64_t end) {
      uint32_t own[kByteValues + 1] = {};
      for (int64_t i = begin; i < end; ++i) ++own[Min<uint32_t>(byte_of(i), kByteValues)];
      for (int value = 0; value < kByteValues; ++value) AtomicAdd(counters + value, own[value]);
    });
#endif
    Quantile bin{0, 0, counters[0]};
    while (bin.below + bin.count < m)
      bin = {bin.value + 1, bin.below + bin.count, counters[bin.value + 1]};
    return bin;
  }

  /// Runs `test(i)` as Count() does, and then `body(i, passed, before)` for each i, where `before`
  /// is how many lower i passed, and returns how many did. A body may run before the tests of
  /// higher i.
  template <int in_flight = 1, typename Test, typename Body>
  MSHADOW_XINLINE int64_t Enumerate([[maybe_unused]] int64_t n, [[maybe_unused]] const Test& test,
                                    [[maybe_unused]] const Body& body) const {
    int64_t total = 0;
#ifndef __CUDA_ARCH__
    for (int64_t first = 0; first < n; first += kSweep) {
      total = Sweep(first, Min(kSweep, n - first), total, test, body);
    }
#endif
    return total;
  }

  /// Runs `body(i, before)` for each i, where `before` is the sum of `size` over the lower i, and
  /// returns the total. Sums are modulo 2^32, and `size(i)` may run twice.
  template <typename Size, typename Body>
  MSHADOW_XINLINE uint32_t Scan([[maybe_unused]] int64_t n, [[maybe_unused]] const Size& size,
                                [[maybe_unused]] const Body& body) const {
    uint32_t total = 0;
#ifndef __CUDA_ARCH__
    for (int64_t i = 0; i < n; ++i) body(i, std::exchange(total, total + size(i)));
#endif
    return total;
  }

  /// Runs `test(i)` as Count() does, and `put(i, j)` for each i that passes, with distinct j from 0
  /// in any order. Returns how many passed. On a long list it is twice as fast as Enumerate().
  /// An i passes only if `confirm(i)` agrees, which may cost more, as it runs just after a `test`
  /// that has passed.
  template <int in_flight = 1, typename Test, typename Put, typename Confirm = Confirmed>
  MSHADOW_XINLINE int64_t Collect(int64_t n, const Test& test, const Put& put,
                                  const Confirm& confirm = {}) const {
    return Enumerate(
        n, [&](int64_t i) { return test(i) && confirm(i); },
        [&](int64_t i, bool passed, int64_t j) {
          if (passed) put(i, j);
        });
  }

 private:
  /// A sweep's results fit the stack, so that a program never fails halfway for want of memory.
  static constexpr int64_t kSweep = 1 << 16;
  static constexpr int kMostParts = kSweep * kItemCost / kWorkPerThread;

  template <typename Test, typename Body>
  static int64_t Sweep(int64_t first, int64_t n, int64_t total, const Test& test,
                       const Body& body) {
    bool passed[kSweep];
    int64_t starts[kMostParts];
    const int parts = ThreadsFor(n * kItemCost);
    ForEachPart(parts, n, [&](int part, int64_t begin, int64_t end) {
      int64_t count = 0;
      for (int64_t i = begin; i < end; ++i) count += passed[i] = test(first + i);
      starts[part] = count;
    });
    for (int part = 0; part < parts; ++part) total += std::exchange(starts[part], total);
    ForEachPart(parts, n, [&](int part, int64_t begin, int64_t end) {
      for (int64_t i = begin, before = starts[part]; i < end; before += passed[i++])
        body(first + i, passed[i], before);
    });
    return total;
  }
};

/// Makes sure of the scratch that RunTeam() takes, so that a call can fail before it changes
/// anything.
template <typename Device>
void SecureTeam(Call<Device>& call) {
  const ScratchScope::Frame frame(call);
  call.template Scratch<char>(1 << 16);
}

/// Runs `program` on as many threads as suit loops of `width` items. It may change its own
/// copy, alike on every thread.
template <typename Program>
void RunTeam(Call<cpu>& /*call*/, int64_t /*width*/, Program program) {
  CpuTeam team;
  program(team);
}

}  // namespace mshadow::detail

#if MSHADOW_CUDA_KERNELS
#include "team.cuh"
#endif
