/// \file
/// The table of embeddings that grows and forgets.
#pragma once

#include <memory>
#include <thread>

#include "../embedding/bags.h"
#include "../embedding/grouping.h"
#include "../embedding/update.h"
#include "../exec/lock.h"
#include "access.h"

namespace mshadow::kv {

/// An index from keys to row numbers, whose rows are an ordinary Tensor.
///
/// Every value of `Key` is a legal key, and a batch may repeat keys. A call runs on `keys.stream_`,
/// or if that is null on the table's stream. Calls from several streams or threads are safe: reads
/// overlap, and writes are ordered. None is starved. Callers order their own use of values(),
/// state() and view(), and their graph replays. Shapes that do not agree, and memory running out,
/// throw Error at once and change nothing.
///
/// Calls do not wait unless they say so, with one exception: a call that adds keys waits if those
/// in flight might not fit capacity() or the waiting list, and then grows those if they must.
/// Room follows the distinct keys, so a batch that is long beside the table always waits, unless
/// Reserve() has made room for all of it. Once such a call has been captured in a graph, those
/// outside the graph always wait, unless the capacity is `max_size`.
///
/// The calls that take Extras refresh the scores of their keys, and are one *step* each. At
/// `max_size` those that add keys evict as few as they can, and none of their own batch. If there
/// is still no room, or a captured call reaches capacity() first, new keys are taken in the order
/// in which they first appear and the rest are refused. A refused key has row -1 and reads as
/// zeros, and the stream throws later. So does a key that is waiting for admission, with no error.
///
/// A row number holds until its key is erased or evicted, or until a Rebalance(), a Prefetch() or
/// a Load().
template <typename Device, typename Key, typename DType = default_real_t>
class HashTable {
  static_assert(detail::kIsKey<Key>, "keys must be integers of 32 or 64 bits");
  static_assert(detail::kIsNumber<DType>, "rows must be numbers");
  using Engine = detail::TableEngine<Device, Key, DType>;
  using Operation = detail::Operation;

 public:
  using Keys = Tensor<Device, 1, Key>;              ///< A batch of keys.
  using Values = Tensor<Device, 2, DType>;          ///< A row for each key.
  using Found = Tensor<Device, 1, bool>;            ///< Whether each key is present.
  using Rows = Tensor<Device, 1, int32_t>;          ///< A row number for each key; -1 for none.
  using Scores = Tensor<Device, 1, uint64_t>;       ///< A score for each key.
  using Entries = kv::Entries<Device, Key, DType>;  ///< Keys with rows, state and scores.
  using Extras = kv::Extras<Device, Key, DType>;    ///< The optional arguments of a step.

  /// An empty table on the GPU of `stream`, which must outlive it. It waits.
  /// \throws Error if an option is out of range.
  explicit HashTable(const TableOptions& options, Stream<Device>* stream = nullptr)
      : HashTable(detail::Call<Device>("HashTable", stream), options, stream) {}

  /// Sets the row of each key, adding those that are absent. The last duplicate wins.
  void Insert(const Keys& keys, const Values& values, const Extras& extras = {}) {
    Overwrite(lock_.Write("HashTable::Insert", keys.stream_), Operation::kInsert, keys, values,
              extras);
  }

  /// Insert() of whole entries, such as an Export() or an eviction gives. Admission does not apply.
  /// `values` are required; without `count`, every item is taken. Without `state` or `scores`, old
  /// keys keep theirs and new ones start as usual, and under kLfu no occurrence is counted. Any
  /// policy takes scores. Under kLru and kNone they order these keys among the rest, every later
  /// step outranks them, and Expire() goes by this step; the first call that gives them waits.
  /// \throws Error also if that call is captured, or follows a capture of one that adds keys.
  void Insert(const Entries& entries, const Extras& extras = {}) {
    auto call = lock_.Write("HashTable::Insert", entries.keys.stream_);
    const auto step = engine_->PrepareEntries(call, entries, extras);
    const auto values = detail::ApartFrom(call, detail::PlanOf(entries.values), engine_->values());
    const auto state = detail::ApartFrom(call, detail::PlanOf(entries.state), engine_->state());
    engine_->RebalanceIfDue(call);
    engine_->Overwrite(call, step, values, state);
    call.Finish();
  }

  /// Sets the row of each key that is present, and passes over the rest. The last duplicate wins.
  void Assign(const Keys& keys, const Values& values, const Extras& extras = {}) {
    Overwrite(lock_.Write("HashTable::Assign", keys.stream_), Operation::kAssign, keys, values,
              extras);
  }

