/// \file
/// The largest or smallest few of each row.
#pragma once

#include <algorithm>

#include "../exec/for_each.h"
#include "arg_sort.h"
#include "top_k_parts.h"

#if MSHADOW_CUDA_KERNELS
#include "top_k.cuh"
#endif

namespace mshadow {
namespace detail {

/// A part for each thread, but none so short that it hands on most of itself.
inline int64_t SelectionSpan(const Call<cpu>& /*call*/, int64_t rows, int64_t cols, int64_t k) {
  return Max(CeilDiv(cols, CeilDiv(ThreadsFor(rows * cols), rows)), Max(kWorkPerThread, 16 * k));
}

/// Keeps the items that beat a bound, and tightens that whenever they fill their room.
template <int n, typename Items, typename Round>
void SelectBest(Call<cpu>& call, const Items& items, bool /*packed*/, const Round& round) {
  using Tags = typename Items::Tags;
  const int64_t k = round.k, span = Min(round.span, round.cols), room = Min(span, 2 * k + 64) + 1;
  const int64_t jobs = round.rows * round.parts.divisor();
  const int threads = static_cast<int>(Min<int64_t>(ThreadsFor(jobs * span), jobs));
  auto* lists = call.Scratch<typename Tags::Item>(threads * room);
  ForEachPart(threads, jobs, [&](int thread, int64_t first, int64_t last) {
    auto* list = lists + thread * room;
    for (int64_t job = first; job < last; ++job) {
      const auto [y, part] = round.parts(job);
      if (!round.results.Wanted(y)) continue;
      auto bound = LastItem<Tags>();
      int64_t size = 0;
      for (int64_t x = part * span; x < Min(round.cols, (part + 1) * span); ++x) {
        const auto item = items.ItemOf(items.template Load<1>(y, x)[0], x);
        if (!(item < bound)) continue;
        list[size++] = item;
        if (size < room) continue;
        std::nth_element(list, list + k - 1, list + size);
        bound = list[k - 1];
        size = k;
      }
      if (size > k) std::nth_element(list, list + k, list + size);
      std::sort(list, list + Min(k, size));
      for (int64_t place = 0; place < k; ++place)
        round.Give(y, part, place, place < size ? list[place] : LastItem<Tags>());
    }
  });
}

/// Gives `results` the `k` least items of each row, and LastItem() for those that it lacks.
template <int n, typename Device, typename Items, typename Results>
void SelectInRounds(Call<Device>& call, const Items& items, bool packed, int64_t rows, int64_t cols,
                    int64_t k, const Results& results) {
  using Tags = typename Items::Tags;
  const int64_t span = SelectionSpan(call, rows, cols, k), parts = CeilDiv(cols, span);
  const Candidates<Tags> next{
      parts > 1 ? call.template Scratch<typename Tags::Item>(rows * parts * k) : nullptr,
      parts * k};
  SelectBest<n>(call, items, packed,
                SelectionRound<Tags, Results>{rows, cols, k, span, Divider(parts), next, results});
  if (parts > 1) SelectInRounds<1>(call, next, false, rows, next.per_row, k, results);
}

/// Writes a result. It reads the key again, as a rank has lost the sign of a zero.
template <typename Src, typename Position>
struct PutSelected {
  Src src;
  Matrix<ElementOf<Src>> values;
  Matrix<Position> positions;

  MSHADOW_XINLINE void operator()(int64_t y, int64_t place, int64_t position) const {
    values.REval(y, place) = src.Eval(y, position);
    positions.REval(y, place) = static_cast<Position>(position);
  }
};

/// Item `i` finds the place of one key by counting those that come before it.
template <typename Items, typename Put>
struct PlaceByCounting {
  Items items;
  Divider cols;
  int64_t k;
  Put put;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const DivMod at = cols(i);
    const auto item = [&](int64_t x) {
      return items.ItemOf(items.template Load<1>(at.quotient, x)[0], x);
    };
    const auto own = item(at.remainder);
    int place = 0;
    for (int x = 0; x < cols.divisor(); ++x) place += item(x) < own ? 1 : 0;
    if (place < k) put(at.quotient, place, at.remainder);
  }
};

/// Item `i` takes one result from the positions of a whole sort.
template <typename Position, typename Put>
struct PutSorted {
  Matrix<Position> sorted;
  Divider k;
  Put put;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto [y, place] = k(i);
    put(y, place, sorted.Eval(y, place));
  }
};

