// A training step of many tables. many_tables.py has the same workloads, and times FBGEMM on them.
#include "mshadow_kv/table_group.h"
#include "test/bench/gpu.cuh"

namespace bench::group_bench {
namespace {

using Group = kv::TableGroup<gpu, int64_t>;

constexpr int kBatches = 8;
constexpr float kRate = 0.01F;

/// A table and its one feature, whose bags have from `fewest` to `most` ids.
struct Spec {
  int64_t rows, dim, fewest, most;
};

std::vector<Spec> Criteo(int64_t dim, bool multi_hot = false) {
  constexpr int64_t kMost = 2000000;
  constexpr int64_t kSizes[] = {kMost, 39060, 17295,  7424,  20265,  3,     7122, 1543, 63,
                                kMost, kMost, 405282, 10,    2209,   11938, 155,  4,    976,
                                14,    kMost, kMost,  kMost, 590152, 12973, 108,  36};
  constexpr int64_t kHot[] = {3, 2, 1, 2, 6, 1, 1,  1,   1,  7,  3, 8, 1,
                              6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1};
  return Tabulate(26, [&](int t) {
    return Spec{kSizes[t], dim, multi_hot ? kHot[t] : 1, multi_hot ? kHot[t] : 1};
  });
}

/// Row numbers under Zipf's law, scattered over `rows` by a prime.
struct DrawRows {
  const double* below;
  int64_t rows, seed;
  int64_t* out;

  MSHADOW_XINLINE void operator()(int64_t i) const {
    const double point = (detail::Mix(seed, i) >> 11) * 0x1p-53 * below[rows - 1];
    out[i] = detail::FirstReached(0, rows - 1, [&](int64_t r) { return below[r] > point; }) *
             2654435761 % rows;
  }
};

/// Makes one id in ten one that no batch has had.
struct RenewIds {
  int64_t* ids;
  int64_t serial;

  MSHADOW_XINLINE void operator()(int64_t i) const { ids[10 * i] = Hash::Map(-1 - serial - i); }
};

/// Row `r` of every table has the id Hash::Map(r), and starts as Noise() from element `r * dim`.
class Model {
 public:
  /// Tables that are `full` have room for a few batches at least, and other rows to fill it.
  Model(const std::vector<Spec>& specs, int64_t bags, bool full) : specs_(specs), bags_(bags) {
    std::vector<Group::Feature> features;
    for (const Spec& spec : specs) {
      kv::TableOptions options;
      options.dim = spec.dim, options.state_dim = 1;
      options.initializer = kv::Initializer::Normal(0, 1);
      const int64_t room = 4 * bags * spec.most,
                    rows = full ? std::max(spec.rows, room) : spec.rows;
      if (full) options.max_size = rows, options.eviction = kv::Eviction::kLru;
      auto& table = *tables_.emplace_back(std::make_unique<Group::Table>(options));
      table.Reserve(full ? rows : rows + room);
      auto ids = Empty<int64_t>(Shape1(rows));
      ids = F<Hash>(range<int64_t>(0, rows));
      table.Insert(ids, Noisy<float>(Shape2(rows, spec.dim)));
      features.push_back({"", &table});
    }
    group_ = std::make_unique<Group>(features);
    out_ = Empty<float>(Shape2(bags, group_->width()));
    grad_ = Noisy<float>(out_.shape_);
    for (int b = 0; b < kBatches; ++b) Draw(b);
  }

  /// Checks a first step on the last table: some of its bags, and the new row of one id.
  void CheckStep() {
    Step(0, nullptr);
    const int64_t dim = specs_.back().dim, column = group_->width() - dim;
    const auto offsets =
        Download(offsets_[0].Slice(offsets_[0].size(0) - bags_ - 1, offsets_[0].size(0)));
    for (const int64_t bag : Samples(bags_)) {
      double sum = 0;
      for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) sum += Noise(first_rows_[i] * dim);
      Check(Near(Download(out_[bag])[column], sum));
    }
    const int64_t row = first_rows_.back();
    std::vector<double> grad(dim);
    for (int64_t bag = 0; bag < bags_; ++bag) {
      const auto times =
          std::count(&first_rows_[offsets[bag]], first_rows_.data() + offsets[bag + 1], row);
      for (int64_t x = 0; x < dim && times > 0; ++x)
        grad[x] += times * Noise(bag * group_->width() + column + x);
    }
    const double root =
        std::sqrt(std::inner_product(grad.begin(), grad.end(), grad.begin(), 0.) / dim);
    const auto now = Empty<float>(Shape2(1, dim));
    tables_.back()->Find(Upload<int64_t>({Hash::Map(row)}), now);
    Check(Near(Download(now)[0], Noise(row * dim) - kRate * grad[0] / root, 1e-5));
  }

