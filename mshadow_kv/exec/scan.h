/// \file
/// The running reduction along an axis.
///
/// A folder is one of fold.h whose `Merge` need not be commutative: terms keep their order. How
/// they are grouped depends on shapes and alignment alone, so the bits repeat. A *sink* has
/// `Store(y, x, states)`.
#pragma once

#include "fold.h"
#include "for_each.h"

#if MSHADOW_CUDA_KERNELS
#include "scan_rows.cuh"
#endif

namespace mshadow::detail {

/// The lines of a matrix: along the rows, or across them on a RowSplit's middle axis.
struct Lines {
  RowSplit split;
  int64_t cols;
  bool across;

  MSHADOW_XINLINE int64_t length() const { return across ? split.extent : cols; }
  MSHADOW_XINLINE int64_t count() const { return across ? split.others() * cols : split.extent; }
};

/// The states of the lines' parts: a row for each part, with a column for each line.
template <typename State>
struct PartStates {
  State* states;
  int64_t lines;

  template <int n>
  MSHADOW_XINLINE Packet<State, n> Load(int64_t part, int64_t line) const {
    return LoadPacket<n>(states + part * lines + line);
  }

  template <int n>
  MSHADOW_XINLINE void Store(int64_t part, int64_t line, const Packet<State, n>& packet) const {
    StorePacket(states + part * lines + line, packet);
  }
};

/// Item `i` takes one part of `n` adjacent lines. It leaves the part's total in `parts`, or else
/// starts from what is there and writes the running states.
template <typename Folder, int n, typename Src, typename Sink>
struct ScanPart {
  using State = typename Folder::State;

  Src src;
  Sink sink;
  Lines lines;
  Divider packets, per_row;
  int64_t span;
  PartStates<State> parts;
  bool exclusive, only_totals;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    constexpr int kInFlight = 4;  // With a thread for each item, it nears the speed of memory.
    const auto [part, packet] = packets(i);
    const DivMod line = per_row(packet);
    const int64_t end = Min(lines.length(), (part + 1) * span);
    const int64_t y = lines.across ? lines.split.Row(0, line.quotient) : packet;
    const int64_t x = lines.across ? line.remainder * n : 0;
    const int64_t down = lines.across ? lines.split.inner.divisor() : 0;
    const int64_t right = lines.across ? 0 : 1;
    // What came before joins each result last, so that small terms are not lost in a large sum.
    auto before = EmptyStates<Folder, n>(), running = before;
    if (!only_totals && part > 0) before = parts.template Load<n>(part, packet * n);
    for (int64_t first = part * span; first < end; first += kInFlight) {
      decltype(src.template Load<n>(0, 0)) terms[kInFlight];
      MSHADOW_UNROLL
      for (int j = 0; j < kInFlight; ++j) {
        const int64_t k = Min(first + j, end - 1);
        terms[j] = src.template Load<n>(y + k * down, x + k * right);
      }
      MSHADOW_UNROLL
      for (int j = 0; j < kInFlight; ++j) {
        const int64_t k = first + j;
        if (k >= end) break;
        auto result = before;
        const auto earlier = running;
        FoldEach<Folder>(running, terms[j], k, 0);
        FoldEach<MergeStates<Folder>>(result, exclusive ? earlier : running, k, 0);
        if (!only_totals) sink.Store(y + k * down, x + k * right, result);
      }
    }
    if (only_totals) parts.Store(part, packet * n, running);
  }
};

/// Reads lines of several parts twice: for the parts' totals, which it scans in turn, and to write.
template <typename Folder, typename Merger, int n, typename Device, typename Src, typename Sink>
void ScanInParts(Call<Device>& call, const Src& src, const Sink& sink, const Lines& lines,
                 bool exclusive) {
  // Across rows, parts this short give the GPU threads enough, and the next item on the CPU finds
  // the rest of their cache lines.
  const int64_t span = lines.across ? 64 : 4096;
  const int64_t count = lines.count(), parts = CeilDiv(lines.length(), span);
  ScanPart<Folder, n, Src, Sink> body{
      src,         sink,      lines, Divider(count / n), Divider(lines.cols / n), span,
      {{}, count}, exclusive, false};
  const auto run = [&] { ForEach(call, parts * count / n, body, Min(span, lines.length()) * n); };
  if (parts > 1) {
    body.parts.states = call.template Scratch<typename Folder::State>(parts * count);
    body.only_totals = true;
    run();
    ScanInParts<Merger, Merger, 1>(call, body.parts, body.parts,
                                   {{1, parts, Divider()}, count, true}, true);
    body.only_totals = false;
  }
  run();
}

/// Stores at each place the state of its line's terms up to it, and with it unless `exclusive`.
/// `packed` says that `src` and `sink` can move packets of `n`.
template <typename Folder, int n, typename Device, typename Src, typename Sink>
void Scan(Call<Device>& call, const Src& src, const Sink& sink, const Lines& lines, bool packed,
          bool exclusive) {
  packed = packed && lines.cols % n == 0;
#if MSHADOW_CUDA_KERNELS
  if constexpr (!Device::kDevCPU) {
    if (!lines.across)
      return ScanRows<Folder, n>(call, src, sink, lines.count(), lines.cols, packed, exclusive);
  }
#endif
  using Merger = MergeStates<Folder>;
  if (packed && lines.across)
    return ScanInParts<Folder, Merger, n>(call, src, sink, lines, exclusive);
  ScanInParts<Folder, Merger, 1>(call, src, sink, lines, exclusive);
}

}  // namespace mshadow::detail
