// Learns a row for each user from clicks, in bounded memory, and resumes from its checkpoint.
// doc/tutorial_embeddings.md explains it.
#include <filesystem>
#include <iomanip>
#include <numeric>
#include <random>

#include "guide/tutorial.h"
#include "mshadow_kv/checkpoint.h"

constexpr index_t kBatch = 1024, kDim = 8, kStepsADay = 200;

// Users who each see one item, which has kDim traits. A user clicks if those suit a hidden taste.
// A few users come often, and most come seldom.
struct Visits {
  std::vector<int64_t> users;
  std::vector<float> traits, clicks;

  explicit Visits(std::mt19937_64& random) {
    for (index_t visit = 0; visit < kBatch; ++visit) {
      const uint64_t rank = random() % (uint64_t{1} << random() % 20);
      const uint64_t user = (rank + 1) * 0x9e3779b97f4a7c15ULL, item = random();
      float liking = 0.5;
      for (index_t trait = 0; trait < kDim; ++trait) {
        traits.push_back((item >> trait & 1) != 0 ? 1 : -1);
        liking += (user >> (56 + trait) & 1) != 0 ? traits.back() : -traits.back();
      }
      users.push_back(static_cast<int64_t>(user));
      clicks.push_back(liking > 0 ? 1 : 0);
    }
  }
};

kv::TableOptions Options() {
  kv::TableOptions options;
  options.dim = kDim;
  options.state_dim = kv::StateDim<kv::Adagrad>(kDim);
  options.max_size = 20000;
  options.eviction = kv::Eviction::kLru;
  options.admit_after = 2;
  return options;
}

// Returns the mean squared error of the day's predictions, each made before its click was learned.
template <typename xpu>
float TrainOneDay(kv::HashTable<xpu, int64_t>& table, int day) {
  const TensorContainer<xpu, 1, int32_t> rows(Shape1(kBatch));
  const TensorContainer<xpu, 2> tastes(Shape2(kBatch, kDim));
  TensorContainer<xpu, 1> errors(rows.shape_), squares(rows.shape_, 0);
  std::mt19937_64 random(day);
  for (int step = 0; step < kStepsADay; ++step) {
    const Visits visits(random);
    const auto users = Upload<xpu>(visits.users);
    const auto clicks = Upload<xpu>(visits.clicks), all_traits = Upload<xpu>(visits.traits);
    const auto traits = reshape(all_traits, tastes.shape_);

    table.FindOrInsertRows(users, rows);
    table.Gather(tastes, rows);
    errors = kv::sigmoid(kv::row_sum(tastes * traits)) - clicks;
    table.Update(kv::Adagrad(0.3F), rows, broadcast<0>(errors, tastes.shape_) * traits);
    squares += errors * errors;
  }
  const std::vector<float> sums = Download(squares);
  return std::accumulate(sums.begin(), sums.end(), 0.F) / (kBatch * kStepsADay);
}

template <typename xpu>
void Train(const std::string& path, int last_day) {
  kv::HashTable<xpu, int64_t> table(Options());
  int day = 0;
  if (std::filesystem::exists(path)) day = std::stoi(kv::Load(table, path).notes.at("day"));

  while (++day <= last_day) {
    const float error = TrainOneDay(table, day);
    kv::Save(table, path, {{"day", std::to_string(day)}});
    std::cout << "day " << day << ": " << table.size() << " users have rows, and the error is "
              << std::fixed << std::setprecision(3) << error << '\n';
  }
}

int main(int argc, char** argv) {
  return OnTheBestDevice([=](auto device) {
    if (argc != 3) throw Error("give the checkpoint's path, and the last day to train on");
    Train<decltype(device)>(argv[1], std::stoi(argv[2]));
  });
}
