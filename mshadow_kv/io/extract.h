/// \file
/// A table's contents, taken out a chunk at a time.
#pragma once

#include "../table/hash_table.h"
#include "conveyor.h"

namespace mshadow::detail::io {

/// The filter of a checkpoint's entries.
template <typename Key, typename DType>
struct ToSave {
  Baseline<Key, DType> table;
  bool only_changed;

  MSHADOW_XINLINE bool operator()(const Ledger<Key>& /*ledger*/, int64_t row,
                                  uint64_t /*step*/) const {
    return !only_changed || table.Changed(row);
  }
};

template <typename Key, typename DType>
struct ErasedLister {
  Baseline<Key, DType> table;
  Key* keys = nullptr;

  MSHADOW_XINLINE int64_t places() const { return table.words.rows; }
  MSHADOW_XINLINE bool Wanted(int64_t row) const { return table.Erased(row); }
  MSHADOW_XINLINE void Put(int64_t row, int64_t j) const { keys[j] = table.OldKey(row); }
};

template <typename Key>
struct WaitingLister {
  WaitingList<Key> list;
  Key* keys = nullptr;
  uint32_t *counts = nullptr, *steps = nullptr;

  MSHADOW_XINLINE int64_t places() const { return list.places(); }
  MSHADOW_XINLINE bool Wanted(int64_t place) const { return list.At(place).count > 0; }
  MSHADOW_XINLINE void Put(int64_t place, int64_t j) const {
    keys[j] = list.At(place).key;
    counts[j] = list.At(place).count;
    steps[j] = list.At(place).step;
  }
};

/// Its caller holds a Turn. An increment's calls follow FindStale.
template <typename Device, typename Key, typename DType>
class Extractor {
  using EntryLister = RowLister<Key, ToSave<Key, DType>>;

 public:
  Extractor(Call<Device>& call, const TableEngine<Device, Key, DType>& engine)
      : call_(call),
        table_(engine.baseline()),
        waiting_(engine.Waiting(nullptr)),
        rows_(engine.capacity()),
        count_(call.template Scratch<int64_t>(1)) {}

  int64_t CountEntries(bool only_changed) {
    return List(EntryLister{table_.ledger, {table_, only_changed}}, 0, rows_, false);
  }
  int64_t CountErased() { return List(ErasedLister<Key, DType>{table_}, 0, rows_, false); }
  int64_t CountWaiting() { return List(WaitingLister<Key>{waiting_}, 0, waiting_.places(), false); }

  void WriteEntries(Fields& fields, int64_t count, bool only_changed) {
    Write(fields, count, rows_, [&](int64_t first, const Chunk& chunk) {
      const ScratchScope::Frame frame(call_);
      const Listing<Key> out{call_.template Scratch<int32_t>(chunk.count), chunk.As<Key>(kKeys),
                             chunk.As<uint64_t>(kScores), count_};
      const int64_t listed = List(
          EntryLister{table_.ledger, {table_, only_changed}, out, chunk.As<uint64_t>(kLastSteps)},
          first, chunk.count, true);
      const auto copy = [&](const auto& rows, auto* to) {
        if (to != nullptr && rows.cols > 0)
          CopyListed(call_, out, rows, {to, listed, rows.cols, rows.cols});
      };
      copy(table_.values, chunk.As<DType>(kValues));
      copy(table_.state, chunk.As<float>(kState));
      return listed;
    });
  }

  void WriteErased(Fields& fields, int64_t count) {
    Write(fields, count, rows_, [&](int64_t first, const Chunk& chunk) {
      return List(ErasedLister<Key, DType>{table_, chunk.As<Key>(kKeys)}, first, chunk.count, true);
    });
  }

  void WriteWaiting(Fields& fields, int64_t count) {
    Write(fields, count, waiting_.places(), [&](int64_t first, const Chunk& chunk) {
      return List(
          WaitingLister<Key>{waiting_, chunk.As<Key>(kKeys), chunk.As<uint32_t>(kWaitingCounts),
                             chunk.As<uint32_t>(kWaitingSteps)},
          first, chunk.count, true);
    });
  }

 private:
  template <typename Lister>
  int64_t List(const Lister& lister, int64_t first, int64_t n, bool puts) {
    RunTeam(call_, n, ListPlaces<Lister>{lister, first, n, count_, puts});
    return Await(call_, count_);
  }

  template <typename Fill>
  void Write(Fields& fields, int64_t count, int64_t places, const Fill& fill) {
    if (count > 0) Conveyor<Device>(call_, fields, places).Write(fields, count, places, fill);
  }

  Call<Device>& call_;
  Baseline<Key, DType> table_;
  WaitingList<Key> waiting_;
  int64_t rows_;
  int64_t* count_;
};

}  // namespace mshadow::detail::io
