// Tables with a history, and their whole contents as plain data.
#pragma once

#include "mshadow_kv/checkpoint.h"
#include "mshadow_kv/embedding.h"
#include "test/io/files.h"
#include "test/table/reference.h"

namespace test {

using Table = kv::HashTable<xpu, int64_t>;

template <typename Device, typename Key, typename T>
typename PlainTable<Key>::Listing Contents(const kv::HashTable<Device, Key, T>& table) {
  const index_t n = table.capacity() + 1, dim = table.options().dim;
  const TensorContainer<Device, 1, Key> keys(Shape1(n), 0);
  const TensorContainer<Device, 1, uint64_t> scores(Shape1(n), 0);
  const TensorContainer<Device, 1, int64_t> count(Shape1(1));
  const TensorContainer<Device, 2, T> values(Shape2(n, dim), T(0));
  const TensorContainer<Device, 2> state(
      Shape2(table.options().state_dim > 0 ? n : 0, table.options().state_dim), 0);
  table.Export(0, {keys, count, values, scores, state});
  const int64_t size = table.size();
  const auto download = [](const auto& tensor) {
    using Element = std::decay_t<decltype(*tensor.dptr_)>;
    std::vector<Element> items(tensor.shape_.Size());
    Copy(Tensor<cpu, 2, Element>(items.data(), tensor.shape_.FlatTo2D()), tensor.FlatTo2D());
    return items;
  };
  const auto host_keys = download(keys);
  const auto host_scores = download(scores);
  const auto host_values = download(values);
  const auto host_state = download(state);
  typename PlainTable<Key>::Listing listing;
  for (int64_t i = 0; i < size; ++i) {
    PlainEntry& entry = listing[host_keys[i]];
    entry.score = host_scores[i];
    entry.row.assign(host_values.begin() + i * dim, host_values.begin() + (i + 1) * dim);
    entry.row.insert(entry.row.end(), host_state.begin() + i * state.size(1),
                     host_state.begin() + (i + 1) * state.size(1));
  }
  return listing;
}

class FileTest : public DeviceTest {
 protected:
  // Every feature that a checkpoint has to keep, at a size where all of them act.
  static kv::TableOptions Busy(kv::Eviction eviction = kv::Eviction::kLfu, int64_t max_size = 60) {
    kv::TableOptions options = Options(3, max_size, eviction);
    options.state_dim = kv::StateDim<kv::Adam>(3);
    options.initializer = kv::Initializer::Normal(0, 1);
    options.admit_after = 3;
    options.waiting_keys = 40;
    options.incremental = true;
    return options;
  }

  // Steps `first` to `last` of one training run. Returns which keys had rows.
  Host<bool> Train(Table& table, int first, int last) {
    constexpr index_t kBatch = 50;
    const auto rows = Empty<int32_t>(Shape1(kBatch));
    const auto fetched = Empty<float>(Shape2(kBatch, 3));
    Host<bool> history;
    for (int step = first; step <= last; ++step) {
      random_.seed(step);
      const auto keys = Make(Tabulate<int64_t>(
          kBatch, [&](int64_t /*i*/) { return Uniform(-40, 40 + step) >> Uniform(0, 2); }));
      Table::Extras extras{{}, Empty<bool>(Shape1(kBatch))};
      if (table.options().eviction == kv::Eviction::kCustom)
        extras.scores = Make(Integers<uint64_t>(kBatch, 0, 20));
      table.FindOrInsertRows(keys, rows, extras);
      kv::Gather(fetched, table.values(), rows);
      kv::Adam adam(0.1F);
      adam.step = step;
      kv::Update(adam, table.values(), table.state(), rows, fetched - 1);
      if (step % 5 == 0) table.Erase(keys.Slice(0, 3));
      if (step % 7 == 0) table.Expire(6);
      for (const auto held : Read(extras.held)) history.push_back(held);
    }
    return history;
  }

  // Keys from `first` on, whose rows begin with their key.
  void Fill(Table& table, int64_t first, index_t n) {
    auto keys = Empty<int64_t>(Shape1(n));
    auto rows = Empty<float>(Shape2(n, table.options().dim));
    keys = range<int64_t>(first, first + n);
    rows = broadcast<0>(tcast<float>(keys), rows.shape_) + repmat(range<float>(0, rows.size(1)), n);
    table.Insert(keys, rows);
  }

  Folder folder_;
  const std::string path_ = folder_ / "table.safetensors";
};

}  // namespace test
