/// \file
/// The launches that make up a kv::HashTable's calls.
#pragma once

#include <mutex>

#include "../embedding/gather.h"
#include "../embedding/scatter.h"
#include "entries.h"
#include "erase.h"
#include "evict.h"
#include "in_order.h"
#include "list_places.h"
#include "lookup.h"
#include "rebalance.h"
#include "store.h"

namespace mshadow::detail {

/// Each function checks its arguments and takes all its scratch before it changes anything.
template <typename Device, typename Key, typename DType>
class TableEngine : public TableStore<Device, Key, DType> {
  using Store = TableStore<Device, Key, DType>;

 public:
  using Store::options, Store::values, Store::state, Store::ledger;
  using Store::Store;

  /// A call that refreshes scores, ready to run.
  struct Step {
    Intake<Key> intake;
    Listing<Key> evicted;
    bool counted;  ///< Whether the caller wants the number evicted.
    Matrix<DType> evicted_values;
    Matrix<float> evicted_state;
  };

  Step Prepare(Call<Device>& call, const Tensor<Device, 1, Key>& keys, int32_t* rows,
               Purpose purpose, const kv::Extras<Device, Key, DType>& extras) {
    const int64_t n = keys.size(0);
    RequireWithin(call, "the number of keys", n, 0, kMaxBatch - 1);
    call.Require(extras.scores.size(0) == 0 || options().eviction == kv::Eviction::kCustom,
                 "scores need Eviction::kCustom");
    RequireApart(call, "keys and the evicted keys", keys, extras.evicted.keys);
    RequireApart(call, "scores and the evicted scores", extras.scores, extras.evicted.scores);
    const Listing<Key> evicted = ListingFor(call, extras.evicted, n, options());
    const bool selects = options().admit_after > 1;
    return {{ledger(n), keys.dptr_, n, rows != nullptr ? rows : call.template Scratch<int32_t>(n),
             purpose, options().eviction, this->limit(),
             Optional(call, "scores", extras.scores, keys.shape_),
             Optional(call, "held", extras.held, keys.shape_),
             this->Waiting(call.template Scratch<uint32_t>(selects ? n : 0)),
             BatchSet<Key>(call, keys.dptr_, n, selects), call.template Scratch<uint32_t>(n),
             evicted.rows, call.faults()},
            evicted,
            extras.evicted.count.size(0) > 0,
            PlanOf(extras.evicted.values),
            PlanOf(extras.evicted.state)};
  }

  /// Leaves each key's row number in `step.intake.rows`.
  void Run(Call<Device>& call, const Step& step) {
    const ScratchScope::Frame frame(call);
    const Intake<Key>& intake = step.intake;
    const bool may_overflow = intake.n > 0 && intake.purpose.adds && this->MakeRoom(call, intake.n);
    const Demand<Key>* surveyed = nullptr;
    if (may_overflow && options().eviction != kv::Eviction::kNone) {
      const auto evict = Evict<Key>::InScratch(call, intake, step.evicted);
      RunTeam(call, evict.most_candidates, evict);
      CopyListed(call, step.evicted, values(), step.evicted_values);
      CopyListed(call, step.evicted, state(), step.evicted_state);
      surveyed = evict.result;
    } else if (step.counted) {
      call.Zero(step.evicted.count, sizeof(int64_t));
    }
    if (intake.n > 0) TakeKeys(call, intake, surveyed, state());
  }

  /// The rest of an intake, in the room that there is. It zeroes the new rows of `cleared`.
  void TakeKeys(Call<Device>& call, const Intake<Key>& intake, const Demand<Key>* surveyed,
                const Matrix<float>& cleared) {
    using Program = TakeIn<Key, DType>;
    const Divider threads_a_row(CeilDiv(Max(options().dim, options().state_dim), Program::kShare));
    RunTeam(call, intake.n,
            Program{intake, surveyed, values(), cleared, threads_a_row, options().initializer,
                    options().seed});
    this->Submitted(intake.ledger);
  }

  /// Copies the row of each key to `out`.
  void Find(Call<Device>& call, const Key* keys, bool* found, const Matrix<DType>& out,
            const Matrix<DType>& defaults) const {
    CountingFinder<Key> finder{this->header(), keys, out.rows, found, nullptr};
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

  template <typename Filter>
  void Export(Call<Device>& call, int64_t first, const Filter& filter,
              const kv::Entries<Device, Key, DType>& page) const {
    const index_t n = page.keys.size(0);
    RequireWithin(call, "the first row", first, 0, kHighest<int64_t>);
    RequireShape(call, "the entries' count", page.count, Shape1(1));
    const Listing<Key> listing = ListingFor(call, page, n, options());
    using Lister = RowLister<Key, Filter>;
    RunTeam(call, n, ListPlaces<Lister>{{ledger(), filter, listing}, first, n, listing.count});
    CopyListed(call, listing, values(), PlanOf(page.values));
    CopyListed(call, listing, state(), PlanOf(page.state));
  }

  void Rebalance(Call<Device>& call) {
    const int64_t boundary = this->boundary(), reach = this->Reach(call);
    const int64_t most = Min(kMostSwaps, Min(boundary, reach - boundary));
    if (most <= 0) return;
    const ScratchScope::Frame frame(call);
    const Swaps swaps{call.template Scratch<int32_t>(most), call.template Scratch<int32_t>(most),
                      call.template Scratch<int64_t>(1)};
    RunTeam(call, reach,
            PlanSwaps<Key>{ledger(), boundary, most, swaps,
                           call.template Scratch<uint32_t>(kSelectCounters)});
    Swap(call, values(), swaps, most);
    Swap(call, state(), swaps, most);
    Swap(call, this->baseline().words, swaps, most);
  }

  /// For the calls whose callers hold no row numbers.
  void RebalanceIfDue(Call<Device>& call) {
    if (options().rebalance_every == 0 || this->capacity() <= this->boundary() || call.Capturing())
      return;
    if (++calls_ % options().rebalance_every == 0) Rebalance(call);
  }

  void FindChanges(const Call<Device>& call) const {
    if (options().incremental)
      ForEach(call, this->capacity(), FindStale<Key, DType>{this->baseline()});
  }

  /// Makes what the table holds the parent of the next increment. FindChanges() runs first. It
  /// waits.
  void StartFrom(const Call<Device>& call, Lineage files) {
    if (options().incremental) ForEach(call, this->capacity(), Renew<Key, DType>{this->baseline()});
    lineage = std::move(files);
    call.stream()->Wait();
  }

  Lineage lineage;
  std::mutex lineage_mutex;  ///< For it and the baseline, as saves are reads and so may overlap.

 private:
  /// At 64 floats a row, this many keep the bus busy for some tens of milliseconds.
  static constexpr int64_t kMostSwaps = 1 << 20;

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
