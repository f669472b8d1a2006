/// \file
/// The forward pass of a batch that is just one table's keys, each with a row of its own. It has
/// nothing to check or arrange, and so takes the launches of that table's own call.
#pragma once

#include "jagged_batch.h"
#include "lookup.h"

namespace mshadow::detail {

/// Fills the lookup, and routes each key's row to the output.
template <typename Key, typename DType>
struct PlainKeys {
  LookupView<Key, DType> lookup;
  CountingFinder<Key> finder;
  bool has_rows;  ///< Whether an insert has left them in the lookup.
  Matrix<DType> values, out;

  MSHADOW_XINLINE RowMove<DType> operator()(int64_t i) const {
    const LookupRecord<Key>& record = lookup.record;
    const Key key = finder.keys[i];
    const int32_t row = has_rows ? record.rows[i] : finder(i);
    record.keys[i] = key;
    record.bag_of[i] = 0;
    if (i == 0) {
      *record.flags = {};
      record.starts[0] = record.table_starts[0] = record.source_starts[0] = 0;
      record.starts[1] = record.table_starts[1] = record.size;
      record.versions[0] = finder.header->version + lookup.group.salt;
    }
    return {row != kNoRow ? values.Row(row) : nullptr, out.Row(i)};
  }
};

/// Growth is left to the group, which waits only once for it, unless rows are in host memory.
template <typename Device, typename Key, typename DType, typename Offset>
bool IsPlain(const Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
             const kv::JaggedBatch<Device, Key, Offset>& batch, bool inserts) {
  const int64_t n = batch.keys.size(0);
  const bool may_wait = inserts && layout.engines[0]->MustWait(n) && !call.Capturing();
  return layout.features.size() == 1 && !layout.features[0].has_padding && n > 0 && !batch.pooled &&
         batch.offsets.size(0) + batch.lengths.size(0) == 0 && !batch.has_spare_keys &&
         (!may_wait || layout.engines[0]->options().gpu_bytes > 0);
}

template <typename Device, typename Key, typename DType>
void LookUpPlain(Call<Device>& call, const GroupLayout<Device, Key, DType>& layout,
                 const Tensor<Device, 1, Key>& keys, const LookupView<Key, DType>& lookup,
                 const Matrix<DType>& out, bool inserts) {
  auto& engine = *layout.engines[0];
  int32_t* rows = lookup.record.rows;
  if (inserts) {
    auto step = engine.Prepare(call, Operation::kFindOrInsert, keys, rows, {});
    step.insert.faults.call = layout.LabelOf(0);
    engine.SecureGather(call, out.rows);
    engine.RebalanceIfDue(call);
    engine.Run(call, step);
  }
  const PlainKeys<Key, DType> route{
      lookup,
      {engine.directory().header(), keys.dptr_, out.rows, nullptr, rows},
      inserts,
      engine.values(),
      out};
  if (engine.options().gpu_bytes == 0)
    return CopyRows<DType>(call, out.rows, out.cols,
                           PacksRowsOf<Device>(out.cols, out, route.values), route);
  // The table's own gather reads rows in host memory several times faster.
  ForEach(call, out.rows, route);
  engine.Gather(call, rows, out);
}

}  // namespace mshadow::detail
