// A kv::TableGroup whose device and element type are chosen at run time, and its lookups.
#pragma once

#include "batch.h"
#include "table.h"

namespace binding {

// A `_group.Lookup`.
class Lookup {
 public:
  explicit Lookup(const py::tuple& lookup) : words_(Argument::In(lookup[0], "lookup")) {
    shape_.keys = lookup[1].cast<int64_t>();
    shape_.bags = lookup[2].cast<int64_t>();
    shape_.pooled = lookup[3].cast<bool>();
    shape_.weighted = lookup[4].cast<bool>();
    shape_.partitioned = lookup[5].cast<bool>();
  }

  template <typename Device>
  kv::GroupLookup<Device> On(Stream<Device>* stream, const kv::LookupShape& of_group) const {
    kv::LookupShape shape = shape_;
    shape.features = of_group.features, shape.tables = of_group.tables;
    return kv::GroupLookup<Device>(Vector<int32_t>(stream, words_), shape);
  }

 private:
  Argument words_;
  kv::LookupShape shape_;
};

class Group {
 public:
  // Each feature is a tuple of its name, its table, whether it is a mean, and its padding or None.
  explicit Group(const py::list& features);

  // Runs `body(stream, group)` as OnDevice() does.
  template <typename Body>
  void Use(const Body& body) const {
    tables_[0].Use([&](auto* stream, auto& table) {
      body(stream, *static_cast<decltype(NullGroup(table))>(group_.get()));
    });
  }

  // With no keys and no bags.
  const kv::LookupShape& shape() const { return shape_; }

 private:
  template <typename Device, typename T>
  static kv::TableGroup<Device, int64_t, T>* NullGroup(kv::HashTable<Device, int64_t, T>& /*any*/) {
    return nullptr;
  }

  std::vector<Table> tables_;  // That of each feature. They outlive `group_`.
  std::shared_ptr<void> group_;
  kv::LookupShape shape_;
};

}  // namespace binding
