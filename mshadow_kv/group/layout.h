/// \file
/// What is fixed about a kv::TableGroup: its features, its tables, and where their columns lie.
///
/// Inside the library, features are numbered table by table, so that each table's keys are one
/// stretch of a batch. Tables have a second order, by class of width: their *ranks*.
#pragma once

#include <map>
#include <set>
#include <string>

#include "../exec/joint_lock.h"
#include "../exec/upload.h"
#include "../table/hash_table.h"

namespace mshadow {
namespace kv {

/// One input of a model, such as a user's id or the items that the user has seen.
template <typename Device, typename Key, typename DType = default_real_t,
          typename Table = HashTable<Device, Key, DType>>
struct Feature {
  std::string name;                 ///< What errors call it.
  Table* table;                     ///< Its table, which other features may share.
  Pooling pooling = Pooling::kSum;  ///< How a bag's rows are combined.
  /// A key that is left out: it gets no row and no gradient, and does not count in a mean.
  std::optional<Key> padding{};
};

}  // namespace kv

namespace detail {

template <typename Key, typename DType>
struct alignas(16) FeatureView {
  DType* values;  ///< Null if the table stores its rows as another type.
  DirectoryHeader<Key>* header;
  uint32_t table, width;
  uint32_t packet;      ///< The most elements that divide the width and move in one access.
  uint32_t first_slot;  ///< A *slot* is such a packet of a pooled row, whose columns they follow.
  uint32_t column;      ///< Where it starts in a pooled row.
  uint32_t aligned_column;  ///< The same, if each feature started on a packet boundary.
  const char* label;        ///< What its faults start with.
  Key padding;
  bool has_padding, mean;
};

template <typename Key, typename DType>
struct alignas(16) MemberView {
  DType* values;
  float* state;
  uint32_t width, state_width;
  uint32_t table, first_feature;
  DirectoryHeader<Key>* header;
  ChangeLog<Key> changes;
};

template <typename Key, typename DType>
struct GroupView {
  const FeatureView<Key, DType>* features;
  const MemberView<Key, DType>*members, *ranked;
  const uint32_t* slot_features;
  uint32_t feature_count, table_count;
  uint64_t salt;  ///< So that no other group's lookups pass for up to date.

  MSHADOW_XINLINE uint64_t VersionOf(uint32_t table) const {
    return AtomicLoad(&members[table].header->version) + salt;
  }
};

/// The columns of a row of `width`, as a table's own sums divide them among lanes.
template <int packet>
MSHADOW_XINLINE Columns ColumnsOfRow(uint32_t width, bool on_cpu) {
  return {width, on_cpu ? width - width % packet : width % packet == 0 ? width : 0};
}

/// Tables whose rows take as many lanes, in packets of one size. One launch sums their gradients.
struct WidthClass {
  uint32_t first_rank, end_rank;
  uint32_t widest;
  bool has_half_packets;
  Columns columns;  ///< Those of any of them.
};

/// A fault may be thrown after its group has gone, so its text is never freed.
inline const char* LastingText(const std::string& text) {
  struct Texts : std::set<std::string> {
    Mutex mutex;
  };
  Texts& texts = *Immortal<Texts>();
  const Mutex::Guard lock(texts.mutex);
  return texts.insert(text).first->c_str();
}

/// The distinct tables of some features, in the order in which they first appear.
template <typename Feature>
auto TablesOf(const std::vector<Feature>& features) {
  std::vector<decltype(Feature::table)> tables;
  std::set<const void*> seen;
  for (const Feature& feature : features) {
    if (seen.insert(feature.table).second) tables.push_back(feature.table);
  }
  return tables;
}

/// For tables of any kind, whose rows are read as `DType`.
template <typename Device, typename Key, typename DType>
class FeatureLayout {
 public:
  static constexpr int kPacket = kPacketSize<Device, DType>;

