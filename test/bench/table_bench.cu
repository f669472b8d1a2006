#include "mshadow_kv/hash_table.h"
#include "test/bench/gpu.cuh"

namespace bench {

struct Remainder {
  MSHADOW_XINLINE static int64_t Map(int64_t a, int64_t b) { return static_cast<uint64_t>(a) % b; }
};

namespace {

constexpr int64_t kBatch = 1 << 20, kResident = 48 * kBatch;

/// A table whose i-th key is Hash(i), with noise from element `i * dim` as its row.
class Resident {
 public:
  Resident(int64_t dim, int64_t n)
      : table(OptionsFor(dim)),
        numbers(Empty<int64_t>(Shape1(kBatch))),
        keys(numbers),
        rows(Empty<float>(Shape2(kBatch, dim))) {
    // Room for the benchmark's own batches, so that no call grows the table.
    table.Reserve(kResident + 16 * n);
    while (size_ < kResident) {
      NextAbsent();
      table.Insert(keys, rows);
    }
    numbers.Resize(Shape1(n));
    keys.Resize(Shape1(n));
    rows.Resize(Shape2(n, dim));
  }

  /// Fills `keys` and `rows` with the next entries that the table lacks.
  void NextAbsent() {
    numbers = range<int64_t>(size_, size_ + keys.size(0));
    keys = F<Hash>(numbers);
    rows = NoiseFrom<float>(size_ * rows.size(1), rows.shape_);
    size_ += keys.size(0);
  }

  /// Fills `keys` with a fresh draw of resident ones.
  void NextPresent() {
    drawn_ += keys.size(0);
    numbers = F<Remainder>(F<Hash>(range<int64_t>(-drawn_, keys.size(0) - drawn_)), kResident);
    keys = F<Hash>(numbers);
  }

  /// Checks that `rows` holds the rows of `keys`.
  void CheckRows() const {
    const auto which = Download(numbers);
    for (const int64_t i : Samples(keys.size(0))) {
      const auto row = Download(rows[i]);
      for (size_t x = 0; x < row.size(); ++x) Check(row[x] == Noise(which[i] * row.size() + x));
    }
  }

  kv::HashTable<gpu, int64_t> table;
  TensorContainer<gpu, 1, int64_t> numbers, keys;
  TensorContainer<gpu, 2> rows;

 private:
  static kv::TableOptions OptionsFor(int64_t dim) {
    kv::TableOptions options;
    options.dim = dim;
    return options;
  }

  int64_t size_ = 0, drawn_ = 0;
};

Times Find(Resident& r) {
  const double time = Time([&] { r.table.Find(r.keys, r.rows); }, [&] { r.NextPresent(); });
  r.CheckRows();
  return {{"ours", time}};
}

Times Insert(Resident& r) {
  const double time = Time([&] { r.table.Insert(r.keys, r.rows); }, [&] { r.NextAbsent(); });
  r.table.Find(r.keys, r.rows = 0);
  r.CheckRows();
  return {{"ours", time}};
}

void RegisterCall(const std::string& call, int64_t n, Times (*measure)(Resident&), Target narrow,
                  Target wide) {
  for (const int64_t dim : {8, 64}) {
    Register("HashTable/" + call + "/" + std::to_string(n) + "/" + std::to_string(dim),
             dim == 8 ? narrow : wide, [=] {
               Resident resident(dim, n);
               return measure(resident);
             });
  }
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  RegisterCall("Find", kBatch, Find, {120, 92}, {240, 220});
  RegisterCall("Find", 1 << 14, Find, {15, 10}, {15, 10});
  RegisterCall("Insert", kBatch, Insert, {420, 250}, {540, 400});
  RegisterCall("Insert", 1 << 14, Insert, {28, 14}, {28, 14});
  return true;
}();

}  // namespace
}  // namespace bench
