// A kv::ServingTable of int64 keys whose device is chosen at run time.
#pragma once

#include "mshadow_kv/serving.h"
#include "table.h"

namespace binding {

class ServingTable {
 public:
  // On the device of `like`.
  ServingTable(const py::handle& like, int64_t dim, int row_type);

  // Runs `body(stream, table)` as OnDevice() does.
  template <typename Body>
  void Use(const Body& body) const {
    OnDevice(gpu_id_, [&](auto* stream) { body(stream, *On(stream)); });
  }

  int gpu_id() const { return gpu_id_; }

  // For a caller that knows its device.
  template <typename Device>
  kv::ServingTable<Device, int64_t>* On(Stream<Device>* /*stream*/) const {
    return static_cast<kv::ServingTable<Device, int64_t>*>(table_.get());
  }

 private:
  int gpu_id_;
  std::shared_ptr<void> table_;
};

}  // namespace binding