template <typename Device, typename Src, typename Key, typename Position>
void SelectRows(Call<Device>& call, Matrix<Key> values, Matrix<Position> positions, Src src,
                int64_t cols, bool ascending) {
  constexpr int kPacket = kPacketSize<Device, Key>;
  const int64_t rows = values.rows, k = values.cols;
  Binder binder(call, kPacket);
  binder.Target(values);
  binder.Target(positions);
  const Access access = src.Bind(binder);
  call.Require(!access.reads_target, "the results overlap the source");
  using Put = PutSelected<Src, Position>;
  using Items = KeyItems<Src, Key>;
  const Put put{src, values, positions};
  const Items items{src, KeyOrder<Key>(ascending)};
#if MSHADOW_CUDA_KERNELS
  if constexpr (!Device::kDevCPU) {
    if (cols <= TopKTuning::kCountedRow)
      return ForEach(call, rows * cols, PlaceByCounting<Items, Put>{items, Divider(cols), k, put});
    if (k > TopKTuning::kMostK) {
      const auto sorted = ScratchMatrix<Position>(call, rows, cols);
      SortPositions(call, Materialize(call, src, rows, cols), sorted, ascending);
      return ForEach(call, rows * k, PutSorted<Position, Put>{sorted, Divider(k), put});
    }
  }
#endif
  SelectInRounds<kPacket>(call, items, access.packs_rows, rows, cols, k,
                          SelectedPositions<TagsOf<Key>, Put>{put});
}

}  // namespace detail

namespace kv {

/// Writes the `k` largest elements of each row of the last axis of `src`, from the largest down,
/// and their positions; or else the smallest, from the smallest up. Keys order as in SortByKey(),
/// with NaN greatest, and ties go to the lower position. Both results have the shape of `src`, but
/// `k` along the last axis. It runs on the stream of `values`, and does not wait. A row may have
/// 2^32 - 2 elements. On the GPU a `k` above 1,024 is a whole sort, of no more than that in all.
/// \throws Error if `k` is not within 0 to the rows' length, the shapes do not fit, the results
/// overlap each other or `src`, or `Position` cannot count a row.
template <typename Device, int dim, typename Key, typename Position, typename E, typename EType,
          int kind>
void TopK(Tensor<Device, dim, Key> values, Tensor<Device, dim, Position> positions,
          const expr::Exp<E, EType, kind>& src, int64_t k, bool largest = true) {
  static_assert(std::is_integral_v<Position>, "positions must be integers");
  static_assert(detail::kDimOf<E> != 0, "TopK needs an expression with a shape");
  if constexpr (detail::Assignable<Device, dim, Key, E, EType>()) {
    detail::Call<Device> call("kv::TopK", values.stream_);
    const Shape<dim> from = detail::ShapeOf(src.self());
    const int64_t cols = from[dim - 1];
    detail::RequireWithin(call, "k", k, 0, cols);
    Shape<dim> shape = from;
    shape[dim - 1] = static_cast<index_t>(k);
    call.Require(values.shape_ == shape && positions.shape_ == shape, "the best ", k, " of shape ",
                 from, " do not fit values of shape ", values.shape_, " and positions of shape ",
                 positions.shape_);
    detail::RequirePairs(call, values, positions);
    if (shape.Size() == 0) return;
    detail::RequireBatch(call, cols);
    detail::RequireCounts<Position>(call, cols);
    detail::SelectRows(call, detail::PlanOf(values), detail::PlanOf(positions),
                       detail::PlanOf(src.self()), cols, !largest);
    call.Finish();
  }
}

}  // namespace kv
}  // namespace mshadow
