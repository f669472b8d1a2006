// A kv::HashTable of int64 keys whose device and element type are chosen at run time.
#pragma once

#include <memory>

#include "mshadow_kv/hash_table.h"
#include "streams.h"

namespace binding {

template <typename Table>
using ElementOf = std::remove_pointer_t<decltype(std::declval<Table>().values().dptr_)>;

class Table {
 public:
  // On the device of `like`, and of its type.
  Table(const py::handle& like, const kv::TableOptions& options);

  // Runs `body(stream, table)` as OnDevice() does.
  template <typename Body>
  void Use(const Body& body) const {
    WithTypes([&](auto* stream, auto* null) {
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
  template <typename T, typename Device>
  static kv::HashTable<Device, int64_t, T>* NullTable(Stream<Device>* /*stream*/) {
    return nullptr;
  }

  template <typename Body>
  void WithTypes(const Body& body) const {
    OnDevice(like_.gpu_id(), [&](auto* stream) {
      like_.Dispatch<float, half_t, bf16_t>(
          [&](auto zero) { body(stream, NullTable<decltype(zero)>(stream)); });
    });
  }

  Argument like_;
  std::shared_ptr<void> table_;
};

}  // namespace binding