  /// Adds `deltas` to the rows of their keys; an absent key starts from zeros. Duplicates all
  /// count, and are summed in the order of AddTakeGrad().
  void Accumulate(const Keys& keys, const Values& deltas, const Extras& extras = {}) {
    auto call = lock_.Write("HashTable::Accumulate", keys.stream_);
    const Values src = Source(call, "deltas", keys, deltas, extras);
    const auto step = engine_->Prepare(call, Operation::kAccumulate, keys, nullptr, extras);
    detail::SecureScratch<DType>(call, keys.size(0), options().dim);
    engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    detail::SumGradient(call, engine_->SortRows(call, step.insert.rows, keys.size(0)), src,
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
    auto call = lock_.Read("HashTable::Find", keys.stream_);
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
    auto call = lock_.Read("HashTable::Contains", keys.stream_);
    detail::RequireItemEach(call, "found", keys, found);
    detail::ForEach(call, keys.size(0), Finder(keys, found.dptr_, nullptr));
  }

  /// Copies each key's row to `out`, first adding absent keys with rows from the initializer.
  void FindOrInsert(const Keys& keys, const Values& out, const Extras& extras = {}) {
    auto call = lock_.Write("HashTable::FindOrInsert", keys.stream_);
    RequireOutput(call, keys, out);
    const auto step = engine_->Prepare(call, Operation::kFindOrInsert, keys, nullptr, extras);
    engine_->SecureGather(call, keys.size(0));
    engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    engine_->Gather(call, step.insert.rows, detail::PlanOf(out));
    call.Finish();
  }

  /// Writes each key's row number in values(), or -1 if it is absent. Which key has which is
  /// unspecified.
  void FindRows(const Keys& keys, const Rows& rows) const {
    auto call = lock_.Read("HashTable::FindRows", keys.stream_);
    detail::RequireItemEach(call, "rows", keys, rows);
    detail::ForEach(call, keys.size(0), Finder(keys, nullptr, rows.dptr_));
  }

  /// FindRows(), first adding absent keys with rows from the initializer. It rebalances only if
  /// `extras.rebalances`, as the caller may still hold row numbers.
  void FindOrInsertRows(const Keys& keys, const Rows& rows, const Extras& extras = {}) {
    auto call = lock_.Write("HashTable::FindOrInsertRows", keys.stream_);
    detail::RequireItemEach(call, "rows", keys, rows);
    const auto step = engine_->Prepare(call, Operation::kFindOrInsert, keys, rows.dptr_, extras);
    if (extras.rebalances) engine_->RebalanceIfDue(call);
    engine_->Run(call, step);
    call.Finish();
  }

  /// kv::Gather() from the table's rows, as a read. It runs on the stream of `rows`.
  void Gather(const Values& out, const Rows& rows) const {
    const auto call = lock_.Read("HashTable::Gather", rows.stream_);
    kv::Gather(On(call, detail::PlanOf(out)), On(call, engine_->values()), rows);
  }

  /// kv::PoolBags() from the table's rows, as a read. It runs on the stream of `bags.ids`.
  template <typename Offset>
  void PoolBags(const Values& out, const Bags<Device, int32_t, Offset>& bags) const {
    const auto call = lock_.Read("HashTable::PoolBags", bags.ids.stream_);
    kv::PoolBags(On(call, detail::PlanOf(out)), On(call, engine_->values()), bags);
  }

  /// kv::Update() of the table's rows and state, as a write: no other call sees half of it, and the
  /// rows go into the next increment. It is no step. It runs on the stream of `rows`, or for a
  /// Grouping on the table's.
  /// \param rule an Optimizer whose StateDim() is the table's `state_dim`, or 0
  /// \param rows a 1-D tensor of row numbers, or a Grouping of one; -1 is skipped
  /// \param grad an expression with a row for each of them, or Bags::Grad()
  template <typename Rule, typename RowNumbers, typename Grad>
  void Update(const Rule& rule, const RowNumbers& rows, const Grad& grad) {
    // Two updates may each look their gradient up in the other's table.
    for (;; std::this_thread::yield()) {
      auto call = lock_.Write("HashTable::Update", StreamOf(rows));
      call.may_restart = true;
      try {
        const detail::SortedBatch batch = detail::ApplyRule(call, rule, On(call, engine_->values()),
                                                            On(call, engine_->state()), rows, grad);
        if (options().incremental)
          engine_->Mark(call, batch.rows, batch.size,
                        {batch.row_count, detail::IdPolicy::kStrict, {}});
        return call.Finish();
      } catch (const detail::WouldDeadlock&) {
        continue;
      }
    }
  }

  /// Removes those of `keys` that are present.
  void Erase(const Keys& keys) {
    auto call = lock_.Write("HashTable::Erase", keys.stream_);
    const int64_t n = keys.size(0);
    detail::RequireTensors(call, keys);
    detail::RequireBatch(call, n);
    engine_->Erase(call, keys.dptr_, n);
  }

  /// Removes the keys for which `predicate(key, score)` is true. The predicate is copied to the
  /// device, so its `operator()` is `const` and `MSHADOW_XINLINE`.
  template <typename Predicate>
  void EraseIf(const Predicate& predicate) {
    EraseWhere(lock_.Write("HashTable::EraseIf"), detail::ByKeyAndScore<Predicate>{predicate});
  }

  /// Removes the keys that none of the last `steps` steps had, under any eviction policy.
  /// \throws Error if `steps` is negative.
  void Expire(int64_t steps) {
    auto call = lock_.Write("HashTable::Expire");
    detail::RequireWithin(call, "steps", steps, 0, detail::kHighest<int64_t>);
    EraseWhere(std::move(call), detail::Idle{static_cast<uint64_t>(steps)});
  }

  /// Removes every key, those waiting for admission too, and keeps the memory.
  void Clear() {
    auto call = lock_.Write("HashTable::Clear");
    engine_->directory().Clear(call);
    if (auto* waiting = engine_->waiting()) waiting->Clear(call);
  }

  /// Hands out every entry, on the stream of `all.keys`. If they do not all fit, it is filled and
  /// the stream throws later.
  void Export(const Entries& all) const {
    auto call = lock_.Read("HashTable::Export", all.keys.stream_);
    engine_->Export(call, 0, engine_->Reach(call), detail::Idle{0}, all);
    call.Finish();
  }

  /// Hands out the entries among as many rows, from row `first` on, as `page` has room for. Pages
  /// that together cover [0, capacity()) give each key once, if no write comes between them. It
  /// runs on the stream of `page.keys`.
  void Export(int64_t first, const Entries& page) const {
    auto call = lock_.Read("HashTable::Export", page.keys.stream_);
    engine_->Export(call, first, page.keys.size(0), detail::Idle{0}, page);
  }

  /// Export() of just the entries for which `predicate(key, score)` is true; see EraseIf().
  template <typename Predicate>
  void ExportIf(const Predicate& predicate, int64_t first, const Entries& page) const {
    auto call = lock_.Read("HashTable::ExportIf", page.keys.stream_);
    engine_->Export(call, first, page.keys.size(0), detail::ByKeyAndScore<Predicate>{predicate},
                    page);
  }

  /// Export() that waits, and returns the number of entries. `values` and `scores` are optional.
  int64_t Export(int64_t first, const Keys& keys, const Values& values = {},
                 const Scores& scores = {}) const {
    return detail::AwaitCount(
        "HashTable::Export", lock_.StreamFor(keys.stream_),
        [&](const auto& count) { Export(first, Entries{keys, count, values, scores}); });
  }

  /// ExportIf() that waits, and returns the number of entries.
  template <typename Predicate>
  int64_t ExportIf(const Predicate& predicate, int64_t first, const Keys& keys,
                   const Values& values = {}, const Scores& scores = {}) const {
    return detail::AwaitCount("HashTable::ExportIf", lock_.StreamFor(keys.stream_),
                              [&](const auto& count) {
                                ExportIf(predicate, first, Entries{keys, count, values, scores});
                              });
  }

  /// Puts these rows into the next SaveIncremental(), whatever they hold. That call finds writes
  /// through values() by itself, from 63-bit fingerprints; this rules out even the chance that one
  /// is missed. -1 is skipped, and any other number that is no row is an error that the stream
  /// throws later.
  void MarkChanged(const Rows& rows) {
    auto call = lock_.Write("HashTable::MarkChanged", rows.stream_);
    detail::RequireTensors(call, rows);
    engine_->Mark(call, rows.dptr_, rows.size(0),
                  {capacity(), detail::IdPolicy::kSkipNoRow, call.faults()});
    call.Finish();
  }

  /// Swaps up to 2^22 rows in host memory, those with the highest scores, for rows on the GPU with
  /// lower ones. That changes their row numbers, and nothing else. It does nothing while all rows
  /// fit `gpu_bytes`; see also `rebalance_every`.
  void Rebalance() {
    auto call = lock_.Write("HashTable::Rebalance");
    engine_->Rebalance(call);
  }

  /// Brings the rows of these keys from host memory to the GPU, as many as fit there together, in
  /// exchange for rows with low scores. On a stream of its own, it fetches the next batch's rows
  /// while the GPU does other work. It changes row numbers as Rebalance() does, and is no step.
  void Prefetch(const Keys& keys) {
    auto call = lock_.Write("HashTable::Prefetch", keys.stream_);
    detail::RequireTensors(call, keys);
    detail::RequireBatch(call, keys.size(0));
    engine_->Prefetch(call, keys.dptr_, keys.size(0));
  }

  /// Makes capacity() at least `keys`, and takes all the memory of the waiting list. If that is
  /// growth it waits, and cannot be captured.
  /// \throws Error if `keys` is above `max_size`.
  void Reserve(int64_t keys) {
    const auto call = lock_.Write("HashTable::Reserve");
    call.Require(keys >= 0 && keys <= engine_->limit(), keys, " keys are not within [0, ",
                 engine_->limit(), "]");
    engine_->Grow(call, keys);
    engine_->GrowWaiting(call, detail::kMaxRows);
  }

  /// The number of keys. It waits for the table's stream, and for the table's earlier calls.
  int64_t size() const { return engine_->directory().Size(lock_.Read("HashTable::size")); }

  /// Counts and memory. It waits as size() does.
  TableStats stats() const {
    // As a write, so that no read changes the counts meanwhile.
    return engine_->Stats(lock_.Write("HashTable::stats"));
  }

  /// The number of keys that fit without growth; 0 at first.
  int64_t capacity() const { return engine_->capacity(); }

  /// All capacity() rows, those that no key has included, on the table's stream. Growth never moves
  /// them, but a view taken before it does not span the new ones. Once this, state() or view() has
  /// been called, each increment reads every row to find what was written; Gather(), PoolBags() and
  /// Update() spare it that.
  Values values() const {
    engine_->rows_exposed = true;
    return AsTensor(engine_->values(), stream());
  }

  /// A row of optimizer state beside each row of values(). A new key's starts as zeros.
  Tensor<Device, 2, float> state() const {
    engine_->rows_exposed = true;
    return AsTensor(engine_->state(), stream());
  }

  /// What a kernel needs to find keys by itself.
  TableView<Key, DType> view() const {
    engine_->rows_exposed = true;
    return detail::TableAccess<HashTable>::View(*this);
  }

  /// The table's own stream; on the CPU, null for each thread's default one.
  Stream<Device>* stream() const { return lock_.StreamFor(); }

  /// The settings that the table was made with.
  const TableOptions& options() const { return engine_->options(); }

 private:
  friend struct detail::TableAccess<HashTable>;

  HashTable(const detail::Call<Device>& call, const TableOptions& options, Stream<Device>* stream)
      : lock_(call, stream), engine_(std::make_unique<Engine>(call, options)) {}

  void Overwrite(detail::Call<Device>&& call, Operation operation, const Keys& keys,
                 const Values& values, const Extras& extras) {
    const Values src = Source(call, "values", keys, values, extras);
    const auto step = engine_->Prepare(call, operation, keys, nullptr, extras);
    engine_->RebalanceIfDue(call);
    engine_->Overwrite(call, step, detail::PlanOf(src));
    call.Finish();
  }

  template <typename Filter>
  void EraseWhere(detail::Call<Device>&& call, const Filter& filter) {
    detail::RunTeam(call, capacity(),
                    detail::EraseRows<Key, Filter>{engine_->directory().view(), filter});
  }

  detail::CountingFinder<Key> Finder(const Keys& keys, bool* found, int32_t* rows) const {
    return {engine_->directory().header(), keys.dptr_, keys.size(0), found, rows};
  }

  template <typename Id>
  static Stream<Device>* StreamOf(const Tensor<Device, 1, Id>& rows) {
    return rows.stream_;
  }
  static Stream<Device>* StreamOf(const Grouping<Device>& /*rows*/) { return nullptr; }

  template <typename T>
  static Tensor<Device, 2, T> AsTensor(const detail::Matrix<T>& rows, Stream<Device>* stream) {
    return {rows.data, Shape2(rows.rows, rows.cols), static_cast<index_t>(rows.stride), stream};
  }
  template <typename T>
  static Tensor<Device, 2, T> On(const detail::Call<Device>& call, const detail::Matrix<T>& rows) {
    return AsTensor(rows, call.stream());
  }

  /// Rows to be written, or a copy of them if they are the table's own.
  Values Source(detail::Call<Device>& call, const char* name, const Keys& keys, const Values& rows,
                const Extras& extras) const {
    detail::RequireRowEach(call, name, keys, rows, options().dim);
    detail::RequireApart(call, "the given rows and the evicted ones", rows, extras.evicted.values);
    return On(call, detail::ApartFrom(call, detail::PlanOf(rows), engine_->values()));
  }

  void RequireOutput(const detail::Call<Device>& call, const Keys& keys, const Values& out) const {
    detail::RequireRowEach(call, "out", keys, out, options().dim);
    detail::RequireApart(call, "out and keys", out, keys);
    detail::RequireApart(call, "out and the table's rows", out, On(call, engine_->values()));
  }

  detail::ObjectLock<Device> lock_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace mshadow::kv