  template <typename Table>
  FeatureLayout(const char* name,
                const std::vector<kv::Feature<Device, Key, DType, Table>>& given) {
    Require(!given.empty(), name, "it needs a feature");
    std::map<const Table*, std::vector<size_t>> features_of;
    for (size_t number = 0; number < given.size(); ++number) {
      Require(given[number].table != nullptr, name, "feature \"", given[number].name.c_str(),
              "\" has no table");
      features_of[given[number].table].push_back(number);
    }
    home = given[0].table->stream();
    const Call<Device> call(name, home);
    inner.resize(given.size());
    std::vector<ReaderWriterLock<Device>*> locks;
    for (const Table* table : TablesOf(given)) {
      AddMember(TableAccess<Table>::Engine(*table), TableAccess<Table>::Dim(*table));
      locks.push_back(&TableAccess<Table>::Lock(*table).get());
      for (const size_t number : features_of[table]) AddFeature(name, number, given[number]);
    }
    lock = std::make_unique<JointLock<Device>>(locks);
    slot_features_ = {call, PlaceColumns(call)};
    ranked_ = {call, RankMembers()};
    features_ = {call, features};
    members_ = {call, members};
  }

  GroupView<Key, DType> view() const {
    return {features_.data(),
            members_.data(),
            ranked_.data(),
            slot_features_.data(),
            static_cast<uint32_t>(features.size()),
            static_cast<uint32_t>(members.size()),
            salt_};
  }

  const char* LabelOf(size_t table) const { return features[members[table].first_feature].label; }

  /// Of all tables' rows, in whole packets, those that take the most lanes.
  Columns BusiestColumns() const {
    Columns busiest{};
    for (const uint32_t each : widths) {
      const Columns columns = ColumnsOfRow<kPacket>(each, Device::kDevCPU);
      if (columns.LogLanes(kPacket) >= busiest.LogLanes(kPacket)) busiest = columns;
    }
    return busiest;
  }

  Stream<Device>* home;
  std::unique_ptr<JointLock<Device>> lock;
  std::vector<MemberView<Key, DType>> members;
  std::vector<FeatureView<Key, DType>> features;
  std::vector<uint32_t> inner;  ///< The place in `features` of each that was given.
  std::vector<WidthClass> classes;
  std::set<uint32_t> widths;
  int64_t width = 0, aligned_width = 0, slots = 0;  ///< Of a pooled row.
  int64_t widest = 0;
  uint32_t column_bits = 0;      ///< The OR of all columns, whose low zeros are their alignment.
  int64_t sum_packet = 1;        ///< The largest packet in which any table's gradient is summed.
  bool sums_are_aligned = true;  ///< Whether each feature's column allows its own.
  bool has_means = false, counts_padding = false;

 private:
  static int SumPacketOf(int64_t cols) {
    const int packet = PacketFor<Device, kPacket>(cols);
    return cols % packet == 0 ? packet : 1;
  }

  template <typename Stored>
  void AddMember(const TableEngine<Device, Key, Stored>& engine, int64_t dim) {
    const auto cols = static_cast<uint32_t>(dim);
    DType* values = nullptr;
    if constexpr (std::is_same_v<Stored, DType>) values = engine.values().data;
    members.push_back(
        {values, engine.state().data, cols, static_cast<uint32_t>(engine.options().state_dim),
         static_cast<uint32_t>(members.size()), static_cast<uint32_t>(features.size()),
         engine.directory().header(), engine.directory().changes()});
    widths.insert(cols);
    widest = Max<int64_t>(widest, cols);
    sum_packet = Max<int64_t>(sum_packet, SumPacketOf(cols));
  }

