#include "mshadow_kv/hash_table.h"
#include "test/bench/gpu.cuh"

namespace bench::embedding_bench {
namespace {

constexpr int64_t kMillion = 1 << 20;

struct Batch {
  Skew skew;
  int64_t n, dim;

  const std::vector<int32_t>& ids() const { return Ids(skew, n); }
  template <typename Id>
  auto UploadIds() const {
    return Upload(std::vector<Id>(ids().begin(), ids().end()));
  }
  Shape<2> table() const { return Shape2(kRows, dim); }
  Shape<2> rows() const { return Shape2(n, dim); }

  void Register(const std::string& call, Target target, Times (*measure)(const Batch&)) const {
    bench::Register(call + "/" + Name(skew) + "/" + std::to_string(n) + "/" + std::to_string(dim),
                    target, [*this, measure] { return measure(*this); });
  }

  /// The sum of the noisy gradient over the positions of `id`; `per_row` positions share a row.
  template <typename T>
  std::vector<double> Gradient(int32_t id, int64_t per_row) const {
    std::vector<double> sum(dim);
    const auto& all = ids();
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t x = 0; all[i] == id && x < dim; ++x)
        sum[x] += static_cast<float>(T(Noise(i / per_row * dim + x)));
    }
    return sum;
  }

  /// Checks some rows of `table` that the batch touched against `expected(gradient)`.
  template <typename RowOf, typename Expected>
  void CheckUpdate(const RowOf& row_of, int64_t per_row, const Expected& expected) const {
    std::map<int32_t, int64_t> touched;
    for (const int64_t i : Samples(n)) touched[ids()[i]] = i;
    for (const auto [id, i] : touched) {
      const auto row = Download(row_of(i));
      const auto sum = Gradient<typename decltype(row)::value_type>(id, per_row);
      for (int64_t x = 0; x < dim; ++x) Check(Near(row[x], expected(sum[x]), 1e-3));
    }
  }
};

template <bool as_expression, typename T = float, typename Id = int32_t>
Times Take(const Batch& batch) {
  const auto table = Noisy<T>(batch.table());
  const auto ids = batch.UploadIds<Id>();
  auto out = Empty<T>(batch.rows());
  const double time =
      Time([&] { as_expression ? void(out = take(ids, table)) : kv::Gather(out, table, ids); });
  for (const int64_t i : Samples(batch.n))
    Check(Download(out[i]) == Download(table[batch.ids()[i]]));
  return {{"ours", time}};
}

template <typename T = float, typename Id = int32_t>
Times Gradient(const Batch& batch) {
  auto table = Noisy<T>(batch.table());
  const auto grad = Noisy<T>(batch.rows());
  const auto ids = batch.UploadIds<Id>();
  const double time = Time([&] { AddTakeGrad(table, ids, grad); });
  AddTakeGrad(table = 0, ids, grad);
  batch.CheckUpdate([&](int64_t i) { return table[batch.ids()[i]]; }, 1,
                    [](double sum) { return sum; });
  return {{"ours", time}};
}

constexpr int64_t kBag = 32;

template <bool by_offsets, typename T = float, typename Id = int32_t>
Times BagsForward(const Batch& batch) {
  const auto table = Noisy<T>(batch.table()), out = Empty<T>(Shape2(batch.n / kBag, batch.dim));
  const auto ids = batch.UploadIds<Id>();
  const auto offsets = Upload(Tabulate(out.size(0) + 1, [](int64_t b) { return b * kBag; }));
  using Bags = kv::Bags<gpu, Id>;
  const double time =
      Time([&] { kv::PoolBags(out, table, by_offsets ? Bags(ids, offsets) : Bags(ids, kBag)); });
  for (const int64_t b : Samples(out.size(0))) {
    const auto row = Download(out[b]);
    for (int64_t x = 0; x < batch.dim; ++x) {
      double sum = 0;
      for (int64_t i = b * kBag; i < (b + 1) * kBag; ++i)
        sum += static_cast<float>(T(Noise(batch.ids()[i] * batch.dim + x)));
      Check(Near(row[x], sum, sizeof(T) == 2 ? 1e-3 : 1e-4));
    }
  }
  return {{"ours", time}};
}

Times BagsBackward(const Batch& batch) {
  auto table = Noisy<float>(batch.table());
  const auto grad = Noisy<float>(Shape2(batch.n / kBag, batch.dim));
  const auto ids = Upload(batch.ids());
  const kv::Bags<gpu, int32_t> bags(ids, kBag);
  const double time = Time([&] { kv::AddTakeGrad(table, ids, bags.Grad(grad)); });
  kv::AddTakeGrad(table = 0, ids, bags.Grad(grad));
  batch.CheckUpdate([&](int64_t i) { return table[batch.ids()[i]]; }, kBag,
                    [](double sum) { return sum; });
  return {{"ours", time}};
}