  /// A step's share of a graph that has one for each batch. The L2 cache is not emptied.
  double Microseconds(bool with_new_ids) {
    const std::unique_ptr<Stream<gpu>, void (*)(Stream<gpu>*)> stream(NewStream<gpu>(false, false),
                                                                      DeleteStream<gpu>);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t steps = nullptr;
    cudaStreamBeginCapture(stream->stream_, cudaStreamCaptureModeGlobal);
    for (int b = 0; b < kBatches; ++b) Step(b, stream.get());
    cudaStreamEndCapture(stream->stream_, &graph);
    detail::CheckCuda(cudaGraphInstantiate(&steps, graph), "Microseconds");
    const auto renew = [&] {
      for (int b = 0; b < kBatches && with_new_ids; ++b) {
        const int64_t count = detail::CeilDiv(ids_[b].size(0), 10);
        detail::ForEach(detail::Call<gpu>("renew", nullptr), count,
                        RenewIds{ids_[b].dptr_, serial_});
        serial_ += count;
      }
    };
    const auto replay = [&] { cudaGraphLaunch(steps, nullptr); };
    // The mean, as some steps choose candidates for eviction and the rest do not.
    const double time = Time(replay, renew, with_new_ids ? Mean : Median, /*empties_cache=*/false);
    stream->Wait();
    cudaGraphExecDestroy(steps);
    cudaGraphDestroy(graph);
    Check(!with_new_ids || tables_[0]->stats().evicted > 0);
    return time / kBatches;
  }

 private:
  void Draw(int b) {
    std::vector<int64_t> offsets{0};
    for (const Spec& spec : specs_) {
      for (int64_t bag = 0; bag < bags_; ++bag) {
        const int64_t bits = Hash::Map(offsets.size() * kBatches + b);
        offsets.push_back(offsets.back() + spec.fewest +
                          Below::Map(bits, spec.most - spec.fewest + 1));
      }
    }
    offsets_[b] = Upload(offsets);
    ids_[b] = Empty<int64_t>(Shape1(offsets.back()));
    for (size_t t = 0; t < specs_.size(); ++t) {
      const int64_t begin = offsets[t * bags_], rows = specs_[t].rows;
      detail::ForEach(
          detail::Call<gpu>("draw", nullptr), offsets[(t + 1) * bags_] - begin,
          DrawRows{Weights(), rows, Hash::Map(t * kBatches + b), ids_[b].dptr_ + begin});
    }
    if (b == 0) first_rows_ = Download(ids_[b]);
    ids_[b] = F<Hash>(ids_[b]);
  }

  /// The sums of Zipf's weights up to each rank.
  static const double* Weights() {
    static const auto* const sums = [] {
      auto weights = Tabulate(2000000, [](int rank) { return std::pow(rank + 1, -1.05); });
      std::partial_sum(weights.begin(), weights.end(), weights.begin());
      return new auto(Upload(weights));
    }();
    return sums->dptr_;
  }

  void Step(int b, Stream<gpu>* stream) {
    Group::Batch<> batch{ids_[b], static_cast<index_t>(bags_), offsets_[b]};
    Group::Values grad = grad_;
    batch.keys.stream_ = grad.stream_ = stream;
    group_->FindOrInsert(batch, out_, &lookup_);
    group_->Update(kv::RowWiseAdagrad(kRate), lookup_, grad);
  }

