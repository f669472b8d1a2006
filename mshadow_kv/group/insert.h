/// \file
/// The inserts of all a group's tables. Each runs its table's own programs, on a team of its own.
#pragma once

#include "../exec/teams.h"
#include "lookup.h"

namespace mshadow::detail {

/// A table's programs, for a batch of no keys.
template <typename Key, typename DType>
struct alignas(16) MemberPrograms {
  InsertKeys<Key, DType> insert;
  UpdateWaitingList<Key> waiting;
  int64_t first_candidate, candidates;  ///< Its scratch for eviction, that for each key aside.
  uint32_t scan_start;  ///< What a pass over the scores of all earlier tables costs, in keys.
};

/// What a table's SizeReport and its waiting list's will say of this call.
struct Submitted {
  uint32_t table, waiting;
};

/// The base of the lists of jobs.
template <typename Key, typename DType>
struct MemberJobs {
  uint32_t count;
  const MemberPrograms<Key, DType>* programs;
  const Submitted* submitted;
  LookupView<Key, DType> lookup;
  BatchInsert<Key> whole;

  MSHADOW_XINLINE uint32_t Start(uint32_t t) const { return lookup.record.TableStart(t); }

  /// Gives the insert of table `t` its keys.
  MSHADOW_XINLINE void Assign(uint32_t t, BatchInsert<Key>* insert) const {
    insert->TakeSlice(whole, Start(t), Start(t + 1) - Start(t));
    insert->faults.record = whole.faults.record;
    insert->directory.report.submitted = submitted[t].table;
  }

  /// A table with no keys takes no step, but must tell the host that none are in flight.
  template <typename Team>
  MSHADOW_XINLINE static void Skip(Team& team, const Directory<Key>& directory) {
    team.Once([&] { directory.report.Publish(directory.header->occupancy.size()); });
  }
};

struct MemberCount {
  NewKeys new_keys;
  int64_t keys;
};

template <typename Key, typename DType>
struct CountJobs : MemberJobs<Key, DType> {
  using Program = CountNewKeys<Key>;

  MemberCount* counts;

  MSHADOW_XINLINE void Set(uint32_t t, Program* program) const {
    *program = {this->programs[t].insert.insert, &counts[t].new_keys};
    this->Assign(t, &program->insert);
  }

  template <typename Team>
  MSHADOW_XINLINE void Run(Team& team, uint32_t t, Program& program) const {
    program(team);
    team.Once([&] { counts[t].keys = program.insert.n; });
  }
};

template <typename Key, typename DType>
struct EvictJobs : MemberJobs<Key, DType> {
  using Program = Evict<Key>;

  Misses<Key>* results;
  int64_t* evicted;
  int32_t *unkept_candidates, *eligible_rows;
  WideRank* ranks;
  uint32_t* counters;
  uint32_t scan_total;

  /// When the queues are renewed, a large table needs blocks even for a few keys.
  MSHADOW_XINLINE uint32_t Start(uint32_t t) const {
    const uint32_t keys = MemberJobs<Key, DType>::Start(t);
    if (this->lookup.record.flags->renews_queues == 0) return keys;
    return keys + (t < this->count ? this->programs[t].scan_start : scan_total);
  }

  MSHADOW_XINLINE void Set(uint32_t t, Program* program) const {
    const MemberPrograms<Key, DType>& member = this->programs[t];
    program->insert = member.insert.insert;
    this->Assign(t, &program->insert);
    const int64_t first =
        member.first_candidate + Program::kCandidatesPerKey * this->lookup.record.TableStart(t);
    program->evicted = {program->insert.victims, nullptr, nullptr, evicted + t};
    program->result = results + t;
    program->most_candidates = member.candidates + Program::kCandidatesPerKey * program->insert.n;
    program->unkept_candidates = unkept_candidates + first;
    program->eligible_rows = eligible_rows + first;
    program->ranks = ranks + first;
    program->renews = this->lookup.record.flags->renews_queues != 0;
    program->counters = counters + int64_t{t} * kSelectCounters;
  }

  template <typename Team>
  MSHADOW_XINLINE void Run(Team& team, uint32_t /*t*/, Program& program) const {
    if (program.insert.n > 0) program(team);
  }
};

template <typename Key, typename DType>
struct InsertJobs : MemberJobs<Key, DType> {
  using Program = InsertKeys<Key, DType>;

  const Misses<Key>* looked_up;  ///< Null if no eviction has run.

