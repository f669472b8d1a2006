/// \file
/// The launches that make up a kv::HashTable's calls.
#pragma once

#include "../embedding/gather.h"
#include "../embedding/scatter.h"
#include "../exec/fair_lock.h"
#include "checkpoint_chain.h"
#include "entries.h"
#include "evict.h"
#include "export.h"
#include "in_order.h"
#include "lookup.h"
#include "rebalance.h"
#include "store.h"

namespace mshadow::detail {

template <typename Key, typename Row>
struct MarkRows {
  ChangeLog<Key> changes;
  const Row* rows;
  RowResolver resolve;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const int64_t row = resolve(rows[i]);
    if (row != kNoRow && changes.active()) changes.Mark(row);
  }
};

/// Each function checks its arguments and takes all its scratch before it changes anything.
template <typename Device, typename Key, typename DType>
class TableEngine : public TableStore<Device, Key, DType> {
  using Store = TableStore<Device, Key, DType>;
  using Entries = kv::Entries<Device, Key, DType>;
  using Extras = kv::Extras<Device, Key, DType>;

 public:
  using Store::options, Store::values, Store::state, Store::directory, Store::waiting;
  using Store::Store;

  /// A call that refreshes scores, ready to run.
  struct Step {
    BatchInsert<Key> insert;
    Listing<Key> evicted;
    Entries evicted_entries;
    bool writes_state = false;  ///< If not, new keys get zeros.
    bool has_room = false;      ///< Whether the caller has made sure that every key fits.
  };

  /// `rows` may be null.
  Step Prepare(Call<Device>& call, Operation operation, const Tensor<Device, 1, Key>& keys,
               int32_t* rows, const Extras& extras) {
    const int64_t n = keys.size(0);
    const bool of_entries = operation == Operation::kInsertEntries;
    RequireWithin(call, "the number of keys", n, 0, kMaxBatch - 1);
    call.Require(
        extras.scores.size(0) == 0 || of_entries || options().eviction == kv::Eviction::kCustom,
        "scores need Eviction::kCustom");
    RequireApart(call, "keys and the evicted keys", keys, extras.evicted.keys);
    RequireApart(call, "scores and the evicted scores", extras.scores, extras.evicted.scores);
    const bool admits = waiting() != nullptr && !of_entries && operation != Operation::kAssign;
    Step step{{call, operation, keys.dptr_, n, /*counts_duplicates=*/admits},
              ListingFor(call, extras.evicted, n, options()),
              extras.evicted};
    BatchInsert<Key>& insert = step.insert;
    insert.rows = rows != nullptr ? rows : call.template Scratch<int32_t>(n);
    insert.given_scores = Optional(call, "scores", extras.scores, keys.shape_);
    insert.held = Optional(call, "held", extras.held, keys.shape_);
    insert.victims = step.evicted.rows;
    if (options().eviction != kv::Eviction::kNone) insert.evicts_at = this->limit();
    if (admits) {
      insert.admission = {&waiting()->header()->occupancy, waiting()->view().scores,
                          static_cast<uint32_t>(options().admit_after),
                          call.template Scratch<uint32_t>(n)};
    }
    if (insert.given_scores != nullptr) this->AcceptScores(call);
    insert.directory = directory().view(n);
    insert.scores_occurrences = options().eviction == kv::Eviction::kLfu && !of_entries;
    insert.scores_steps = this->ScoresByRecency() && insert.directory.HasOwnScores();
    return step;
  }

  /// Leaves each key's row number in `step.insert.rows`.
  void Run(Call<Device>& call, const Step& step) {
    const ScratchScope::Frame frame(call);
    BatchInsert<Key> insert = step.insert;
    std::optional<UpdateWaitingList<Key>> update;
    if (insert.admission.active() && insert.n > 0)
      update = PrepareWaiting(call, insert.keys, insert.admission.sightings, nullptr, insert.n);
    const bool may_overflow =
        insert.n > 0 && insert.adds && !step.has_room && MakeRoomFor(call, insert);
    const Misses<Key>* looked_up = nullptr;
    if (may_overflow && options().eviction != kv::Eviction::kNone) {
      const auto evict = Evict<Key>::InScratch(call, insert, step.evicted);
      RunTeam(call, evict.most_candidates, evict);
      CopyListed(call, step.evicted, step.evicted_entries);
      looked_up = evict.result;
    } else if (step.evicted_entries.count.size(0) > 0) {
      call.Zero(step.evicted.count, sizeof(int64_t));
    }
    if (insert.n == 0) return;
    RunTeam(call, insert.n, ProgramFor(insert, looked_up, step.writes_state));
    directory().Submitted(insert.directory);
    if (update) Run(call, *update);
  }

  InsertKeys<Key, DType> ProgramFor(const BatchInsert<Key>& insert, const Misses<Key>* looked_up,
                                    bool writes_state) const {
    const int64_t widest = Max(options().dim, options().state_dim);
    return {insert,
            looked_up,
            values(),
            writes_state ? Matrix<float>{} : state(),
            Divider(InsertKeys<Key, DType>::template ThreadsFor<Device>(widest)),
            options().initializer,
            options().seed};
  }

