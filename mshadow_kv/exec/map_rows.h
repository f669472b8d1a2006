/// \file
/// The loop that gives each row to a *team* of threads, which folds the row any number of times and
/// then writes it. Only the first pass over a row reads memory; the others find it in the caches.
///
/// A body is one of map.h with `FoldRow(team, y)`, which comes first and may call
/// `team.Fold<Folder>(src, y, cols)`, and `StoreRow(y)`, which one thread of the team calls. Each
/// thread has a copy of its own, to keep the row's results in.
#pragma once

#include "fold_rows.h"
#include "map.h"
#include "row_job.h"

#if MSHADOW_CUDA_KERNELS
#include "map_rows.cuh"
#endif

namespace mshadow::detail {

/// One thread, which shares a long row with any that are idle.
template <int n, bool long_rows>
struct HostRowTeam {
  bool packed;

  template <typename Folder, typename Src>
  MSHADOW_FORCE_INLINE auto Fold(const Src& src, int64_t y, int64_t cols) const {
    if constexpr (long_rows) {
      return FoldInParts<Folder>(src, y, cols, packed);
    } else {
      return FoldSpan<Folder, n>(src, y, 0, 0, cols, packed);
    }
  }

  template <typename Body>
  MSHADOW_FORCE_INLINE void Write(const Body& body, int64_t y, int64_t cols) const {
    if constexpr (long_rows) {
      ParallelFor(CeilDiv(cols, n), n, [&](int64_t begin, int64_t end) {
        MapSpan<n>(Body(body), y, begin * n, Min(cols, end * n), packed);
      });
    } else {
      MapSpan<n>(body, y, 0, cols, packed);
    }
  }

 private:
  template <typename Folder, typename Src>
  static auto FoldInParts(const Src& src, int64_t y, int64_t cols, bool packed) {
    constexpr int64_t kMostParts = 1024;  // Their states are on the stack.
    const int64_t span = Max(kTermsPerPart, CeilDiv(cols, kMostParts)), parts = CeilDiv(cols, span);
    typename Folder::State states[kMostParts];
    ParallelFor(parts, span, [&](int64_t begin, int64_t end) {
      const Src terms = src;
      for (int64_t part = begin; part < end; ++part) {
        states[part] =
            FoldSpan<Folder, n>(terms, y, 0, part * span, Min(cols, (part + 1) * span), packed);
      }
    });
    for (int64_t left = parts; left > 1; left -= left / 2) {
      for (int64_t i = 0; i < left / 2; ++i) Folder::Merge(states[i], states[left - 1 - i]);
    }
    return parts > 0 ? states[0] : Folder::Empty();
  }
};

template <typename Team, typename Body>
void MapRowsBy(Team team, int threads, const RowJob& job, const Body& shared) {
  ForEachPart(threads, job.rows, [&](int /*thread*/, int64_t begin, int64_t end) {
    Body body = shared;
    for (int64_t y = begin; y < end; ++y) {
      body.FoldRow(team, y);
      body.StoreRow(y);
      team.Write(body, y, job.cols);
    }
  });
}

/// `packed` says that the body's plans can load packets of `n`.
template <int n, typename Body>
void MapRows(Call<cpu>& /*call*/, const RowJob& job, bool packed, const Body& body) {
  const int threads = ThreadsFor(job.rows * job.widest);
  if (job.widest <= kTermsPerPart)
    return MapRowsBy(HostRowTeam<n, false>{packed}, threads, job, body);
  MapRowsBy(HostRowTeam<n, true>{packed}, job.rows < threads ? 1 : threads, job, body);
}

}  // namespace mshadow::detail