  std::vector<Spec> specs_;
  int64_t bags_, serial_ = 0;
  std::vector<std::unique_ptr<Group::Table>> tables_;
  std::unique_ptr<Group> group_;
  kv::GroupLookup<gpu> lookup_;
  TensorContainer<gpu, 1, int64_t> ids_[kBatches], offsets_[kBatches];
  TensorContainer<gpu, 2> out_{false}, grad_{false};
  std::vector<int64_t> first_rows_;
};

/// A step of bags of 1 to 100 ids that are padded to 100, beside the same bags by offsets.
Times PaddedBags() {
  constexpr int64_t kBags = 8192, kLongest = 100, kDim = 128, kPadding = 0;
  const auto& ids = Ids(Skew::kZipf, kBags * kLongest);
  std::vector<int64_t> padded(ids.size(), kPadding), joined, offsets{0};
  for (int64_t bag = 0; bag < kBags; ++bag) {
    for (int64_t k = Below::Map(Hash::Map(bag), kLongest); k >= 0; --k)
      joined.push_back(Hash::Map(ids[joined.size()]));
    std::copy(joined.begin() + offsets.back(), joined.end(), padded.begin() + bag * kLongest);
    offsets.push_back(static_cast<int64_t>(joined.size()));
  }
  const auto out = Empty<float>(Shape2(kBags, kDim)), grad = Noisy<float>(out.shape_);
  const auto time = [&](const Group::Batch<>& batch) {
    kv::TableOptions options;
    options.dim = kDim, options.state_dim = 1;
    options.initializer = kv::Initializer::Normal(0, 1);
    Group::Table table(options);
    table.Reserve(2 * kRows);
    Group group({{"", &table, kv::Pooling::kSum, kPadding}});
    kv::GroupLookup<gpu> lookup;
    return Time([&] {
      group.FindOrInsert(batch, out, &lookup);
      group.Update(kv::RowWiseAdagrad(kRate), lookup, grad);
    });
  };
  const auto of_bags = Upload(joined), of_rows = Upload(padded), cuts = Upload(offsets);
  const double by_offsets = time({of_bags, kBags, cuts});
  const auto expected = Download(out);
  Group::Batch<> rows{of_rows, kBags};
  rows.sizes = {of_rows.size(0)};
  const double ours = time(rows);
  Check(Download(out) == expected);
  return {{"ours", ours},
          {"by_offsets", by_offsets},
          {"must", 1.2 * by_offsets},
          {"goal", 1.05 * by_offsets}};
}

/// `fbgemm` is its time on an H100, and `share` the part of that which we may take.
void RegisterWorkload(const std::string& name, const std::vector<Spec>& specs, int64_t bags,
                      double fbgemm, Target share) {
  Register("TableGroup/" + name, {share.must * fbgemm, share.goal * fbgemm}, [=] {
    Model model(specs, bags, /*full=*/false);
    model.CheckStep();
    return Times{{"ours", model.Microseconds(/*with_new_ids=*/false)}};
  });
  Register("TableGroup_evicting/" + name, {}, [=] {
    Model model(specs, bags, /*full=*/true);
    model.CheckStep();
    const double plain = model.Microseconds(/*with_new_ids=*/false);
    return Times{{"ours", model.Microseconds(/*with_new_ids=*/true)},
                 {"none_new", plain},
                 {"must", 1.6 * plain},
                 {"goal", 1.2 * plain}};
  });
}

[[maybe_unused]] const bool kRegistered = HaveGpu() && [] {
  RegisterWorkload("criteo/d128/b2048", Criteo(128), 2048, 143, {0.8, 0.6});
  RegisterWorkload("criteo/d128/b8192", Criteo(128), 8192, 267, {0.9, 0.7});
  RegisterWorkload("criteo/d128/b65536", Criteo(128), 65536, 1263, {0.9, 0.7});
  RegisterWorkload("criteo/d16/b2048", Criteo(16), 2048, 101, {0.7, 0.5});
  RegisterWorkload("criteo/d16/b8192", Criteo(16), 8192, 169, {0.75, 0.5});
  RegisterWorkload("criteo/d16/b65536", Criteo(16), 65536, 589, {0.75, 0.5});
  RegisterWorkload("multihot/d128/b8192", Criteo(128, true), 8192, 856, {0.95, 0.7});
  RegisterWorkload("wide/d8-64/b4096",
                   Tabulate(200, [](int t) { return Spec{100000, 8 << t % 4, 1, 5}; }), 4096, 1004,
                   {1, 0.6});
  Register("padded_step", {}, PaddedBags);
  return true;
}();

}  // namespace
}  // namespace bench::group_bench
