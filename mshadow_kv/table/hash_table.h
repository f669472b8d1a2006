/// \file
/// The table of embeddings that grows and forgets.
#pragma once

#include <memory>

#include "../embedding/sinks.h"
#include "../exec/turnstile.h"
#include "engine.h"
#include "insides.h"
#include "view.h"

namespace mshadow::kv {

/// An index from keys to row numbers, whose rows are an ordinary Tensor.
///
/// Every value of `Key` is a legal key, and a batch may repeat keys. A call runs on `keys.stream_`,
/// or if that is null on the table's stream. Calls from several streams or threads are safe: reads
/// overlap, and writes are ordered. Callers order their own use of values(), state() and view(),
/// and their graph replays. Shapes that do not agree, and memory running out, throw Error at once
/// and change nothing.
///
/// Calls do not wait unless they say so, with one exception: a call that adds keys waits if those
/// in flight might not fit capacity(), and then grows the table if they must. Once such a call has
/// been captured in a graph, those outside the graph always wait, unless the capacity is
/// `max_size`.
///
/// The calls that take Extras refresh the scores of their keys, and are one *step* each. At
/// `max_size` those that add keys evict as few as they can, and none of their own batch. If there
/// is still no room, or a captured call reaches capacity() first, new keys are taken in the order
/// in which they first appear and the rest are refused. A refused key has row -1 and reads as
/// zeros, and the stream throws later. So does a key that is waiting for admission, with no error.
///
/// A row number holds until its key is erased or evicted, or until a Rebalance() or a Load().
template <typename Device, typename Key, typename DType = default_real_t>
class HashTable {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  static_assert(detail::kIsNumber<DType>, "rows must be numbers");
  using Engine = detail::TableEngine<Device, Key, DType>;

 public:
  using Keys = Tensor<Device, 1, Key>;              ///< A batch of keys.
  using Values = Tensor<Device, 2, DType>;          ///< A row for each key.
  using Found = Tensor<Device, 1, bool>;            ///< Whether each key is present.
  using Rows = Tensor<Device, 1, int32_t>;          ///< A row number for each key; -1 for none.
  using Scores = Tensor<Device, 1, uint64_t>;       ///< A score for each key.
  using Entries = kv::Entries<Device, Key, DType>;  ///< Room for what the table hands out.
  using Extras = kv::Extras<Device, Key, DType>;    ///< The optional arguments of a step.

  /// An empty table on the GPU of `stream`, which must outlive it. It waits.
  /// \throws Error if an option is out of range.
  explicit HashTable(const TableOptions& options, Stream<Device>* stream = nullptr)
      : HashTable(detail::Call<Device>("HashTable", stream), options, stream) {}

  /// Sets the row of each key, adding those that are absent. The last duplicate wins.
  void Insert(const Keys& keys, const Values& values, const Extras& extras = {}) {
    Overwrite(gate_.Write("HashTable::Insert", keys.stream_), keys, values, extras, true);
  }

  /// Sets the row of each key that is present, and passes over the rest. The last duplicate wins.
  void Assign(const Keys& keys, const Values& values, const Extras& extras = {}) {
    Overwrite(gate_.Write("HashTable::Assign", keys.stream_), keys, values, extras, false);
  }

  /// Adds `deltas` to the rows of their keys; an absent key starts from zeros. Duplicates all
  /// count, and are summed in the order of AddTakeGrad().
  void Accumulate(const Keys& keys, const Values& deltas, const Extras& extras = {}) {
    auto call = gate_.Write("HashTable::Accumulate", keys.stream_);
    const Values src = Source(call, "deltas", keys, deltas, extras);
    const auto step = engine_->Prepare(call, keys, nullptr, {true, false, false}, extras);
    detail::SecureScratch<DType>(call, keys.size(0), options().dim);
    engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    detail::SumGradient(call, engine_->SortRows(call, step.intake.rows, keys.size(0)), src,
                        detail::AddToRows<DType>{engine_->values()});
    call.Finish();
  }

  /// Copies each key's row to `out`. A missing key reads as its row of `defaults`, or as zeros.
  /// \param keys the keys to look up
  /// \param out a row for each key
  /// \param found optional: set to whether each key is present
  /// \param defaults optional: one row for all keys, or one for each
  void Find(const Keys& keys, const Values& out, const Found& found = {},
            const Values& defaults = {}) const {
    auto call = gate_.Read("HashTable::Find", keys.stream_);
    RequireOutput(call, keys, out);
    auto fallback = detail::PlanOf(defaults);
    if (defaults.shape_ == Shape2(1, out.size(1))) {
      detail::RequireTensors(call, defaults);
      fallback.stride = 0;
    } else if (defaults.shape_ != Shape2(0, 0)) {
      detail::RequireRowEach(call, "defaults", keys, defaults, options().dim);
    } else {
      fallback = {};
    }
    detail::RequireApart(call, "out and defaults", out, defaults);
    engine_->Find(call, keys.dptr_, detail::Optional(call, "found", found, keys.shape_),
                  detail::PlanOf(out), fallback);
  }

