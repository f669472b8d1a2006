/// \file
/// The reduction of whole rows: a result for each index of a RowSplit's middle axis.
#pragma once

#include "fold.h"

namespace mshadow::detail {

template <typename Folder, typename State, int n>
MSHADOW_FORCE_INLINE State MergeAll(Packet<State, n> low, const Packet<State, n>& high) {
  for (int i = 0; i < n; ++i) Folder::Merge(low[i], high[i]);
  if constexpr (n == 1) {
    return low[0];
  } else {
    const auto halves = BitCast<Packet<Packet<State, n / 2>, 2>>(low);
    return MergeAll<Folder>(halves[0], halves[1]);
  }
}

/// The state of the terms [begin, end), which are `shift` columns further on in row `y`, on the
/// CPU.
template <typename Folder, int n, typename Src>
MSHADOW_FORCE_INLINE auto FoldSpan(const Src& src, int64_t y, int64_t shift, int64_t begin,
                                   int64_t end, bool packed) {
  auto state = Folder::Empty();
  if (packed && end - begin >= 2 * n) {
    // Two packets hide the latency of an addition.
    auto even = EmptyStates<Folder, n>(), odd = even;
    for (; begin + 2 * n <= end; begin += 2 * n) {
      FoldEach<Folder>(even, src.template Load<n>(y, begin + shift), begin, 1);
      FoldEach<Folder>(odd, src.template Load<n>(y, begin + shift + n), begin + n, 1);
    }
    state = MergeAll<Folder>(even, odd);
  }
  for (; begin < end; ++begin)
    Folder::Merge(state, Folder::Of(src.template Load<1>(y, begin + shift)[0], begin));
  return state;
}

/// A source, with the terms of each result numbered in row-major order.
template <typename Src, bool one_row>
struct RowTerms {
  Src src;
  RowSplit split;
  Divider cols;
  int64_t count;  ///< The terms of one result.

  template <int n>
  MSHADOW_XINLINE auto Load(int64_t result, int64_t term) const {
    if constexpr (one_row) {
      return src.template Load<n>(result, term);
    } else {
      const auto [row, x] = cols(term);
      return src.template Load<n>(split.Row(result, row), x);
    }
  }