  /// Checks `entries`, whose rows and state must not be the table's own.
  Step PrepareEntries(Call<Device>& call, const Entries& entries, Extras extras) {
    const index_t n = entries.keys.size(0);
    RequireRowEach(call, "values", entries.keys, entries.values, options().dim);
    Optional(call, "state", entries.state, Shape2(n, options().state_dim));
    const int64_t* count = Optional(call, "count", entries.count, Shape1(1));
    call.Require(extras.scores.size(0) == 0, "scores belong among the entries, not the extras");
    RequireApart(call, "values and the evicted ones", entries.values, extras.evicted.values);
    RequireApart(call, "state and the evicted state", entries.state, extras.evicted.state);
    RequireApart(call, "count and the evicted count", entries.count, extras.evicted.count);
    extras.scores = entries.scores;
    Step step = Prepare(call, Operation::kInsertEntries, entries.keys, nullptr, extras);
    step.insert.count = count;
    step.writes_state = entries.state.size(0) > 0;
    return step;
  }

  /// Runs a step that overwrites rows, and state too if it says so.
  void Overwrite(Call<Device>& call, const Step& step, const Matrix<DType>& new_values,
                 const Matrix<float>& new_state = {}) {
    Run(call, step);
    ScatterRows(call, values(), new_values, step.insert.rows, step.insert.batch);
    if (step.writes_state)
      ScatterRows(call, state(), new_state, step.insert.rows, step.insert.batch);
  }

  /// `steps` is null for a batch's sightings, and else makes these the entries of a saved list. A
  /// table that has no list gives a program with none, which must not run.
  UpdateWaitingList<Key> PrepareWaiting(Call<Device>& call, const Key* keys, const uint32_t* counts,
                                        const uint32_t* steps, int64_t n) {
    return {waiting() != nullptr ? waiting()->view(n) : Directory<Key>{},
            &directory().header()->occupancy,
            /*threshold=*/static_cast<uint32_t>(options().admit_after),
            /*keep=*/options().waiting_keys,
            WaitingLimit(options().waiting_keys),
            keys,
            counts,
            n,
            steps,
            BatchSet<Key>(call, keys, steps != nullptr ? n : 0),
            /*rows=*/call.template Scratch<int32_t>(n),
            /*counters=*/call.template Scratch<uint32_t>(kSelectCounters),
            call.faults()};
  }

  void Run(Call<Device>& call, const UpdateWaitingList<Key>& update) {
    // It seldom goes through the whole list, but one block would then take milliseconds.
    RunTeam(call, Max(update.n, waiting()->capacity() / 64), update);
    waiting()->Submitted(update.list);
  }

  void Erase(Call<Device>& call, const Key* keys, int64_t n) {
    const ScratchScope::Frame frame(call);
    RunTeam(call, n,
            EraseKeys<Key>{directory().view(), keys, n, call.template Scratch<int32_t>(n)});
  }

  /// Puts rows into the next increment.
  template <typename Row>
  void Mark(const Call<Device>& call, const Row* rows, int64_t n, const RowResolver& resolve) {
    ForEach(call, n, MarkRows<Key, Row>{directory().view().changes, rows, resolve});
  }

  /// Copies the row of each key to `out`.
  void Find(Call<Device>& call, const Key* keys, bool* found, const Matrix<DType>& out,
            const Matrix<DType>& defaults) const {
    CountingFinder<Key> finder{directory().header(), keys, out.rows, found, nullptr};
    if (!ReadsHost(call)) return CopyFound(call, finder, values(), out, defaults);
    finder.rows = call.template Scratch<int32_t>(out.rows);
    ForEach(call, out.rows, finder);
    GatherSorted(call, finder.rows, out, defaults);
  }

  /// Copies rows to `out`, with zeros for no row. SecureGather() makes sure of its scratch.
  void Gather(Call<Device>& call, int32_t* rows, const Matrix<DType>& out) const {
    ReadsHost(call) ? GatherSorted(call, rows, out, {})
                    : GatherRows(call, out, values(), rows, {kMaxRows, IdPolicy::kSkipNoRow, {}});
  }
  void SecureGather(Call<Device>& call, int64_t n) const {
    if (options().gpu_bytes > 0) SecureScratch<DType>(call, n, 0);
  }

  SortedBatch SortRows(Call<Device>& call, int32_t* rows, int64_t n) const {
    return BatchOf(call, Tensor<Device, 1, int32_t>(rows, Shape1(n)), this->Reach(call),
                   IdPolicy::kSkipNoRow);
  }

