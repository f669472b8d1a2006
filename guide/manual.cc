// The manual's examples that no other program has. `make manual` runs them, on the GPU if there is
// one.
#include <filesystem>

#include "guide/tutorial.h"
#include "mshadow_kv/checkpoint.h"
#include "mshadow_kv/publish.h"
#include "mshadow_kv/random.h"
#include "mshadow_kv/reduction_map.h"
#include "mshadow_kv/sort.h"

template <typename xpu, typename T = float>
using Vector = TensorContainer<xpu, 1, T>;
template <typename xpu>
using Matrix = TensorContainer<xpu, 2>;

template <typename xpu>
void Draw() {
  Matrix<xpu> weights(Shape2(1, 3)), noisy(weights.shape_);
  Random<xpu> random(/*seed=*/1);
  random.SampleGaussian(&weights, 0, 0.01F);
  noisy = weights + random.uniform(weights.shape_);

  noisy = tcast<float>(tcast<int>(noisy / 2));
  Print("below 2", noisy);  // 0 0 0
}

template <typename xpu>
void Sort() {
  const Vector<xpu> unique(Shape1(4));
  const Vector<xpu, int32_t> inverse(unique.shape_), counts(unique.shape_);
  const auto keys = Upload<xpu, float>({7, 3, 7, 5});
  const int64_t distinct = kv::Unique(keys, unique, inverse, counts);
  Print("unique", unique.Slice(0, distinct));  // 3 5 7
  Print("inverse", inverse);                   // 2 0 2 1
  Print("counts", counts.Slice(0, distinct));  // 1 1 2

  kv::SegmentedSort(keys, Upload<xpu, int64_t>({0, 2, 4}));
  Print("in two segments", keys);  // 3 7 5 7
  SortByKey(keys, inverse);
  Print("sorted", keys);  // 3 5 7 7
}

struct Momentum : kv::Optimizer {
  using Optimizer::Optimizer;
  static constexpr int kStates = 1;  // floats for each element

  template <typename Real>
  MSHADOW_XINLINE Real Apply(Real weight, Real grad, float* state) const {
    state[0] = 0.9F * state[0] + grad;
    return weight - rate * state[0];
  }
};

template <typename xpu>
void Embed() {
  const auto ids = Upload<xpu, int32_t>({1, 0, 2});
  const auto offsets = Upload<xpu, int64_t>({0, 2, 3});
  const auto per_id_weights = Upload<xpu, float>({1, 1, 3});
  const Matrix<xpu> weights(Shape2(3, 1), 2), state(weights.shape_, 0), grad(weights.shape_, 4);
  const Matrix<xpu> out(weights.shape_), pooled(Shape2(2, 1)), velocity(weights.shape_, 0);

  kv::Gather(out, weights, ids);                            // forward
  kv::Update(kv::Adagrad(0.5), weights, state, ids, grad);  // backward and step, fused
  Print("after Adagrad", weights);                          // 1.5 1.5 1.5

  kv::Bags<xpu, int32_t> bags(ids, offsets);  // or (ids, length)
  bags.pooling = kv::Pooling::kMean;          // the default is kSum
  bags.weights = per_id_weights;              // optional
  bags.padding = 0;                           // optional
  kv::PoolBags(pooled, weights, bags);
  kv::Update(Momentum(0.5), weights, velocity, ids, bags.Grad(pooled - 1));
  Print("after momentum", weights);  // 1.5 1.25 -3.75
}

#ifdef __CUDACC__
__global__ void FirstColumn(kv::TableView<int64_t, float> table, Tensor<gpu, 1, int64_t> keys,
                            Tensor<gpu, 1> out) {
  const float* row = table.Find(keys[threadIdx.x]);  // null if absent
  out[threadIdx.x] = row != nullptr ? row[0] : 0;
}

void FirstColumns(const kv::HashTable<gpu, int64_t>& table, const Tensor<gpu, 1, int64_t>& keys,
                  const Tensor<gpu, 1>& out) {
  FirstColumn<<<1, keys.size(0), 0, Stream<gpu>::GetStream(out.stream_)>>>(table.view(), keys, out);
}
#endif

void FirstColumns(const kv::HashTable<cpu, int64_t>& table, const Tensor<cpu, 1, int64_t>& keys,
                  const Tensor<cpu, 1>& out) {
  for (index_t i = 0; i < keys.size(0); ++i) out[i] = *table.view().Find(keys[i]);
}