  MSHADOW_XINLINE void Set(uint32_t t, Program* program) const {
    *program = this->programs[t].insert;
    this->Assign(t, &program->insert);
    program->looked_up = looked_up != nullptr ? looked_up + t : nullptr;
  }

  template <typename Team>
  MSHADOW_XINLINE void Run(Team& team, uint32_t t, Program& program) const {
    if (program.insert.n == 0) return this->Skip(team, program.insert.directory);
    // Its one Commit() leaves the row numbers up to date.
    team.Once([&] { AtomicAdd(&this->lookup.record.versions[t], 1); });
    program(team);
  }
};

template <typename Key, typename DType>
struct WaitingJobs : MemberJobs<Key, DType> {
  using Program = UpdateWaitingList<Key>;

  int32_t* rows;
  uint32_t* counters;

  MSHADOW_XINLINE void Set(uint32_t t, Program* program) const {
    const uint32_t first = this->Start(t);
    *program = this->programs[t].waiting;
    program->keys = this->whole.keys + first;
    program->counts = this->whole.admission.sightings + first;
    program->n = this->Start(t + 1) - first;
    program->rows = rows + first;
    program->counters = counters + int64_t{t} * kSelectCounters;
    program->faults.record = this->whole.faults.record;
    program->list.report.submitted = this->submitted[t].waiting;
  }

  template <typename Team>
  MSHADOW_XINLINE void Run(Team& team, uint32_t /*t*/, Program& program) const {
    if (program.list.header == nullptr) return;
    program.n == 0 ? this->Skip(team, program.list) : program(team);
  }
};

/// Its callers hold the group's lock, to write.
template <typename Device, typename Key, typename DType>
class GroupInserts {
  using Layout = GroupLayout<Device, Key, DType>;

 public:
  /// For batches that have up to `most_keys` for each table.
  static std::vector<Submitted> SubmittedAfter(const Layout& layout,
                                               const std::vector<int64_t>& most_keys) {
    std::vector<Submitted> submitted(most_keys.size());
    for (size_t t = 0; t < submitted.size(); ++t) {
      auto& engine = *layout.engines[t];
      submitted[t].table = engine.directory().view(most_keys[t]).report.submitted;
      if (const auto* waiting = engine.waiting())
        submitted[t].waiting = waiting->view(most_keys[t]).report.submitted;
    }
    return submitted;
  }

  /// Adds the keys that `lookup` has not found, and refreshes the scores of all.
  void Run(Call<Device>& call, const Layout& layout, const LookupView<Key, DType>& lookup,
           const std::vector<int64_t>& most_keys, const Submitted* submitted,
           const TeamMemory& teams) {
    const ScratchScope::Frame frame(call);
    const int64_t n = lookup.record.size, tables = layout.tables.size();
    if (n == 0) return;
    UpdatePrograms(call, layout);
    MemberJobs<Key, DType> jobs{lookup.group.table_count,
                                programs_.back().data(),
                                submitted,
                                lookup,
                                {call, Operation::kFindOrInsert, lookup.record.keys, n, false}};
    jobs.whole.has_rows = true;
    jobs.whole.rows = lookup.record.rows;
    jobs.whole.victims = call.template Scratch<int32_t>(n);
    jobs.whole.admission.sightings = call.template Scratch<uint32_t>(admits_ ? n : 0);
    const bool evicts = MakeRoom(call, layout, jobs, most_keys, teams);
    auto* counters =
        call.template Scratch<uint32_t>(admits_ || evicts ? tables * kSelectCounters : 0);
    auto* waiting_rows = call.template Scratch<int32_t>(admits_ ? n : 0);

    Misses<Key>* looked_up = nullptr;
    if (evicts) {
      const int64_t most = candidates_ + Evict<Key>::kCandidatesPerKey * n;
      looked_up = call.template Scratch<Misses<Key>>(tables);
      RunTeams(call, most,
               EvictJobs<Key, DType>{jobs, looked_up, call.template Scratch<int64_t>(tables),
                                     call.template Scratch<int32_t>(most),
                                     call.template Scratch<int32_t>(most),
                                     call.template Scratch<WideRank>(most), counters, scan_total_},
               teams);
    }
    RunTeams(call, n, InsertJobs<Key, DType>{jobs, looked_up}, teams);
    // It seldom goes through a whole list, but one block would then take milliseconds.
    if (admits_)
      RunTeams(call, kMaxRows, WaitingJobs<Key, DType>{jobs, waiting_rows, counters}, teams);
    for (int64_t t = 0; t < tables; ++t) {
      auto& engine = *layout.engines[t];
      engine.directory().Submitted(engine.directory().view(most_keys[t]));
      if (auto* waiting = engine.waiting()) waiting->Submitted(waiting->view(most_keys[t]));
    }
  }

