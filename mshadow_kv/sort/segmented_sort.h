/// \file
/// Sorts within segments, and within the rows of a matrix.
///
/// They are stable in both directions and order keys as SortByKey() does. They work in place, on
/// the stream of `keys`, do not wait, and take up to 2^32 - 2 keys.
#pragma once

#include "../expr/assign.h"
#include "segments.h"
#include "sort_by_key.h"

#if MSHADOW_CUDA_KERNELS
#include "segmented.cuh"
#endif

namespace mshadow {
namespace detail {

template <typename Key, typename Value, typename Segments>
void SortSegments(Call<cpu>& call, const Pairs<Key, Value>& pairs, int64_t n,
                  const Segments& segments, bool ascending) {
  const int64_t count = segments.count();
  for (int64_t s = 0; s < count; ++s) {
    if (!CheckSegment(segments, s, n, call.faults())) return;
  }
  const ScratchScope::Frame frame(call);
  const auto spare = Pairs<Key, Value>::InScratch(call, n);
  const auto length = [&](int64_t s) { return segments.offset(s + 1) - segments.offset(s); };
  const auto sort = [&](int64_t s, int parts) {
    const int64_t begin = segments.offset(s);
    SortOnHost(InPlace(pairs.From(begin), length(s), ascending), spare.From(begin), parts);
  };
  // A thread sorts the segments that begin in its share of the keys; all share those longer than
  // that.
  const int threads = ThreadsFor(n);
  const int64_t share = CeilDiv(n, threads);
  ForEachPart(threads, n, [&](int /*part*/, int64_t begin, int64_t end) {
    int64_t s = FirstReached(0, count, [&](int64_t at) { return segments.offset(at) >= begin; });
    for (; s < count && segments.offset(s) < end; ++s) {
      if (length(s) <= share) sort(s, 1);
    }
  });
  for (int64_t s = 0; s < count && threads > 1; ++s) {
    if (length(s) > share) sort(s, ThreadsFor(length(s)));
  }
}

template <typename Device, typename Key, typename Value, typename Offset>
void SortByOffsets(Call<Device>& call, const Tensor<Device, 1, Key>& keys, Value* values,
                   const Tensor<Device, 1, Offset>& offsets, bool ascending) {
  RequireTensors(call, keys, offsets);
  RequireBatch(call, keys.size(0));
  RequireBatch(call, offsets.size(0));
  RequireApart(call, "keys and offsets", keys, offsets);
  if (offsets.size(0) < 2) return;
  SortSegments(call, PairsOf<Device>(keys.dptr_, values), keys.size(0),
               OffsetSegments<Offset>{offsets.dptr_, offsets.size(0) - 1}, ascending);
  call.Finish();
}

/// Runs `change(data)` on the elements of `matrix` with no padding between rows.
template <typename Device, typename T, typename Change>
void Unpadded(Call<Device>& call, const Matrix<T>& matrix, const Change& change) {
  if (matrix.footprint().contiguous()) return change(matrix.data);
  const auto copy = Materialize(call, matrix, matrix.rows, matrix.cols);
  change(copy.data);
  AssignInPlace<sv::saveto>(call, matrix, copy, matrix.rows, matrix.cols);
}

template <typename Device, typename Key, typename Value>
void SortRows(Call<Device>& call, const Matrix<Key>& keys, Value* values, bool ascending) {
  const int64_t n = keys.rows * keys.cols;
  RequireBatch(call, n);
  if (n == 0) return;
  Unpadded(call, keys, [&](Key* data) {
    SortSegments(call, PairsOf<Device>(data, values), n, EqualSegments{keys.cols, keys.rows},
                 ascending);
  });
}

}  // namespace detail

namespace kv {

/// Sorts each segment [offsets[s], offsets[s + 1]) of `keys`; keys in no segment stay as they are.
/// Offsets that decrease or overrun are an error that the stream throws later. They touch no other
/// memory, but leave `keys` unspecified.
/// \throws Error if the tensors overlap.
template <typename Device, typename Key, typename Offset>
void SegmentedSort(Tensor<Device, 1, Key> keys, const Tensor<Device, 1, Offset>& offsets,
                   bool ascending = true) {
  detail::Call<Device> call("kv::SegmentedSort", keys.stream_);
  detail::SortByOffsets(call, keys, static_cast<detail::NoValue*>(nullptr), offsets, ascending);
}

/// SegmentedSort() by offsets, with `values` moving beside their keys.
/// \throws Error also if the lengths differ.
template <typename Device, typename Key, typename Value, typename Offset>
void SegmentedSort(Tensor<Device, 1, Key> keys, Tensor<Device, 1, Value> values,
                   const Tensor<Device, 1, Offset>& offsets, bool ascending = true) {
  detail::Call<Device> call("kv::SegmentedSort", keys.stream_);
  detail::RequirePairs(call, keys, values);
  detail::RequireApart(call, "values and offsets", values, offsets);
  detail::SortByOffsets(call, keys, values.dptr_, offsets, ascending);
}

/// Sorts each row of `keys`.
template <typename Device, typename Key>
void SegmentedSort(Tensor<Device, 2, Key> keys, bool ascending = true) {
  detail::Call<Device> call("kv::SegmentedSort", keys.stream_);
  detail::RequireTensors(call, keys);
  detail::SortRows(call, detail::PlanOf(keys), static_cast<detail::NoValue*>(nullptr), ascending);
}

/// Sorts each row of `keys`, with `values` moving beside their keys.
/// \throws Error if the shapes differ, or the tensors overlap.
template <typename Device, typename Key, typename Value>
void SegmentedSort(Tensor<Device, 2, Key> keys, Tensor<Device, 2, Value> values,
                   bool ascending = true) {
  detail::Call<Device> call("kv::SegmentedSort", keys.stream_);
  detail::RequirePairs(call, keys, values);
  detail::Unpadded(call, detail::PlanOf(values), [&](Value* data) {
    detail::SortRows(call, detail::PlanOf(keys), data, ascending);
  });
}

}  // namespace kv
}  // namespace mshadow