  /// The state of the terms [begin, end), which are in one row.
  template <typename Folder, int n>
  MSHADOW_FORCE_INLINE auto Fold(int64_t result, int64_t begin, int64_t end, bool packed) const {
    const DivMod at = one_row ? DivMod{0, begin} : cols(begin);
    const int64_t y = one_row ? result : split.Row(result, at.quotient);
    return FoldSpan<Folder, n>(src, y, at.remainder - begin, begin, end, packed);
  }
};

/// A CPU thread folds this many terms at a stretch, which keeps their rounding short.
inline constexpr int64_t kTermsPerPart = 1 << 14;

inline int64_t RowParts(const Call<cpu>& /*call*/, int64_t /*results*/, int64_t terms) {
  return CeilDiv(terms, kTermsPerPart);
}

template <typename Folder, int n, typename Src, bool one_row, typename Sink>
void RunRows(const Call<cpu>& /*call*/, const RowTerms<Src, one_row>& shared, bool packed,
             const Sink& shared_sink) {
  const int64_t parts = shared_sink.parts, span = CeilDiv(shared.count, parts);
  ParallelFor(shared.split.extent * parts, span + 1, [&](int64_t first, int64_t last) {
    const auto terms = shared;
    const Sink sink = shared_sink;
    if (one_row && sink.partials == nullptr) {
      for (int64_t j = first; j < last; ++j)
        sink.sink(j, terms.template Fold<Folder, n>(j, 0, span, packed));
      return;
    }
    for (int64_t job = first; job < last; ++job) {
      const int64_t result = job / parts, part = job % parts;
      const int64_t end = Min(terms.count, (part + 1) * span);
      auto state = Folder::Empty();
      for (int64_t begin = part * span, stop = 0; begin < end; begin = stop) {
        stop = Min(end, (terms.cols(begin).quotient + 1) * terms.cols.divisor());
        Folder::Merge(state, terms.template Fold<Folder, n>(result, begin, stop, packed));
      }
      sink(result, part, state);
    }
  });
}

#if MSHADOW_CUDA_KERNELS
struct RowTuning : FoldTuning {
  /// A thread works on this many parts at once, so that even short rows fill the memory's pipeline.
  static constexpr int kJobs = 4;
  /// A lane's share of a short row. With fewer, shuffles dominate; with more, a row has so few
  /// lanes that a load uses only part of each cache line. Loads of half the size count as half.
  static constexpr int64_t kPacketsPerLane = 2, kSinglesPerLane = 8;
  /// A shorter part would not pay for the second launch.
  static constexpr int64_t kShortestPart = 1 << 12;
};

template <typename Folder, int n, typename Terms, typename Sink>
__global__ void __launch_bounds__(RowTuning::kThreads)
    FoldRowsKernel(Terms terms, Sink sink, Divider parts, int64_t span, int log_lanes) {
  constexpr int kJobs = RowTuning::kJobs;
  const int lane = static_cast<int>(threadIdx.x) & ((1 << log_lanes) - 1);
  const int groups = RowTuning::kThreads >> log_lanes;
  const int64_t first = int64_t{blockIdx.x} * kJobs * groups + (threadIdx.x >> log_lanes);
  const int64_t jobs = terms.split.extent * parts.divisor();
  DivMod job[kJobs];
  MSHADOW_UNROLL
  for (int k = 0; k < kJobs; ++k) job[k] = parts(Min(first + k * groups, jobs - 1));
  auto states = EmptyStates<Folder, kJobs>();
  AwaitEarlierWork();
  MSHADOW_ROLLED
  for (int64_t i = lane * n; i < span; i += n << log_lanes) {
    decltype(terms.template Load<n>(0, 0)) packets[kJobs];
    MSHADOW_UNROLL
    for (int k = 0; k < kJobs; ++k) {
      packets[k] = terms.template Load<n>(job[k].quotient,
                                          Min(job[k].remainder * span + i, terms.count - n));
    }
    MSHADOW_UNROLL
    for (int k = 0; k < kJobs; ++k) {
      const int64_t term = job[k].remainder * span + i;
      auto state = states[k];
      MSHADOW_UNROLL
      for (int e = 0; e < n; ++e) Folder::Merge(state, Folder::Of(packets[k][e], term + e));
      if (term < terms.count) states[k] = state;
    }
  }
  MergeLanes<Folder>(states, log_lanes);
  MSHADOW_UNROLL
  for (int k = 0; k < kJobs; ++k) {
    if (lane == 0 && first + k * groups < jobs) sink(job[k].quotient, job[k].remainder, states[k]);
  }
}

inline int64_t RowParts(const Call<gpu>& /*call*/, int64_t results, int64_t terms) {
  return Min(RowTuning::kBlocks * RowTuning::kJobs / results, terms / RowTuning::kShortestPart);
}

template <typename Folder, int n, typename Terms, typename Sink>
void RunRows(const Call<gpu>& call, const Terms& terms, bool packed, const Sink& sink) {
  const int width = packed && terms.cols.divisor() % n == 0 ? n : 1;
  const int64_t loads = CeilDiv(terms.count / width, sink.parts);
  constexpr size_t kItemBytes = sizeof(terms.template Load<1>(0, 0));
  const bool halved = kItemBytes == 2 && width < kPacketSize<gpu, int16_t>;
  const int64_t share =
      (width > 1 ? RowTuning::kPacketsPerLane : RowTuning::kSinglesPerLane) * (halved ? 2 : 1);
  const int log_lanes = Min(RowTuning::kLogThreads, CeilLog2(CeilDiv(loads, share)));
  const int64_t blocks =
      CeilDiv(terms.split.extent * sink.parts, RowTuning::kJobs * RowTuning::kThreads >> log_lanes);
  Launch(
      call,
      width == n ? FoldRowsKernel<Folder, n, Terms, Sink> : FoldRowsKernel<Folder, 1, Terms, Sink>,
      {blocks, RowTuning::kThreads, 0, true}, terms, sink, Divider(sink.parts), loads * width,
      log_lanes);
}
#endif

/// Runs `loop(part_sink)`, and then merges each result's parts. If `staged`, the sink is called
/// only once the loop has read all that it reads.
template <typename Folder, typename Device, typename Sink, typename Loop>
void FoldInParts(Call<Device>& call, int64_t results, int64_t parts, bool staged, const Sink& sink,
                 const Loop& loop) {
  using State = typename Folder::State;
  parts = Max<int64_t>(parts, 1);
  State* partials = parts > 1 || staged ? call.template Scratch<State>(results * parts) : nullptr;
  loop(PartSink<State, Sink>{sink, parts, partials});
  if (partials == nullptr) return;
  const RowTerms<Partials<State>, true> terms{
      {partials, parts}, {1, results, Divider()}, Divider(parts), parts};
  RunRows<MergeStates<Folder>, 1>(call, terms, true, PartSink<State, Sink>{sink, 1, nullptr});
}

/// Result `j` folds every element of the rows at index `j` of the split's middle axis; `one_row`
/// promises that there is one such row. `packed` says that `src` can load packets of `n`.
template <typename Folder, int n, bool one_row, typename Device, typename Src, typename Sink>
void FoldRows(Call<Device>& call, const Src& src, const RowSplit& split, int64_t cols, bool packed,
              bool staged, const Sink& sink) {
  const RowTerms<Src, one_row> terms{src, split, Divider(cols), split.others() * cols};
  FoldInParts<Folder>(call, split.extent, RowParts(call, split.extent, terms.count), staged, sink,
                      [&](const auto& parts) { RunRows<Folder, n>(call, terms, packed, parts); });
}

}  // namespace mshadow::detail