template <typename T = float>
Times TrainingStep(const Batch& batch) {
  kv::TableOptions options;
  options.dim = batch.dim;
  options.state_dim = kv::StateDim<kv::Adagrad>(batch.dim);
  options.initializer = kv::Initializer::Normal(0, 1);
  kv::HashTable<gpu, int64_t, T> table(options);
  auto keys = Empty<int64_t>(Shape1(kRows));
  auto rows = Empty<int32_t>(Shape1(kRows));
  keys = F<Hash>(range<int64_t>(0, kRows));
  table.FindOrInsertRows(keys, rows);

  keys.Resize(Shape1(batch.n));
  rows.Resize(Shape1(batch.n));
  keys = F<Hash>(tcast<int64_t>(Upload(batch.ids())));
  const auto out = Empty<T>(batch.rows()), grad = Noisy<T>(batch.rows());
  const auto step = [&] {
    table.FindOrInsertRows(keys, rows);
    kv::Gather(out, table.values(), rows);
    kv::Update(kv::Adagrad(0.5F), table.values(), table.state(), rows, grad);
  };
  const double time = Time(step);
  table.values() = 2;
  table.state() = 1;
  step();
  Check(table.size() == kRows && Download(out[batch.n - 1]) == std::vector<T>(batch.dim, T(2)));
  table.Find(keys, out);
  batch.CheckUpdate([&](int64_t i) { return out[i]; }, 1,
                    [](double sum) { return 2 - 0.5 * sum / std::sqrt(1 + sum * sum); });
  return {{"ours", time}};
}

/// Shapes beside those that have targets, where a cliff would show.
template <typename T = float, typename Id = int32_t>
void RegisterBeside(const std::string& kind, int64_t n, int64_t dim) {
  const Batch batch{Skew::kZipf, n, dim};
  batch.Register("beside/Gather/" + kind, {}, Take<false, T, Id>);
  batch.Register("beside/AddTakeGrad/" + kind, {}, Gradient<T, Id>);
  Batch{batch.skew, n / kBag * kBag, dim}.Register("beside/bags/" + kind, {},
                                                   BagsForward<false, T, Id>);
  if (sizeof(Id) == 4) batch.Register("beside/step/" + kind, {}, TrainingStep<T>);
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  constexpr Skew kUniform = Skew::kUniform, kZipf = Skew::kZipf, kEqual = Skew::kEqual;
  Batch{kZipf, 4096, 128}.Register("AddTakeGrad", {22, 9}, Gradient<>);
  Batch{kUniform, 65536, 128}.Register("AddTakeGrad", {75, 45}, Gradient<>);
  Batch{kZipf, 65536, 16}.Register("AddTakeGrad", {48, 22}, Gradient<>);
  Batch{kZipf, 65536, 128}.Register("AddTakeGrad", {60, 35}, Gradient<>);
  Batch{kEqual, 65536, 128}.Register("AddTakeGrad", {65, 30}, Gradient<>);
  Batch{kUniform, kMillion, 128}.Register("AddTakeGrad", {450, 420}, Gradient<>);
  Batch{kZipf, kMillion, 16}.Register("AddTakeGrad", {135, 75}, Gradient<>);
  Batch{kZipf, kMillion, 128}.Register("AddTakeGrad", {300, 280}, Gradient<>);
  Batch{kEqual, kMillion, 128}.Register("AddTakeGrad", {280, 220}, Gradient<>);
  Batch{kUniform, kMillion, 16}.Register("take", {55, 45}, Take<true>);
  Batch{kZipf, kMillion, 128}.Register("take", {255, 210}, Take<true>);
  Batch{kUniform, kMillion, 16}.Register("Gather", {}, Take<false>);
  Batch{kZipf, kMillion, 128}.Register("Gather", {}, Take<false>);
  Batch{kUniform, kMillion, 128}.Register("bags", {177, 170}, BagsForward<false>);
  Batch{kZipf, kMillion, 128}.Register("bags", {52, 45}, BagsForward<false>);
  Batch{kUniform, kMillion, 128}.Register("bags_by_offsets", {}, BagsForward<true>);
  Batch{kZipf, kMillion, 128}.Register("bags_by_offsets", {}, BagsForward<true>);
  Batch{kUniform, kMillion, 128}.Register("bags_backward", {310, 290}, BagsBackward);
  Batch{kZipf, kMillion, 128}.Register("bags_backward", {154, 130}, BagsBackward);
  Batch{kZipf, 65536, 16}.Register("step", {85, 45}, TrainingStep<>);
  Batch{kZipf, 65536, 128}.Register("step", {120, 75}, TrainingStep<>);
  Batch{kZipf, kMillion, 16}.Register("step", {250, 150}, TrainingStep<>);
  Batch{kZipf, kMillion, 64}.Register("step", {500, 350}, TrainingStep<>);
  Batch{kZipf, kMillion, 128}.Register("step", {780, 600}, TrainingStep<>);
  for (const int64_t dim : {1, 7, 8, 100, 127, 1000}) RegisterBeside("float", kMillion, dim);
  for (const int64_t n : {100, 10000000}) RegisterBeside("float", n, 128);
  for (const int64_t dim : {7, 100, 127, 128})
    RegisterBeside<mshadow::half::half_t>("half", kMillion, dim);
  RegisterBeside<float, int64_t>("int64_ids", kMillion, 128);
  return true;
}();

}  // namespace
}  // namespace bench::embedding_bench