template <typename xpu>
void Tabulate(const std::string& folder) {
  const auto keys = Upload<xpu, int64_t>({70, 80});
  const Vector<xpu, int32_t> rows(keys.shape_);
  const Matrix<xpu> out(Shape2(2, 64)), grad(out.shape_, 1);

  kv::TableOptions options;
  options.dim = 64;
  options.state_dim = kv::StateDim<kv::Adagrad>(64);
  options.initializer = kv::Initializer::Constant(1);  // or Uniform, Normal
  options.max_size = 1 << 26;                          // 0: grow while memory lasts
  options.eviction = kv::Eviction::kLru;
  options.incremental = true;  // for SaveIncremental
  kv::HashTable<xpu, int64_t, float> table(options);

  table.FindOrInsertRows(keys, rows);
  table.Gather(out, rows);
  table.Update(kv::Adagrad(0.25), rows, grad);

  const Vector<xpu> firsts(keys.shape_);
  FirstColumns(table, keys, firsts);
  Print("trained", firsts);  // 0.75 0.75

  kv::Save(table, folder + "/0.safetensors", {{"epoch", "7"}});  // the notes are optional
  table.Erase(keys.Slice(0, 1));
  kv::SaveIncremental(table, folder + "/1.safetensors");  // what has changed since

  kv::HashTable<xpu, int64_t, float> replica(options);
  kv::Load(replica, folder + "/0.safetensors");
  kv::Load(replica, folder + "/1.safetensors");

  const auto files = kv::RawFiles::Named(folder + "/1of1");  // 1of1-keys and 1of1-values
  kv::ExportRaw(replica, files);
  kv::ImportRaw(table, files);

  const Vector<xpu, int64_t> page(Shape1(1000));
  for (int64_t first = 0; first < table.capacity(); first += page.size(0)) {
    const int64_t count = table.Export(first, page);  // this form waits
    Print("a page", page.Slice(0, count));            // 80
  }

  const Vector<xpu, int64_t> all_keys(keys.shape_), count(Shape1(1));
  typename decltype(table)::Entries entries{all_keys, count, out};  // scores and state are optional
  table.Export(entries);
  replica.Insert(entries);
  Print("copied", count);  // 1

  const Vector<xpu, bool> held(keys.shape_);
  const Vector<xpu, int64_t> old_keys(keys.shape_), old_count(Shape1(1));
  typename decltype(table)::Extras extras;
  extras.held = held;  // whether each key has a row; a refusal is then no error
  extras.evicted = {old_keys, old_count, out};
  table.Insert(keys, grad, extras);
  Print("held", held);  // 1 1
}

template <typename xpu>
void Serve(const std::string& folder) {
  const auto keys = Upload<xpu, int64_t>({70, 80, 90});
  Matrix<xpu> rows(Shape2(3, 2)), query(Shape2(1, 2), 1), scores(Shape2(1, 2));
  rows = reshape(range<float>(0, 6), rows.shape_) * 15;
  kv::TableOptions options;
  options.dim = 2;
  kv::HashTable<xpu, int64_t> trained(options);
  trained.Insert(keys, rows);

  kv::ServingTable<xpu, int64_t> served(/*dim=*/2, kv::RowType::kInt4);
  served.Insert(trained);
  rows = kv::lookup(served, keys) / 15;
  Print("decoded", rows);  // 0 1 2 3 4 5

  const TensorContainer<xpu, 2, int64_t> best(Shape2(1, 2));  // two keys for one query
  kv::Nearest(best, scores, served, query);
  Print("best", best);      // 90 80
  Print("scores", scores);  // 135 75

  kv::Publisher publisher(folder + "/rows", {kv::RowType::kInt4});
  publisher.Add("items", trained);
  publisher.Publish();  // all rows
  trained.Erase(keys.Slice(2, 3));
  publisher.Publish();  // one key that went

  kv::Refresh({{"items", &served}}, folder + "/rows");  // in any process
  kv::Nearest(best, scores, served, query);
  Print("best now", best);  // 80 70
}

struct BitOr {
  MSHADOW_XINLINE static void SetInitValue(uint32_t& total) { total = 0; }  // the identity
  MSHADOW_XINLINE static void Reduce(uint32_t& total, uint32_t value) { total |= value; }
};

template <typename xpu>
void Reduce() {
  const auto keys = Upload<xpu, int64_t>({70, 70});
  const auto values = Upload<xpu, uint32_t>({5, 6});
  const Vector<xpu, int64_t> keys_out(keys.shape_);
  const Vector<xpu, uint32_t> values_out(keys.shape_);
  const int64_t count = kv::ReduceByKey<BitOr>(keys, values, keys_out, values_out);
  Print("flags", values_out.Slice(0, count));  // 7
}

int main() {
  return OnTheBestDevice([](auto device) {
    using xpu = decltype(device);
    std::string folder = std::filesystem::temp_directory_path() / "manual-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) throw Error("cannot make " + folder);
    Draw<xpu>();
    Sort<xpu>();
    Embed<xpu>();
    Tabulate<xpu>(folder);
    Serve<xpu>(folder);
    Reduce<xpu>();
    std::filesystem::remove_all(folder);
  });
}
