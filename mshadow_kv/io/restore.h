/// \file
/// Records put into a table a chunk at a time, with no admission, eviction or growth.
#pragma once

#include <algorithm>

#include "../table/hash_table.h"
#include "conveyor.h"

namespace mshadow::detail::io {

template <typename Key>
struct FlagPresent {
  const Census<Key>* census;
  const Key* keys;
  bool* present;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    present[i] = census->index.Find(keys[i]) != kNoRow;
  }
};

/// Gives a batch's rows their own steps and scores, in place of those of an intake.
template <typename Key>
struct Stamp {
  Intake<Key> intake;
  const uint64_t *scores, *last_steps;  ///< Either may be null.
  uint64_t step;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const int32_t row = intake.rows[i];
    if (row == kNoRow || !intake.batch.IsLast(i)) return;
    if (scores != nullptr) intake.ledger.scores[row] = scores[i];
    intake.ledger.touched[row] = last_steps != nullptr ? last_steps[i] : step;
  }
};

/// The CPU asks for a key's bucket this many keys ahead, so that its cache misses overlap.
template <typename Key>
MSHADOW_XINLINE void LookAhead([[maybe_unused]] const Index<Key>& index,
                               [[maybe_unused]] const Key* keys, [[maybe_unused]] int64_t i,
                               [[maybe_unused]] int64_t n) {
#ifndef __CUDA_ARCH__
  constexpr int64_t kDistance = 24;
  index.Prefetch(keys[Min(i + kDistance, n - 1)]);
#endif
}

/// Gives keys the next rows of a table that has no holes, without looking for them first.
template <typename Key>
struct AppendKeys {
  Ledger<Key> ledger;
  const Key* keys;
  const uint64_t *scores, *last_steps;  ///< The first may be null.
  int64_t n;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    Census<Key> census = ledger.header->census;
    team.ForEach(n, [&](int64_t i) {
      const auto row = static_cast<int32_t>(census.extent + i);
      LookAhead(census.index, keys, i, n);
      census.index.Add(ledger.keys[row] = keys[i], row);
      ledger.scores[row] = scores != nullptr ? scores[i] : 0;
      ledger.touched[row] = last_steps[i];
    });
    census.extent += static_cast<int32_t>(n);
    ledger.Commit(team, census);
  }
};

template <typename Key>
struct CountRepeats {
  Ledger<Key> ledger;
  int64_t* count;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    const Census<Key> census = ledger.header->census;
    const int64_t repeats = team.Count(census.extent, [&](int64_t row) {
      LookAhead(census.index, ledger.keys, row, census.extent);
      return census.index.Find(ledger.keys[row]) != row;
    });
    team.Once([&] { *count = repeats; });
  }
};

template <typename Key>
struct SetStep {
  Census<Key>* census;
  uint64_t step;

  MSHADOW_XINLINE void operator()(int64_t /*i*/) const {
    census->step = step;
    census->candidates = 0;  // Scores may have fallen.
  }
};

template <typename Key>
struct ResumeWaiting {
  WaitingList<Key> list;
  const Key* keys;
  const uint32_t *counts, *steps;
  int64_t n;
  uint32_t now;

  template <typename Team>
  MSHADOW_XINLINE void operator()(Team& team) const {
    list.Resume(team, n, now, [&](int64_t i) {
      return typename WaitingList<Key>::Entry{keys[i], counts[i], steps[i]};
    });
  }
};

/// Its caller holds a Turn to write. All its memory is taken before Apply() changes anything.
template <typename Device, typename Key, typename DType>
class Restorer {
 public:
  /// For chunks of up to `most` records.
  Restorer(Call<Device>& call, TableEngine<Device, Key, DType>& engine, int64_t most)
      : call_(call),
        engine_(engine),
        before_(Await(call, &engine.header()->census)),
        keys_(call.template Scratch<Key>(most)),
        present_(call.name(), Conveyor<Device>::HostMemory(call), most) {
    const ScratchScope::Frame frame(call);
    Prepare(most);
    SecureTeam(call);
  }

  const Census<Key>& before() const { return before_; }

  /// Whether the table has each key of the chunk.
  const bool* Present(const Chunk& chunk) {
    ForEach(call_, chunk.count,
            FlagPresent<Key>{&engine_.header()->census, chunk.As<Key>(kKeys), present_.As<bool>()});
    call_.stream()->Wait();
    return present_.As<bool>();
  }

  int64_t CountPresent(const Chunk& chunk) {
    const bool* present = Present(chunk);
    return std::count(present, present + chunk.count, true);
  }