 private:
  /// A key's share of renewing a queue takes about as long as reading this many scores.
  static constexpr int64_t kRowsPerKey = 64;

  /// Scratch for a table's eviction, beside that for each key. What it has beyond its needs lets
  /// its queue last for dozens of small batches, and comes to 48 MB for the whole group.
  static int64_t CandidatesFor(int64_t limit, size_t tables) {
    constexpr int64_t kSpareInAll = 1 << 21, kMostSpare = 1 << 17;
    const int64_t spare = Min<int64_t>(Min(kMostSpare, 2 * limit), kSpareInAll / tables);
    return Evict<Key>::FixedCandidates(limit) + spare;
  }

  /// They change only when a table is first given scores from elsewhere.
  void UpdatePrograms(Call<Device>& call, const Layout& layout) {
    size_t scored = 0;
    for (const auto* engine : layout.engines) scored += engine->directory().view().HasOwnScores();
    if (!programs_.empty() && scored == scored_) return;

    std::vector<MemberPrograms<Key, DType>> programs;
    candidates_ = scan_total_ = 0;
    for (auto* engine : layout.engines) {
      const ScratchScope::Frame frame(call);
      const auto insert = engine->Prepare(call, Operation::kFindOrInsert, {}, nullptr, {}).insert;
      const int64_t candidates =
          insert.evicts_at > 0 ? CandidatesFor(insert.evicts_at, layout.tables.size()) : 0;
      auto& added = programs.emplace_back(
          MemberPrograms<Key, DType>{engine->ProgramFor(insert, nullptr, /*writes_state=*/false),
                                     engine->PrepareWaiting(call, nullptr, nullptr, nullptr, 0),
                                     candidates_, candidates, scan_total_});
      added.insert.insert.faults.call = added.waiting.faults.call =
          layout.LabelOf(programs.size() - 1);
      candidates_ += candidates;
      const int64_t scan = Max<int64_t>(insert.evicts_at, 0) / kRowsPerKey;
      scan_total_ = static_cast<uint32_t>(Min(scan_total_ + scan, kMaxRows));
      admits_ |= insert.admission.active();
    }
    programs_.emplace_back(call, programs);
    scored_ = scored;
  }

  /// Grows the tables that need it, after one wait for all. Returns whether any may have to evict.
  static bool MakeRoom(Call<Device>& call, const Layout& layout, const MemberJobs<Key, DType>& jobs,
                       const std::vector<int64_t>& most_keys, const TeamMemory& teams) {
    const bool capturing = call.Capturing();
    bool waits = false, evicts = false;
    for (size_t t = 0; t < jobs.count && !capturing; ++t)
      waits = waits || layout.engines[t]->MustWait(most_keys[t]);
    std::vector<MemberCount> counts(jobs.count);
    if (waits) {
      auto* counted = call.template Scratch<MemberCount>(jobs.count);
      RunTeams(call, jobs.whole.n, CountJobs<Key, DType>{jobs, counted}, teams);
      CopyItems(call, counts.data(), counted, jobs.count);
      call.stream()->Wait();
      for (auto* engine : layout.engines) engine->FreeRetired();
    }
    for (size_t t = 0; t < jobs.count; ++t) {
      auto& engine = *layout.engines[t];
      const int64_t n = waits ? counts[t].keys : most_keys[t];
      if (n == 0) continue;
      if (capturing) engine.ExpectReplays();
      const bool may_overflow =
          capturing || engine.MakeRoom(
                           call, n, engine.waiting() != nullptr, [&] { return counts[t].new_keys; },
                           Waits::kNoMore);
      evicts |= may_overflow && engine.options().eviction != kv::Eviction::kNone;
    }
    return evicts;
  }

  /// The last is the current one. Kernels in flight may read the others.
  std::vector<ConstantList<MemberPrograms<Key, DType>>> programs_;
  size_t scored_ = 0;
  int64_t candidates_ = 0;
  uint32_t scan_total_ = 0;
  bool admits_ = false;
};

}  // namespace mshadow::detail
