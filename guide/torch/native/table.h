// A kv::HashTable of int64 keys whose device and element type are chosen at run time.
#pragma once

#include <memory>

#include "mshadow_kv/hash_table.h"
#include "streams.h"

namespace binding {

template <typename Table>
using ElementOf = std::remove_pointer_t<decltype(std::declval<Table>().values().dptr_)>;

template <template <typename, typename, typename> class Of, typename T, typename Device>
Of<Device, int64_t, T>* NullOn(Stream<Device>* /*stream*/) {
  return nullptr;
}

// Runs `body(stream, null)` as OnDevice() does. `null` is a null pointer to the kind of `Of` that
// has the device and the element type of `like`.
template <template <typename, typename, typename> class Of, typename Body>
void WithTypes(const Argument& like, const Body& body) {
  OnDevice(like.gpu_id(), [&](auto* stream) {
    like.Dispatch<float, half_t, bf16_t>(
        [&](auto zero) { body(stream, NullOn<Of, decltype(zero)>(stream)); });
  });
}

// A `TableStats`.
inline py::tuple AsTuple(const kv::TableStats& s) {
  return py::make_tuple(s.size, s.capacity, s.step, s.lookups, s.hits, s.evicted, s.refused,
                        s.device_bytes, s.host_bytes);
}

class Table {
 public:
  // On the device of `like`, and of its type.
  Table(const py::handle& like, const kv::TableOptions& options);

  // Runs `body(stream, table)` as OnDevice() does.
  template <typename Body>
  void Use(const Body& body) const {
    WithTypes<kv::HashTable>(like_, [&](auto* stream, auto* null) {
      body(stream, *static_cast<decltype(null)>(table_.get()));
    });
  }

  // Runs `body(table)` and waits, for the calls that run on the table's own stream.
  template <typename Body>
  void Await(const Body& body) const {
    Use([&](auto* stream, auto& table) {
      stream->Wait();
      body(table);
      table.stream()->Wait();
    });
  }

  bool IsLike(const Table& other) const { return like_.IsLike(other.like_); }

  // For a caller that knows its type.
  template <typename Typed>
  Typed* As() const {
    return static_cast<Typed*>(table_.get());
  }

 private:
  Argument like_;
  std::shared_ptr<void> table_;
};

// These two serve a ServingTable as well.
template <typename AnyTable>
void Contains(const AnyTable& self, const py::handle& keys_object, const py::handle& found_object) {
  const auto keys = Argument::In(keys_object, "keys"), found = Argument::Out(found_object, "found");
  self.Use([&](auto* stream, auto& table) {
    const auto batch = Vector<int64_t>(stream, keys);
    table.Contains(batch, Vector<bool>(stream, found));
  });
}

template <typename AnyTable>
void Erase(const AnyTable& self, const py::handle& keys_object) {
  const auto keys = Argument::In(keys_object, "keys");
  self.Use([&](auto* stream, auto& table) { table.Erase(Vector<int64_t>(stream, keys)); });
}

}  // namespace binding