  /// Makes room for `size` keys, and runs `change()`, which returns the table's new step. If that
  /// fails, a table that was empty is so again. For one that was not, the caller has made sure
  /// that only a failing disk is left to go wrong.
  template <typename Change>
  void Apply(const File& file, int64_t size, const Change& change) {
    file.Require(size <= engine_.limit(), "the table would have ", size, " keys, and can hold ",
                 engine_.limit());
    engine_.Reserve(call_, size);
    try {
      Finish(change());
    } catch (const std::exception& error) {
      if (before_.size() == 0) {
        Clear();
        Finish(before_.step);
        throw;
      }
      engine_.lineage = {};
      throw Error(error.what() +
                  std::string("; the table had begun to change, and must be loaded again"));
    }
  }

  void Clear() { RunTeam(call_, engine_.capacity(), EraseAll<Key>{engine_.ledger()}); }

  void Erase(const Chunk& chunk) {
    const ScratchScope::Frame frame(call_);
    RunTeam(call_, chunk.count,
            EraseKeys<Key>{engine_.ledger(), chunk.As<Key>(kKeys), chunk.count,
                           call_.template Scratch<int32_t>(chunk.count)});
  }

  /// The last duplicate wins. Without last steps, all are `step`; without state or scores, old keys
  /// keep theirs and new ones have zeros.
  void Put(const Chunk& chunk, uint64_t step) {
    const int64_t n = chunk.count;
    if (n == 0) return;
    const ScratchScope::Frame frame(call_);
    // The intake reads keys many times, which should not be over the bus.
    AssignInPlace<sv::saveto>(call_, Matrix<Key>{keys_, 1, n, n},
                              Matrix<Key>{chunk.As<Key>(kKeys), 1, n, n}, 1, n);
    const Intake<Key> intake = Prepare(n);
    const bool has_state = chunk.fields[kState] != nullptr;
    engine_.TakeKeys(call_, intake, nullptr, has_state ? Matrix<float>{} : engine_.state());
    const auto scatter = [&](const auto& rows, auto* from) {
      if (rows.cols > 0)
        ScatterRows(call_, rows, {from, n, rows.cols, rows.cols}, intake.rows, intake.batch);
    };
    scatter(engine_.values(), chunk.As<DType>(kValues));
    if (has_state) scatter(engine_.state(), chunk.As<float>(kState));
    ForEach(call_, n,
            Stamp<Key>{intake, chunk.As<uint64_t>(kScores), chunk.As<uint64_t>(kLastSteps), step});
    call_.Finish();
  }

  /// Put() after Clear(), at a fifth of the cost, for keys that KeysRepeat() checks afterwards.
  void Append(const Chunk& chunk) {
    const int64_t n = chunk.count, first = std::exchange(appended_, appended_ + n);
    call_.Require(appended_ <= engine_.capacity(), "the file changed while it was being read");
    RunTeam(call_, n,
            AppendKeys<Key>{engine_.ledger(), chunk.As<Key>(kKeys), chunk.As<uint64_t>(kScores),
                            chunk.As<uint64_t>(kLastSteps), n});
    const auto copy = [&](auto rows, auto* from) {
      const int64_t size = n * rows.cols;
      if (from == nullptr) return call_.Zero(rows.Row(first), size * sizeof(*from));
      using Flat = decltype(rows);
      if (from != rows.Row(first))
        AssignInPlace<sv::saveto>(call_, Flat{rows.Row(first), 1, size, size},
                                  Flat{from, 1, size, size}, 1, size);
    };
    copy(engine_.values(), chunk.As<DType>(kValues));
    copy(engine_.state(), chunk.As<float>(kState));
  }

  bool KeysRepeat() {
    const ScratchScope::Frame frame(call_);
    auto* count = call_.template Scratch<int64_t>(1);
    RunTeam(call_, appended_, CountRepeats<Key>{engine_.ledger(), count});
    return Await(call_, count) > 0;
  }

  void PutWaiting(const Chunk& chunk, uint64_t step) {
    const ScratchScope::Frame frame(call_);
    const auto list = engine_.Waiting(call_.template Scratch<uint32_t>(chunk.count));
    if (!list.active()) return;
    RunTeam(call_, chunk.count,
            ResumeWaiting<Key>{list, chunk.As<Key>(kKeys), chunk.As<uint32_t>(kWaitingCounts),
                               chunk.As<uint32_t>(kWaitingSteps), chunk.count,
                               static_cast<uint32_t>(step)});
  }

 private:
  Intake<Key> Prepare(int64_t n) {
    Intake<Key> intake =
        engine_.Prepare(call_, {keys_, Shape1(n)}, nullptr, {true, true, false}, {}).intake;
    intake.policy = kv::Eviction::kNone;
    intake.waiting.threshold = 1;
    return intake;
  }

  void Finish(uint64_t step) {
    ForEach(call_, 1, SetStep<Key>{&engine_.header()->census, step});
    call_.stream()->Wait();
  }

  Call<Device>& call_;
  TableEngine<Device, Key, DType>& engine_;
  Census<Key> before_;
  Key* keys_;
  Block present_;
  int64_t appended_ = 0;
};

}  // namespace mshadow::detail::io
