#include "mshadow_kv/hash_table.h"
#include "mshadow_kv/static_table.h"
#include "test/bench/cpu.h"
#include "test/bench/gpu.cuh"

namespace bench::table_bench {

/// One in ten of the numbers of resident keys becomes that of a new key.
struct SometimesNew {
  MSHADOW_XINLINE static int64_t Map(int64_t resident, int64_t fresh) {
    return Hash::Map(~fresh) % 10 == 0 ? fresh : resident;
  }
};

namespace {

constexpr int64_t kBatch = 1 << 20, kResident = 48 * kBatch, kSlots = 64 * kBatch;

/// A batch of keys by their numbers. Key i is Hash(i), and its row is noise from element i * dim.
struct Batch {
  Batch(int64_t n, int64_t dim)
      : numbers(Empty<int64_t>(Shape1(n))), keys(numbers), rows(Empty<float>(Shape2(n, dim))) {}

  template <typename Numbers>
  void Set(const Numbers& which) {
    keys = F<Hash>(numbers = which);
  }

  /// Sets the keys from number `first` on, and their rows.
  void SetRun(int64_t first) {
    Set(range<int64_t>(first, first + keys.size(0)));
    rows = NoiseFrom<float>(first * rows.size(1), rows.shape_);
  }

  /// Random bits that are new at each call.
  auto FreshBits() {
    drawn -= keys.size(0);
    return F<Hash>(range<int64_t>(drawn, drawn + keys.size(0)));
  }

  /// Checks that `rows` holds the rows of the keys numbered below `limit`, and zeros for the rest.
  void CheckRows(int64_t limit = INT64_MAX) const {
    const auto which = Download(numbers);
    for (const int64_t i : Samples(keys.size(0))) {
      const auto row = Download(rows[i]);
      for (size_t x = 0; x < row.size(); ++x)
        Check(row[x] == (which[i] < limit ? Noise(which[i] * row.size() + x) : 0));
    }
  }

  TensorContainer<gpu, 1, int64_t> numbers, keys;
  TensorContainer<gpu, 2> rows;
  int64_t drawn = 0;
};

using Table = kv::HashTable<gpu, int64_t>;

kv::TableOptions Lru(int64_t dim, int64_t max_size) {
  kv::TableOptions options;
  options.dim = dim;
  options.max_size = max_size;
  options.eviction = kv::Eviction::kLru;
  return options;
}

/// A table that holds the first `resident` keys, and a batch of `n`.
struct Resident : Batch {
  Resident(const kv::TableOptions& options, int64_t n, int64_t count = kResident)
      : Batch(n, options.dim), table(options), resident(count), next(count) {
    table.Reserve(options.max_size);
    Batch fill(kBatch, options.dim);
    for (int64_t first = 0; first < resident; first += kBatch) {
      fill.SetRun(first);
      table.Insert(fill.keys, fill.rows);
    }
  }

  void NextAbsent() { SetRun(std::exchange(next, next + keys.size(0))); }
  void NextPresent() { Set(F<Below>(FreshBits(), resident)); }

