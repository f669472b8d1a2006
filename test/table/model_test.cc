// Long random mixes of every call of kv::HashTable, against a plain table.
#include "test/table/reference.h"

namespace test::table_model_test {

struct OddOrLow {
  template <typename Key>
  MSHADOW_XINLINE bool operator()(Key key, uint64_t score) const {
    return key % 8 == 1 || score < 2;
  }
};

namespace {

template <typename Pair>
class TableModel : public DeviceTest {
 protected:
  using Key = typename Pair::first_type;
  using T = typename Pair::second_type;
  using Table = kv::HashTable<xpu, Key, T>;
  using Listing = typename PlainTable<Key>::Listing;

  static constexpr double kInitial = 7;

  // Batches have up to `most` of `universe` keys. Unless it `forgets`, few calls remove keys.
  void Run(kv::TableOptions options, int calls, int64_t most, int64_t universe,
           bool forgets = true) {
    options.initializer = kv::Initializer::Constant(kInitial);
    options.state_dim = 1;
    table_ = std::make_unique<Table>(options, stream());
    model_ = std::make_unique<PlainTable<Key>>(options);
    for (int call = 0; call < Rounds(calls) && !HasFailure(); ++call) {
      SCOPED_TRACE(testing::Message() << "policy " << static_cast<int>(options.eviction)
                                      << ", max size " << options.max_size << ", call " << call);
      Draw(Uniform(0, most) >> Uniform(0, 3), universe, kLayouts[call % 3]);
      const int64_t action = Uniform(0, 99);
      if (options.gpu_bytes > 0 && call % 4 == 0) table_->Prefetch(batch_);
      action < 65                    ? Step(action % 5)
      : action < (forgets ? 80 : 99) ? Look(action % 3)
                                     : Forget(Uniform(0, 20));
      const kv::TableStats stats = table_->stats();
      EXPECT_EQ(stats.size, static_cast<int64_t>(model_->entries.size()));
      EXPECT_EQ(stats.evicted, model_->evicted);
      EXPECT_EQ(stats.refused, model_->refused);
      if (call % 20 == 19 || call + 1 == Rounds(calls)) ExpectExports();
      FreeTensors();
    }
  }

 private:
  index_t dim() const { return table_->options().dim; }
  PlainEntry* EntryAt(int64_t i) const {
    const auto entry = model_->entries.find(keys_[i]);
    return entry == model_->entries.end() ? nullptr : &entry->second;
  }

  void Draw(index_t n, int64_t universe, Layout layout) {
    keys_ = Tabulate<Key>(n, [&](int64_t /*i*/) {
      return (Uniform(0, universe) >> Uniform(0, 1)) * 0x9e3779b97f4a7c15ULL;
    });
    rows_ = Integers<T>(n * dim(), -3, 3);
    batch_ = Make(keys_, layout);
    given_ = Make(Shape2(n, dim()), rows_, layout);
    out_ = Empty<T>(Shape2(n, dim()), layout);
    flags_ = Empty<bool>(Shape1(n));
    numbers_ = Empty<int32_t>(Shape1(n));
  }

  typename Table::Entries Room(index_t n) {
    return {Empty<Key>(Shape1(n)), Empty<int64_t>(Shape1(1)), Empty<T>(Shape2(n, dim())),
            Empty<uint64_t>(Shape1(n)), Empty<float>(Shape2(n, 1))};
  }

  void AddTo(Listing* listing, const typename Table::Entries& entries) const {
    const auto keys = Read(entries.keys);
    const auto rows = Read(entries.values);
    const auto scores = Read(entries.scores);
    const auto state = Read(entries.state);
    for (int64_t j = 0, count = Read(entries.count)[0]; j < count; ++j) {
      const auto row = Tabulate<double>(dim(), [&](int64_t x) { return rows[j * dim() + x]; });
      EXPECT_TRUE(listing->insert({keys[j], {row, scores[j], state[j]}}).second) << "listed twice";
    }
  }

  void ExpectFlags() const {
    EXPECT_EQ(Read(flags_),
              Tabulate<uint8_t>(keys_.size(), [&](int64_t i) { return EntryAt(i) != nullptr; }));
  }

  void ExpectRows(bool with_defaults = false) const {
    EXPECT_EQ(Read(out_), Tabulate<T>(rows_.size(), [&](int64_t i) {
                const PlainEntry* entry = EntryAt(i / dim());
                return entry != nullptr ? entry->row[i % dim()]
                       : with_defaults  ? static_cast<double>(rows_[i])
                                        : 0;
              }));
  }