  /// To the last member.
  template <typename Feature>
  void AddFeature(const std::string& group, size_t number, const Feature& given) {
    const auto& member = members.back();
    const std::string name = given.name.empty() ? std::to_string(number) : '"' + given.name + '"';
    FeatureView<Key, DType> feature{};
    feature.values = member.values;
    feature.header = member.header;
    feature.table = member.table;
    feature.width = member.width;
    feature.packet = member.width % kPacket == 0         ? kPacket
                     : member.width % (kPacket / 2) == 0 ? kPacket / 2
                                                         : 1;
    feature.label = LastingText(group + ": feature " + name);
    feature.padding = given.padding.value_or(0);
    feature.has_padding = given.padding.has_value();
    feature.mean = given.pooling == kv::Pooling::kMean;
    has_means |= feature.mean;
    counts_padding |= feature.mean && feature.has_padding;
    inner[number] = static_cast<uint32_t>(features.size());
    features.push_back(feature);
  }

  /// Returns the feature of each slot.
  std::vector<uint32_t> PlaceColumns(const Call<Device>& call) {
    for (const auto& feature : features) aligned_width += RoundUp(feature.width, kPacket);
    RequireWithin(call, "the features' total width", aligned_width, 1, kMaxWidth);
    std::vector<uint32_t> slot_features;
    uint32_t aligned_column = 0;
    for (const uint32_t f : inner) {
      auto& feature = features[f];
      feature.first_slot = static_cast<uint32_t>(slot_features.size());
      feature.column = static_cast<uint32_t>(std::exchange(width, width + feature.width));
      feature.aligned_column = aligned_column;
      aligned_column += RoundUp(feature.width, kPacket);
      column_bits |= feature.column;
      sums_are_aligned &= feature.column % SumPacketOf(feature.width) == 0;
      slot_features.insert(slot_features.end(), feature.width / feature.packet, f);
    }
    slots = static_cast<int64_t>(slot_features.size());
    return slot_features;
  }

  std::vector<MemberView<Key, DType>> RankMembers() {
    const auto class_of = [](uint32_t cols) {
      const bool half = TakesHalfPackets<Device, kPacket>(cols);
      return WidthClass{0, 0, cols, half,
                        half ? ColumnsOfRow<kPacket / 2>(cols, Device::kDevCPU)
                             : ColumnsOfRow<kPacket>(cols, Device::kDevCPU)};
    };
    std::map<std::pair<bool, int>, std::vector<MemberView<Key, DType>>> by_class;
    for (const auto& member : members) {
      const WidthClass own = class_of(member.width);
      const int log_lanes = own.columns.LogLanes(own.has_half_packets ? kPacket / 2 : kPacket);
      by_class[{own.has_half_packets, log_lanes}].push_back(member);
    }
    std::vector<MemberView<Key, DType>> ranked;
    for (const auto& [kind, alike] : by_class) {
      WidthClass& added = classes.emplace_back(class_of(alike[0].width));
      for (const auto& member : alike) added.widest = Max(added.widest, member.width);
      added.first_rank = static_cast<uint32_t>(ranked.size());
      ranked.insert(ranked.end(), alike.begin(), alike.end());
      added.end_rank = static_cast<uint32_t>(ranked.size());
    }
    return ranked;
  }

  ConstantList<FeatureView<Key, DType>> features_;
  ConstantList<MemberView<Key, DType>> members_, ranked_;
  ConstantList<uint32_t> slot_features_;
  uint64_t salt_ = Mix(Hasher::Draw().salt, reinterpret_cast<uintptr_t>(this));
};

/// For tables that are trained.
template <typename Device, typename Key, typename DType>
struct GroupLayout : FeatureLayout<Device, Key, DType> {
  using Table = kv::HashTable<Device, Key, DType>;

  explicit GroupLayout(const std::vector<kv::Feature<Device, Key, DType>>& given)
      : FeatureLayout<Device, Key, DType>("TableGroup", given), tables(TablesOf(given)) {
    for (const Table* table : tables) engines.push_back(&TableAccess<Table>::Engine(*table));
  }

  std::vector<Table*> tables;
  std::vector<TableEngine<Device, Key, DType>*> engines;
};

}  // namespace detail
}  // namespace mshadow
