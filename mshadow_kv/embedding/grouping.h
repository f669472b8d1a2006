/// \file
/// A batch's ids, sorted once for several gradients.
#pragma once

#include "batch.h"

namespace mshadow {
namespace kv {

/// Stands in for a tensor of ids in kv::AddTakeGrad() and kv::Update(), which then skip their sort
/// and give the same bits. Callers order its use on streams other than that of Build().
template <typename Device>
class Grouping {
 public:
  /// A grouping of no ids.
  Grouping() = default;

  /// Calls Build().
  template <typename Id>
  Grouping(const Tensor<Device, 1, Id>& ids, index_t rows) {
    Build(ids, rows);
  }

  /// Groups `ids`, which name rows of tensors that have `rows` rows or more. It runs on the stream
  /// of `ids` and does not wait. Memory comes from that stream's allocator, and only when a batch
  /// is the largest so far. -1 is skipped; any other id out of range is skipped and is an error
  /// that the stream throws later.
  /// \throws Error if a floating-point id type cannot name every row.
  template <typename Id>
  void Build(const Tensor<Device, 1, Id>& ids, index_t rows) {
    detail::Call<Device> call("kv::Grouping", ids.stream_);
    const int64_t n = ids.size(0);
    const auto resolve = detail::ResolverFor(call, ids, rows, detail::IdPolicy::kSkipNoRow);
    detail::RequireSortable(call, n, rows);
    batch_ = {};
    memory_.Rewind({});
    const size_t bytes = (2 * n + detail::ArrivalsFor(n)) * sizeof(uint32_t);
    auto* words = static_cast<uint32_t*>(
        memory_.Take(call.name(), call.allocator(), bytes, call.Capturing()));
    const detail::SortedBatch batch{words, words + n, words + 2 * n, n,
                                    static_cast<uint32_t>(rows)};
    detail::SortInto(call, batch, detail::IdsInput<Id>{ids.dptr_, resolve, batch.arrivals});
    batch_ = batch;
    call.Finish();
  }

  /// The number of ids, as for the tensor that it stands in for.
  index_t size(int /*axis*/ = 0) const { return static_cast<index_t>(batch_.size); }

 private:
  friend detail::SortedBatch BatchOf(detail::Call<Device>& call, const Grouping& grouping,
                                     int64_t rows, detail::IdPolicy /*policy*/) {
    detail::SortedBatch batch = grouping.batch_;
    call.Require(batch.row_count <= rows, "the grouping is for ", batch.row_count, " rows, not ",
                 rows);
    // Counters of the call's own let several streams use one grouping at once.
    const int64_t counters = detail::ArrivalsFor(batch.size);
    batch.arrivals = call.template Scratch<uint32_t>(counters);
    call.Zero(batch.arrivals, counters * sizeof(uint32_t));
    return batch;
  }

  detail::Arena memory_;
  detail::SortedBatch batch_{};
};

}  // namespace kv
}  // namespace mshadow