  void Step(int64_t which) {
    enum { kInsert, kAssign, kAccumulate, kFindOrInsert, kTrain };
    const index_t n = keys_.size();
    const bool scored = table_->options().eviction == kv::Eviction::kCustom && Uniform(0, 3) > 0;
    const auto scores = Tabulate<uint64_t>(
        scored ? n : 0, [&](int64_t /*i*/) { return Uniform(0, 40) << Uniform(0, 1) * 57; });
    const uint64_t refused = model_->refused;
    const Listing victims =
        model_->Step(keys_, which != kAssign, which >= kFindOrInsert ? kInitial : 0, scores);
    typename Table::Extras extras{Make(scores), {}, Room(n)};
    const bool asks_held = refused != model_->refused || Uniform(0, 1) == 1;
    if (asks_held) extras.held = flags_;

    if (which == kInsert) table_->Insert(batch_, given_, extras);
    if (which == kAssign) table_->Assign(batch_, given_, extras);
    if (which == kAccumulate) table_->Accumulate(batch_, given_, extras);
    if (which == kFindOrInsert) table_->FindOrInsert(batch_, out_, extras);
    if (which == kTrain) {
      table_->FindOrInsertRows(batch_, numbers_, extras);
      kv::Gather(out_, table_->values(), numbers_);
      kv::AddTakeGrad(table_->state(), numbers_, Filled(Shape2(n, 1), 1.F));
    }
    for (index_t i = 0; i < n; ++i) {
      PlainEntry* entry = EntryAt(i);
      if (entry != nullptr && which == kTrain) entry->state += 1;
      for (index_t x = 0; entry != nullptr && which <= kAccumulate && x < dim(); ++x) {
        entry->row[x] =
            (which == kAccumulate ? entry->row[x] : 0) + static_cast<double>(rows_[i * dim() + x]);
      }
    }
    if (which >= kFindOrInsert) ExpectRows();
    if (asks_held) ExpectFlags();
    Listing evicted;
    AddTo(&evicted, extras.evicted);
    EXPECT_EQ(evicted, victims);
  }

  void Look(int64_t which) {
    if (which == 0) {
      table_->Find(batch_, out_, flags_, given_);
    } else if (which == 1) {
      table_->Contains(batch_, flags_);
      out_ = kv::lookup(*table_, batch_);
    } else {
      table_->FindRows(batch_, numbers_);
      kv::Gather(out_, table_->values(), numbers_);
    }
    ExpectRows(which == 0);
    if (which < 2) ExpectFlags();
  }

  void Forget(int64_t which) {
    if (which == 0) {
      table_->Clear();
      model_->Clear();
    } else if (which < 4) {
      table_->EraseIf(OddOrLow());
      model_->EraseIf(OddOrLow());
    } else if (which < 7) {
      table_->Expire(2 * which);
      model_->Expire(2 * which);
    } else if (which < 10) {
      table_->Rebalance();
    } else {
      table_->Erase(batch_);
      for (const Key key : keys_) model_->entries.erase(key);
    }
  }

  void ExpectExports() {
    const auto page = Room(table_->capacity() / Uniform(1, 5) + 1);
    Listing all, some;
    for (int64_t first = 0; first < table_->capacity(); first += page.keys.size(0)) {
      table_->Export(first, page);
      AddTo(&all, page);
      table_->ExportIf(OddOrLow(), first, page);
      AddTo(&some, page);
    }
    EXPECT_EQ(all, Listing(model_->entries.begin(), model_->entries.end()));
    EXPECT_EQ(some, model_->Where(OddOrLow()));
  }

  std::unique_ptr<Table> table_;
  std::unique_ptr<PlainTable<Key>> model_;
  std::vector<Key> keys_;
  std::vector<T> rows_;
  typename Table::Keys batch_;
  typename Table::Values given_, out_;
  typename Table::Found flags_;
  typename Table::Rows numbers_;
};

using Pairs = testing::Types<std::pair<int64_t, float>, std::pair<uint32_t, half_t>>;
TYPED_TEST_SUITE(TableModel, Pairs);

TYPED_TEST(TableModel, Growing) {
  for (const index_t dim : {1, 12, 16, 65}) this->Run(Options(dim), 60, 1500, 4000);
}

// Batches long enough for the CPU's loops to take several threads.
TYPED_TEST(TableModel, LongBatches) {
  this->Run(Options(2), 20, 20000, 30000);
  this->Run(Options(2, 12000, kv::Eviction::kLfu), 20, 20000, 60000, false);
}

TYPED_TEST(TableModel, TinyAndFull) {
  for (const kv::Eviction policy : kPolicies) {
    for (const int64_t max_size : {1, 7, 50})
      this->Run(Options(3, max_size, policy), 160, 2 * max_size + 3, 4 * max_size);
  }
}

TYPED_TEST(TableModel, WithAdmission) {
  for (const kv::Eviction policy : kPolicies) {
    auto options = Options(2, 40, policy);
    options.admit_after = 3;
    options.waiting_keys = 1 << 14;
    this->Run(options, 160, 100, 300);
  }
}

TYPED_TEST(TableModel, OnTwoTiers) {
  for (const kv::Eviction policy : kPolicies) {
    auto options = Options(8, 200, policy);
    options.gpu_bytes = 2000;
    options.rebalance_every = 3;
    this->Run(options, 120, 150, 600);
  }
}

// Small batches take their victims from a queue, in which many rows have been touched again.
TYPED_TEST(TableModel, LruInSmallSteps) {
  this->Run(Options(1, 600, kv::Eviction::kLru), 500, 40, 900, false);
  this->Run(Options(1, 6000, kv::Eviction::kLru), 400, 500, 9000, false);
}

// Only beyond some thousands of rows are victims chosen from sampled candidates.
TYPED_TEST(TableModel, LargeAndFull) {
  for (const kv::Eviction policy :
       {kv::Eviction::kLru, kv::Eviction::kLfu, kv::Eviction::kCustom}) {
    this->Run(Options(1, 9000, policy), 160, 1500, 40000, false);
  }
}

}  // namespace
}  // namespace test::table_model_test
