// Training steps as production sees them: new keys arrive, and the table evicts or grows.
#include "mshadow_kv/hash_table.h"
#include "test/bench/cpu.h"
#include "test/bench/gpu.cuh"

namespace bench::step_bench {

/// Three in ten of a batch's keys are new. The rest are any of the latest `recent` ones or, by
/// Zipf's law, of those that were the latest when training began.
struct DrawKeys {
  int64_t* keys;
  int64_t first_new, recent;
  Skew skew;

  MSHADOW_XINLINE static int64_t NewAmong(int64_t n) {
    return n / 10 * 3 + detail::Min<int64_t>(n % 10, 3);
  }

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const auto bits = static_cast<int64_t>(detail::Mix(first_new, i));
    const int64_t old = skew == Skew::kZipf ? recent + ZipfBelow::Map(bits, recent)
                                            : first_new - 1 - Below::Map(bits, recent);
    keys[i] = Hash::Map(i % 10 < 3 ? first_new + NewAmong(i) : old);
  }
};

namespace {

constexpr int64_t kDim = 16, kMillion = 1 << 20;

/// A table that has the first `resident` keys, and Adagrad's step on batches of `n`.
class Training {
 public:
  Training(Skew skew, int64_t n, int64_t resident, int64_t max_size)
      : skew_(skew),
        table_(Options(max_size)),
        rows_(Empty<int32_t>(Shape1(n))),
        out_(Empty<float>(Shape2(n, kDim))),
        grad_(Noisy<float>(out_.shape_)),
        recent_(resident / 2),
        next_(resident) {
    auto keys = Empty<int64_t>(Shape1(n));
    for (int64_t first = 0; first < resident; first += n)
      table_.FindOrInsertRows(keys = F<Hash>(range<int64_t>(first, first + n)), rows_);
  }

  void Draw(const Tensor<gpu, 1, int64_t>& keys) {
    detail::ForEach(detail::Call<gpu>("draw", nullptr), keys.size(0),
                    DrawKeys{keys.dptr_, next_, recent_, skew_});
    next_ += DrawKeys::NewAmong(keys.size(0));
  }

  void Step(const Tensor<gpu, 1, int64_t>& keys) {
    table_.FindOrInsertRows(keys, rows_);
    kv::Gather(out_, table_.values(), rows_);
    kv::Update(kv::Adagrad(0.5F), table_.values(), table_.state(), rows_, grad_);
  }

  /// Every key came, and only rare ones again. The first of the last batch has had one step.
  void CheckSteps(const Tensor<gpu, 1, int64_t>& last) {
    const kv::TableStats stats = table_.stats();
    const int64_t again = stats.size + static_cast<int64_t>(stats.evicted) - next_;
    Check(stats.refused == 0 && again >= 0 && again <= (skew_ == Skew::kZipf ? next_ / 5 : 0));
    const auto before = Download(out_[0]);
    table_.Find(last, out_);
    const auto after = Download(out_[0]);
    for (int64_t x = 0; x < kDim; ++x)
      Check(Near(after[x], before[x] - std::copysign(0.5, Noise(x))));
  }

 private:
  static kv::TableOptions Options(int64_t max_size) {
    kv::TableOptions options;
    options.dim = kDim;
    options.state_dim = kv::StateDim<kv::Adagrad>(kDim);
    options.initializer = kv::Initializer::Normal(0, 1);
    options.max_size = max_size;
    if (max_size > 0) options.eviction = kv::Eviction::kLru;
    return options;
  }

  Skew skew_;
  kv::HashTable<gpu, int64_t> table_;
  TensorContainer<gpu, 1, int32_t> rows_;
  TensorContainer<gpu, 2> out_, grad_;
  int64_t recent_, next_;
};

/// The mean of enough steps that some of them search for victims.
Times Evicting(Skew skew, int64_t n) {
  constexpr int kRuns = 12;
  Training training(skew, n, 16 * kMillion, 16 * kMillion);
  const auto keys = Empty<int64_t>(Shape1(n));
  const auto run = [&](int /*number*/) {
    return Time([&] { training.Step(keys); }, [&] { training.Draw(keys); }, Mean);
  };
  const double time = Mean(Tabulate(kRuns, run));
  training.CheckSteps(keys);
  return {{"ours", time}};
}

/// Steps back to back by the host's clock, from a table of 2^20 keys that grows sixfold or, with a
/// `max_size`, from one that is full.
Times BackToBack(int64_t n, int64_t max_size) {
  constexpr int kSteps = 256;
  Training training(Skew::kZipf, n, std::max(max_size, kMillion), max_size);
  const auto batches = Empty<int64_t>(Shape2(kSteps + 1, n));
  for (int step = 0; step <= kSteps; ++step) training.Draw(batches[step]);
  training.Step(batches[0]);
  DefaultStream<gpu>()->Wait();
  const double time = Elapsed([&] {
    for (int step = 1; step <= kSteps; ++step) training.Step(batches[step]);
    DefaultStream<gpu>()->Wait();
  });
  training.CheckSteps(batches[kSteps]);
  return {{"ours", time / kSteps}};
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  const auto named = [](const std::string& work, Skew skew, int64_t n) {
    return work + "/" + Name(skew) + "/" + std::to_string(n) + "/" + std::to_string(kDim);
  };
  const std::map<int64_t, Target> targets = {
      {4096, {60, 40}}, {65536, {130, 80}}, {kMillion, {600, 400}}};
  for (const auto& [n, target] : targets) {
    for (const Skew skew : {Skew::kZipf, Skew::kUniform})
      Register(named("evicting_step", skew, n), target,
               [skew, n = n] { return Evicting(skew, n); });
  }
  for (const int64_t n : {4096, 65536}) {
    Register(named("evicting_steps_in_a_loop", Skew::kZipf, n), {},
             [=] { return BackToBack(n, 16 * kMillion); });
  }
  Register(named("growing_steps_in_a_loop", Skew::kZipf, 65536), {},
           [] { return BackToBack(65536, 0); });
  return true;
}();

}  // namespace
}  // namespace bench::step_bench