  Table table;
  int64_t resident, next;
};

Times Find(Resident& r) {
  const double time = Time([&] { r.table.Find(r.keys, r.rows); }, [&] { r.NextPresent(); });
  r.CheckRows();
  return {{"ours", time}};
}

Times Contains(Resident& r) {
  const auto found = Empty<uint8_t>(r.keys.shape_);
  const double time =
      Time([&] { r.table.Contains(r.keys, {reinterpret_cast<bool*>(found.dptr_), found.shape_}); },
           [&] { r.NextPresent(); });
  Check(Download(found) == std::vector<uint8_t>(found.size(0), 1));
  return {{"ours", time}};
}

double TimeInsert(Resident& r, const Table::Extras& extras = {}, Summary summary = Median) {
  const double time =
      Time([&] { r.table.Insert(r.keys, r.rows, extras); }, [&] { r.NextAbsent(); }, summary);
  r.table.Find(r.keys, r.rows = 0);
  r.CheckRows();
  return time;
}

Times Insert(Resident& r) { return {{"ours", TimeInsert(r)}}; }

Times InsertAfterChurn(Resident& r) {
  const double fresh = TimeInsert(r);
  r.table.Clear();
  constexpr int64_t kRounds = kResident / kBatch;
  for (int64_t round = 0; round < 5 * kRounds; ++round) {
    const int64_t first = round / kRounds * kResident + round % kRounds;
    r.Set(range<int64_t>(first - kResident, first, kRounds));
    r.table.Erase(r.keys);
    r.Set(range<int64_t>(first, first + kResident, kRounds));
    r.table.Insert(r.keys, r.rows);
  }
  Check(r.table.size() == kResident);
  r.next = 5 * kResident;
  return {{"ours", TimeInsert(r)}, {"must", 1.2 * fresh}, {"goal", fresh}};
}

/// By the mean, as only some calls search for new candidates.
template <bool returns_rows>
Times Evict(Resident& r) {
  Check(r.table.size() == kResident && r.table.stats().evicted == 0);
  Batch gone(kBatch, r.rows.size(1));
  const auto count = Empty<int64_t>(Shape1(1));
  Table::Extras extras;
  if (returns_rows) extras.evicted = {gone.keys, count, gone.rows};
  const double time = TimeInsert(r, extras, Mean);
  const kv::TableStats stats = r.table.stats();
  Check(stats.size == kResident && static_cast<int64_t>(stats.evicted) == r.next - kResident);
  if (returns_rows) {
    auto keys = Download(gone.keys);
    auto oldest =
        Tabulate(kBatch, [&](int64_t i) { return Hash::Map(stats.evicted - kBatch + i); });
    std::sort(keys.begin(), keys.end());
    std::sort(oldest.begin(), oldest.end());
    Check(keys == oldest);
  }
  return {
      {"ours", time},
      {"bytes_a_key", static_cast<double>(stats.device_bytes) / kResident - r.rows.size(1) * 4.0}};
}

Times FindOrInsert(Resident& r) {
  const double time = Time([&] { r.table.FindOrInsert(r.keys, r.rows); },
                           [&] {
                             r.next += kBatch;
                             r.Set(F<SometimesNew>(F<Below>(r.FreshBits(), kResident),
                                                   range<int64_t>(r.next - kBatch, r.next)));
                           });
  r.CheckRows(kResident);
  Check(Near(static_cast<double>(r.table.size() - kResident) / (r.next - kResident), 0.1, 0.001));
  return {{"ours", time}};
}

Times Accumulate(Resident& r) {
  r.SetRun(0);
  const double time = Time([&] { r.table.Accumulate(r.keys, r.rows); }, [&] { r.NextPresent(); });
  r.NextAbsent();
  r.table.Accumulate(r.keys, r.rows);
  r.table.Find(r.keys, r.rows = 0);
  r.CheckRows();
  return {{"ours", time}};
}

Times Erase(Resident& r) {
  int64_t rounds = 0;
  const double time = Time(
      [&] { r.table.Erase(r.keys); },
      [&] {
        // A multiple of a prime runs through the keys with no repeat, and in no order.
        r.Set(F<Below>(range<int64_t>(rounds * kBatch, (rounds + 1) * kBatch) * int64_t{1000000007},
                       kResident));
        ++rounds;
      });
  Check(r.table.size() == kResident - rounds * kBatch);
  return {{"ours", time}};
}

Times Export(Resident& r) {
  const auto count = Empty<int64_t>(Shape1(1));
  int64_t first = 0;
  const double time =
      Time([&] { r.table.Export(first, {r.keys, count, r.rows}); }, [&] { first += kBatch; });
  const auto exported = Download(r.rows);
  r.table.Find(r.keys, r.rows = 0);
  Check(Download(count)[0] == kBatch && exported == Download(r.rows) && exported[0] != 0);
  return {{"ours", time}};
}

template <bool zipf>
Times FindOnTwoTiers() {
  constexpr int64_t kKeys = 24 * kBatch, kDim = 64, kWarmUp = 128;
  auto options = Lru(kDim, kKeys);
  options.gpu_bytes = kKeys / 2 * kDim * sizeof(float);
  Resident r(options, kBatch, kKeys);
  const auto draw = [&] { zipf ? r.Set(F<ZipfBelow>(r.FreshBits(), kKeys)) : r.NextPresent(); };
  for (int batch = 0; zipf && batch < kWarmUp; ++batch) {
    draw();
    r.table.FindOrInsert(r.keys, r.rows);
  }
  const double time = Time([&] { r.table.Find(r.keys, r.rows); }, draw);
  r.CheckRows();
  Check(static_cast<int64_t>(r.table.stats().host_bytes) == options.gpu_bytes);
  return {{"ours", time}};
}

Times Create() {
  std::unique_ptr<Table> table;
  const double time = HostTime(
      [&] {
        table = std::make_unique<Table>(Lru(64, kSlots));
        table->Reserve(kSlots);
      },
      [&] { table.reset(); });
  Check(table->capacity() == kSlots);
  return {{"ours", time}};
}

/// Times Init, or else queries of `n` keys.
Times Static(int64_t dim, int64_t n, bool init) {
  constexpr int64_t kKeys = 1 << 24;
  Batch all(kKeys, dim), asked(n, dim);
  all.SetRun(0);
  kv::StaticTable<gpu, int64_t> table(kKeys, dim);
  const auto build = [&] { table.Init(all.keys, all.rows); };
  const double building = init ? Time(build) : (build(), 0);
  const double querying = Time([&] { table.Query(asked.keys, asked.rows); },
                               [&] { asked.Set(F<Below>(asked.FreshBits(), kKeys)); });
  asked.CheckRows();
  Check(table.size() == kKeys);
  return {{"ours", init ? building : querying}};
}

std::string Sized(const std::string& name, int64_t n, int64_t dim) {
  return name + "/" + std::to_string(n) + "/" + std::to_string(dim);
}

/// `targets` are for dim 8 and, if there is a second, dim 64.
void RegisterCall(const std::string& call, int64_t n, Times (*measure)(Resident&),
                  const std::vector<Target>& targets, int64_t max_size = kSlots) {
  for (size_t i = 0; i < targets.size(); ++i) {
    const int64_t dim = i == 0 ? 8 : 64;
    Register(Sized("HashTable/" + call, n, dim), targets[i], [=] {
      Resident resident(Lru(dim, max_size), n);
      return measure(resident);
    });
  }
}

/// Shapes beside those that have targets, in a table that even the widest rows fit.
void RegisterBeside(int64_t n, int64_t dim) {
  const int64_t resident = dim > 100 ? kBatch : 16 * kBatch;
  for (const auto& [call, measure] : {std::pair("Find", &Find), std::pair("Insert", &Insert)}) {
    Register(Sized(std::string("beside/") + call, n, dim), {}, [=, measure = measure] {
      Resident table(Lru(dim, resident + 13 * n), n, resident);
      return measure(table);
    });
  }
}

void RegisterStatic(int64_t dim, Target init, Target query) {
  Register(Sized("StaticTable/Init", 1 << 24, dim), init,
           [=] { return Static(dim, kBatch, true); });
  Register(Sized("StaticTable/Query", kBatch, dim), query,
           [=] { return Static(dim, kBatch, false); });
  Register(Sized("StaticTable/Query", 1 << 14, dim), {15, 10},
           [=] { return Static(dim, 1 << 14, false); });
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  RegisterCall("Find", kBatch, Find, {{120, 92}, {240, 220}});
  RegisterCall("Find", 1 << 14, Find, {{15, 10}, {15, 10}});
  RegisterCall("Contains", kBatch, Contains, {{85, 50}});
  RegisterCall("Insert", kBatch, Insert, {{300, 250}, {460, 400}});
  RegisterCall("Insert", 1 << 14, Insert, {{20, 14}, {21, 14}});
  RegisterCall("Insert_after_churn", kBatch, InsertAfterChurn, {{}, {}});
  RegisterCall("Insert_evicting", kBatch, Evict<false>, {{560, 450}, {720, 600}}, kResident);
  RegisterCall("Insert_returning", kBatch, Evict<true>, {{1000, 550}, {1200, 800}}, kResident);
  RegisterCall("FindOrInsert", kBatch, FindOrInsert, {{190, 140}, {330, 270}});
  RegisterCall("Accumulate", kBatch, Accumulate, {{350, 200}, {550, 400}});
  RegisterCall("Erase", kBatch, Erase, {{220, 130}});
  RegisterCall("Export", kBatch, Export, {{60, 30}, {220, 185}});
  Register("HashTable/Find_half_on_host/uniform", {3380, 2900}, FindOnTwoTiers<false>);
  Register("HashTable/Find_half_on_host/zipf", {600, 450}, FindOnTwoTiers<true>);
  Register(Sized("HashTable/create", kSlots, 64), {50000}, Create);
  RegisterStatic(16, {3600, 2000}, {120, 97});
  RegisterStatic(64, {6000, 4000}, {240, 220});
  RegisterStatic(128, {8600, 7000}, {420, 390});
  for (const int64_t dim : {1, 7, 100, 1000}) RegisterBeside(kBatch, dim);
  for (const int64_t n : {100, 10000000}) RegisterBeside(n, 64);
  return true;
}();

}  // namespace
}  // namespace bench::table_bench
