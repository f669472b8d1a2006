/// \file
/// The softmax of rows that are short enough to be read from memory only once.
#pragma once

#include "../core/exponential.h"
#include "../expr/reduce.h"

namespace mshadow::detail {

/// It fits a CPU's L2 cache, or the registers of a GPU's block.
template <typename DType>
inline constexpr int64_t kLongestSoftmaxRow = (1 << 16) / sizeof(Accumulator<DType>);

/// A maximum that may skip NaN, which reaches the result through the sum anyway.
template <typename Real>
struct FoldPeak : FoldValues<red::maximum, Real> {
  MSHADOW_XINLINE static void Merge(Real& state, Real other) {
    state = state > other ? state : other;
  }
};

template <typename Real>
using FoldTotal = FoldValues<red::sum, Real>;

template <typename DType>
void SoftmaxRows(Call<cpu>& call, const Matrix<DType>& dst, const Matrix<DType>& src) {
  using Real = Accumulator<DType>;
  constexpr int kPacket = kPacketSize<cpu, Real>;
  // Short rows go through a buffer together, so that their exponentials are one SIMD loop.
  const int64_t cols = src.cols, batch = Max<int64_t>(1, 1024 / cols);
  const int64_t room = RoundUp(batch * cols, kAlignment / sizeof(Real));
  const int threads = ThreadsFor(src.rows * cols * 4);
  Real* buffers = call.Scratch<Real>(threads * room);
  const Columns columns = Columns::Of(cols, kPacket, true);
  ForEachPart(threads, src.rows, [&](int thread, int64_t begin, int64_t end) {
    const Matrix<Real> buffer{buffers + thread * room, batch, cols, cols};
    const RowTerms<Matrix<DType>, true> scores{src, {}, Divider(), cols};
    const RowTerms<Matrix<Real>, true> powers{buffer, {}, Divider(), cols};
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t rows = Min(batch, end - first);
      for (int64_t y = 0; y < rows; ++y) {
        const Real peak = scores.template Fold<FoldPeak<Real>, kPacket>(first + y, 0, cols, true);
        Lanes().ForEachPacket<kPacket>(columns, [&](int64_t x, auto packet) {
          constexpr int kItems = decltype(packet)::kItems;
          auto items = CastPacket<Real>(src.template Load<kItems>(first + y, x));
          buffer.Store(y, x, items += Splat<kItems>(-peak));
        });
      }
      for (int64_t i = rows * cols; i % kPacket != 0; ++i) buffer.data[i] = 0;
      for (Real* items = buffer.data; items < buffer.Row(rows); items += kPacket) {
        for (int i = 0; i < kPacket; ++i) items[i] = kv::Exponential(items[i]);
      }
      for (int64_t y = 0; y < rows; ++y) {
        const Real scale = 1 / powers.template Fold<FoldTotal<Real>, kPacket>(y, 0, cols, true);
        Lanes().ForEachPacket<kPacket>(columns, [&](int64_t x, auto packet) {
          constexpr int kItems = decltype(packet)::kItems;
          dst.Store(first + y, x, CastPacket<DType>(buffer.template Load<kItems>(y, x) * scale));
        });
      }
    }
  });
}

#if MSHADOW_CUDA_KERNELS
struct SoftmaxTuning {
  static constexpr int kLogThreads = 8, kLogMostThreads = 9;
  /// What a thread holds of the longest rows: more would spill.
  static constexpr int kMostBytes = 128;
};

/// A group of 2^`log_lanes` threads takes `rows` rows, and each thread holds `held` packets of
/// each.
template <int n, int held, int rows, typename DType>
__global__ void __launch_bounds__(1 << SoftmaxTuning::kLogMostThreads)
    SoftmaxKernel(Matrix<DType> dst, Matrix<DType> src, int log_lanes) {
  using Real = Accumulator<DType>;
  const int cols = static_cast<int>(src.cols), groups = static_cast<int>(blockDim.x) >> log_lanes;
  const int64_t first = int64_t{blockIdx.x} * rows * groups + (threadIdx.x >> log_lanes);
  const auto column = [&](int k) {
    return ((k << log_lanes) + (static_cast<int>(threadIdx.x) & ((1 << log_lanes) - 1))) * n;
  };
  const auto each = [](const auto& body) {
    MSHADOW_UNROLL
    for (int i = 0; i < rows * held; ++i) body(i / held, i % held);
  };

  Packet<Real, n> items[rows][held];
  each([&](int r, int k) {
    // Past an end, repeat the last packet: it changes no maximum, and the loads need no branch.
    items[r][k] = CastPacket<Real>(
        src.template Load<n>(Min(first + r * groups, src.rows - 1), Min(column(k), cols - n)));
  });
  auto peaks = EmptyStates<FoldPeak<Real>, rows>();
  each([&](int r, int k) {
    MSHADOW_UNROLL
    for (const Real item : items[r][k].item) FoldPeak<Real>::Merge(peaks[r], item);
  });
  MergeLanes<FoldPeak<Real>>(peaks, log_lanes);
  Packet<Real, rows> totals{};
  each([&](int r, int k) {
    Real sum = 0;
    MSHADOW_UNROLL
    for (Real& item : items[r][k].item) sum += item = kv::Exponential(item - peaks[r]);
    if (column(k) < cols) totals[r] += sum;
  });
  MergeLanes<FoldTotal<Real>>(totals, log_lanes);
  each([&](int r, int k) {
    const auto result = CastPacket<DType>(items[r][k] * (1 / totals[r]));
    if (first + r * groups < src.rows && column(k) < cols)
      dst.Store(first + r * groups, column(k), result);
  });
}

template <int n, int held, int rows, typename DType>
void LaunchSoftmax(const Call<gpu>& call, const Matrix<DType>& dst, const Matrix<DType>& src) {
  const int log_lanes = CeilLog2(CeilDiv(src.cols, n * held));
  const int threads = 1 << Max(SoftmaxTuning::kLogThreads, log_lanes);
  Launch(call, SoftmaxKernel<n, held, rows, DType>,
         {CeilDiv(src.rows, rows * threads >> log_lanes), threads}, dst, src, log_lanes);
}

template <int n, typename DType>
void SoftmaxBy(const Call<gpu>& call, const Matrix<DType>& dst, const Matrix<DType>& src) {
  constexpr int kMost = SoftmaxTuning::kMostBytes / sizeof(Packet<Accumulator<DType>, n>);
  // 32 bytes of floats in flight reach memory speed. Short rows hold theirs as parts of several
  // rows, so that a warp's loads stay adjacent.
  constexpr int kFew = n == 1 ? 8 : 2, kShort = 32;
  if (src.cols <= kShort) {
    LaunchSoftmax<n, (n == 1 ? 2 : 1), 4>(call, dst, src);
  } else if (src.cols <= n * kFew << SoftmaxTuning::kLogThreads) {
    LaunchSoftmax<n, kFew, 1>(call, dst, src);
  } else {
    LaunchSoftmax<n, kMost, 1>(call, dst, src);
  }
}

template <typename DType>
void SoftmaxRows(Call<gpu>& call, const Matrix<DType>& dst, const Matrix<DType>& src) {
  WithPacketFor<gpu, kPacketSize<gpu, DType>>(src.cols, [&](auto width) {
    constexpr int kPacket = decltype(width)::kItems;
    const bool packs = src.cols % kPacket == 0 && PacksRowsOf<gpu>(src.cols, dst, src);
    packs ? SoftmaxBy<kPacket>(call, dst, src) : SoftmaxBy<1>(call, dst, src);
  });
}
#endif

}  // namespace mshadow::detail