  /// Find() with defaults and no `found`.
  void Find(const Keys& keys, const Values& out, const Values& defaults) const {
    Find(keys, out, Found(), defaults);
  }

  /// Writes whether each key is present.
  void Contains(const Keys& keys, const Found& found) const {
    auto call = gate_.Read("HashTable::Contains", keys.stream_);
    detail::RequireItemEach(call, "found", keys, found);
    detail::ForEach(call, keys.size(0), Finder(keys, found.dptr_, nullptr));
  }

  /// Copies each key's row to `out`, first adding absent keys with rows from the initializer.
  void FindOrInsert(const Keys& keys, const Values& out, const Extras& extras = {}) {
    auto call = gate_.Write("HashTable::FindOrInsert", keys.stream_);
    RequireOutput(call, keys, out);
    const auto step = engine_->Prepare(call, keys, nullptr, {true, false, true}, extras);
    engine_->SecureGather(call, keys.size(0));
    engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    engine_->Gather(call, step.intake.rows, detail::PlanOf(out));
    call.Finish();
  }

  /// Writes each key's row number in values(), or -1 if it is absent. Which key has which is
  /// unspecified.
  void FindRows(const Keys& keys, const Rows& rows) const {
    auto call = gate_.Read("HashTable::FindRows", keys.stream_);
    detail::RequireItemEach(call, "rows", keys, rows);
    detail::ForEach(call, keys.size(0), Finder(keys, nullptr, rows.dptr_));
  }

  /// FindRows(), first adding absent keys with rows from the initializer. It never rebalances.
  void FindOrInsertRows(const Keys& keys, const Rows& rows, const Extras& extras = {}) {
    auto call = gate_.Write("HashTable::FindOrInsertRows", keys.stream_);
    detail::RequireItemEach(call, "rows", keys, rows);
    engine_->Run(call, engine_->Prepare(call, keys, rows.dptr_, {true, false, true}, extras));
    call.Finish();
  }

  /// Removes those of `keys` that are present.
  void Erase(const Keys& keys) {
    auto call = gate_.Write("HashTable::Erase", keys.stream_);
    const int64_t n = keys.size(0);
    detail::RequireTensors(call, keys);
    detail::RequireBatch(call, n);
    detail::RunTeam(call, n,
                    detail::EraseKeys<Key>{engine_->ledger(), keys.dptr_, n,
                                           call.template Scratch<int32_t>(n)});
  }

  /// Removes the keys for which `predicate(key, score)` is true. The predicate is copied to the
  /// device, so its `operator()` is `const` and `MSHADOW_XINLINE`.
  template <typename Predicate>
  void EraseIf(const Predicate& predicate) {
    EraseWhere(gate_.Write("HashTable::EraseIf"), detail::ByKeyAndScore<Predicate>{predicate});
  }

  /// Removes the keys that none of the last `steps` steps had, under any eviction policy.
  /// \throws Error if `steps` is negative.
  void Expire(int64_t steps) {
    auto call = gate_.Write("HashTable::Expire");
    detail::RequireWithin(call, "steps", steps, 0, detail::kHighest<int64_t>);
    EraseWhere(std::move(call), detail::Idle{static_cast<uint64_t>(steps)});
  }

  /// Removes every key, those waiting for admission too, and keeps the memory.
  void Clear() {
    auto call = gate_.Write("HashTable::Clear");
    detail::RunTeam(call, capacity(), detail::EraseAll<Key>{engine_->ledger()});
    engine_->ClearWaiting(call);
  }

  /// Hands out the entries among as many rows, from row `first` on, as `page` has room for. Pages
  /// that together cover [0, capacity()) give each key once, if no write comes between them. It
  /// runs on the stream of `page.keys`.
  void Export(int64_t first, const Entries& page) const {
    auto call = gate_.Read("HashTable::Export", page.keys.stream_);
    engine_->Export(call, first, detail::Idle{0}, page);
  }

  /// Export() of just the entries for which `predicate(key, score)` is true; see EraseIf().
  template <typename Predicate>
  void ExportIf(const Predicate& predicate, int64_t first, const Entries& page) const {
    auto call = gate_.Read("HashTable::ExportIf", page.keys.stream_);
    engine_->Export(call, first, detail::ByKeyAndScore<Predicate>{predicate}, page);
  }

  /// Export() that waits, and returns the number of entries. `values` and `scores` are optional.
  int64_t Export(int64_t first, const Keys& keys, const Values& values = {},
                 const Scores& scores = {}) const {
    return detail::AwaitCount(
        "HashTable::Export", gate_.StreamFor(keys.stream_),
        [&](const auto& count) { Export(first, Entries{keys, count, values, scores}); });
  }