  /// Hands out the entries that `filter` wants among `n` rows from `first`, and returns where their
  /// row numbers are.
  template <typename Filter>
  const int32_t* Export(Call<Device>& call, int64_t first, int64_t n, const Filter& filter,
                        const Entries& out) const {
    RequireWithin(call, "the first row", first, 0, kHighest<int64_t>);
    RequireShape(call, "the entries' count", out.count, Shape1(1));
    const Listing<Key> listing = ListingFor(call, out, out.keys.size(0), options());
    using Lister = RowLister<Key, Filter>;
    RunTeam(call, n,
            ListPlaces<Lister>{{directory().view(), filter, listing},
                               first,
                               n,
                               /*room=*/out.keys.size(0),
                               listing.count,
                               call.faults()});
    CopyListed(call, listing, out);
    return listing.rows;
  }

  /// Copies the values and state of listed rows to those of `out`, where it has them.
  void CopyListed(const Call<Device>& call, const Listing<Key>& listing, const Entries& out) const {
    detail::CopyListed(call, listing, values(), PlanOf(out.values));
    detail::CopyListed(call, listing, state(), PlanOf(out.state));
  }

  void Rebalance(Call<Device>& call) {
    SwapTiers(call, kMostSwaps, [&](const SwapPlanner<Key>& planner) {
      RunTeam(call, this->Reach(call), PlanRebalance<Key>{planner});
    });
  }

  void Prefetch(Call<Device>& call, const Key* keys, int64_t n) {
    SwapTiers(call, n, [&](const SwapPlanner<Key>& planner) {
      PlanPrefetch<Key> plan{planner, keys, n, {call, keys, n}, call.template Scratch<int32_t>(n),
                             nullptr};
      plan.wanted = call.template Scratch<bool>(plan.SampleSize(n));
      RunTeam(call, n, plan);
    });
  }

  /// For the calls whose callers hold no row numbers.
  void RebalanceIfDue(Call<Device>& call) {
    if (options().rebalance_every == 0 || this->capacity() <= this->boundary() || call.Capturing())
      return;
    if (++calls_ % options().rebalance_every == 0) Rebalance(call);
  }

  /// Set once a caller has been given the rows, and so may write them without the table's knowing.
  std::atomic<bool> rows_exposed = false;

  /// The bits of ChangeLog::kUnpublished that publishers have taken.
  std::atomic<uint32_t> publishers = 0;

  CheckpointChain chain;
  FairLock chain_lock;  ///< Saves and loads take turns. It comes before the table's own lock.

 private:
  /// At 64 floats a row, this many keep the bus busy for about a tenth of a second.
  static constexpr int64_t kMostSwaps = 1 << 22;

  /// Returns whether the keys of `insert` might not fit even so.
  bool MakeRoomFor(Call<Device>& call, BatchInsert<Key>& insert) {
    if (call.Capturing()) return this->ExpectReplays(), true;
    std::optional<NewKeys> counted;
    const auto count_new = [&] {
      if (!counted) {
        auto* result = call.template Scratch<NewKeys>(1);
        RunTeam(call, insert.n, CountNewKeys<Key>{insert, result});
        counted = Await(call, result);
        insert.has_rows = true;
      }
      return *counted;
    };
    return this->MakeRoom(call, insert.n, insert.admission.active(), count_new, Waits::kAsNeeded);
  }

  bool ReadsHost(const Call<Device>& call) const { return this->Reach(call) > this->boundary(); }

  void GatherSorted(Call<Device>& call, int32_t* rows, const Matrix<DType>& out,
                    const Matrix<DType>& defaults) const {
    if (out.rows == 0) return;
    const SortedBatch batch = SortRows(call, rows, out.rows);
    const InOrderRoute<DType, false> firsts{out, values(), defaults, batch, this->boundary()};
    const InOrderRoute<DType, true> repeats{out, values(), defaults, batch, this->boundary()};
    const bool packed = PacksRows<Device>(out, values(), defaults);
    Map<kPacketSize<Device, DType>>(call, firsts.items(), out.cols, packed, firsts);
    CopyRows<DType>(call, repeats.items(), out.cols, packed, repeats);
  }

  /// Swaps the rows that `plan(planner)` pairs, which are `most` at most.
  template <typename Plan>
  void SwapTiers(Call<Device>& call, int64_t most, const Plan& plan) {
    const int64_t boundary = this->boundary();
    most = Min(most, Min(boundary, this->Reach(call) - boundary));
    if (most <= 0) return;
    const ScratchScope::Frame frame(call);
    const Swaps swaps{call.template Scratch<int32_t>(most), call.template Scratch<int32_t>(most),
                      call.template Scratch<int64_t>(1)};
    plan(SwapPlanner<Key>{directory().view(), boundary, most, swaps,
                          call.template Scratch<uint32_t>(kSelectCounters)});
    Swap(call, values(), swaps, most);
    Swap(call, state(), swaps, most);
  }

  template <typename T>
  static void Swap(const Call<Device>& call, const Matrix<T>& rows, const Swaps& swaps,
                   int64_t most) {
    if (rows.cols > 0)
      Map<kPacketSize<Device, T>>(call, most, rows.cols, PacksRows<Device>(rows),
                                  SwapRows<T>{rows, swaps});
  }

  int64_t calls_ = 0;
};

}  // namespace mshadow::detail