  /// ExportIf() that waits, and returns the number of entries.
  template <typename Predicate>
  int64_t ExportIf(const Predicate& predicate, int64_t first, const Keys& keys,
                   const Values& values = {}, const Scores& scores = {}) const {
    return detail::AwaitCount("HashTable::ExportIf", gate_.StreamFor(keys.stream_),
                              [&](const auto& count) {
                                ExportIf(predicate, first, Entries{keys, count, values, scores});
                              });
  }

  /// Puts these rows into the next SaveIncremental(), whatever they hold. That call finds changes
  /// by itself, from 63-bit fingerprints; this rules out even the chance that one is missed. -1 is
  /// skipped, and any other number that is no row is an error that the stream throws later.
  void MarkChanged(const Rows& rows) {
    auto call = gate_.Write("HashTable::MarkChanged", rows.stream_);
    detail::RequireTensors(call, rows);
    detail::ForEach(
        call, rows.size(0),
        detail::MarkStale<Key, DType>{engine_->baseline(),
                                      rows.dptr_,
                                      {capacity(), detail::IdPolicy::kSkipNoRow, call.faults()}});
    call.Finish();
  }

  /// Swaps up to 2^20 rows in host memory, those with the highest scores, for rows on the GPU with
  /// lower ones. That changes their row numbers, and nothing else. It does nothing while all rows
  /// fit `gpu_bytes`; see also `rebalance_every`.
  void Rebalance() {
    auto call = gate_.Write("HashTable::Rebalance");
    engine_->Rebalance(call);
  }

  /// Makes capacity() at least `keys`. If that is growth it waits, and cannot be captured.
  /// \throws Error if `keys` is above `max_size`.
  void Reserve(int64_t keys) { engine_->Reserve(gate_.Write("HashTable::Reserve"), keys); }

  /// The number of keys. It waits for the table's stream, and for the table's earlier calls.
  int64_t size() const { return engine_->Size(gate_.Read("HashTable::size")); }

  /// Counts and memory. It waits as size() does.
  TableStats stats() const {
    // As a write, so that no read changes the counts meanwhile.
    return engine_->Stats(gate_.Write("HashTable::stats"));
  }

  /// The number of keys that fit without growth.
  int64_t capacity() const { return engine_->capacity(); }

  /// All capacity() rows, those that no key has included, on the table's stream. Growth never moves
  /// them, but a view taken before it does not span the new ones.
  Values values() const { return AsTensor(engine_->values()); }

  /// A row of optimizer state beside each row of values(). A new key's starts as zeros.
  Tensor<Device, 2, float> state() const { return AsTensor(engine_->state()); }

  /// What a kernel needs to find keys by itself.
  TableView<Key, DType> view() const {
    return {&engine_->header()->census, engine_->values().data, options().dim};
  }

  /// The settings that the table was made with.
  const TableOptions& options() const { return engine_->options(); }

 private:
  friend struct detail::Insides;

  HashTable(const detail::Call<Device>& call, const TableOptions& options, Stream<Device>* stream)
      : gate_(call, stream), engine_(std::make_unique<Engine>(call, options)) {}

  void Overwrite(detail::Call<Device>&& call, const Keys& keys, const Values& values,
                 const Extras& extras, bool adds) {
    const Values src = Source(call, "values", keys, values, extras);
    const auto step = engine_->Prepare(call, keys, nullptr, {adds, true, false}, extras);
    engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    detail::ScatterRows(call, engine_->values(), detail::PlanOf(src), step.intake.rows,
                        step.intake.batch);
    call.Finish();
  }

  template <typename Filter>
  void EraseWhere(detail::Call<Device>&& call, const Filter& filter) {
    detail::RunTeam(call, capacity(), detail::EraseRows<Key, Filter>{engine_->ledger(), filter});
  }

  detail::CountingFinder<Key> Finder(const Keys& keys, bool* found, int32_t* rows) const {
    return {engine_->header(), keys.dptr_, keys.size(0), found, rows};
  }

  template <typename T>
  Tensor<Device, 2, T> AsTensor(const detail::Matrix<T>& rows) const {
    return {rows.data, Shape2(rows.rows, rows.cols), static_cast<index_t>(rows.stride),
            gate_.StreamFor()};
  }

  /// Rows to be written, or a copy of them if they are the table's own.
  Values Source(detail::Call<Device>& call, const char* name, const Keys& keys, const Values& rows,
                const Extras& extras) const {
    detail::RequireRowEach(call, name, keys, rows, options().dim);
    detail::RequireApart(call, "the given rows and the evicted ones", rows, extras.evicted.values);
    return AsTensor(detail::ApartFrom(call, detail::PlanOf(rows), engine_->values()));
  }

  void RequireOutput(const detail::Call<Device>& call, const Keys& keys, const Values& out) const {
    detail::RequireRowEach(call, "out", keys, out, options().dim);
    detail::RequireApart(call, "out and keys", out, keys);
    detail::RequireApart(call, "out and the table's rows", out, values());
  }

  detail::Gate<Device> gate_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace mshadow::kv
