// A batch of features as the library's.
#pragma once

#include <pybind11/stl.h>

#include "argument.h"
#include "mshadow_kv/table_group.h"

namespace binding {

// A `_group.Batch`.
class Batch {
 public:
  explicit Batch(const py::tuple& batch)
      : keys_(Argument::In(batch[0], "values")),
        offsets_(Argument::In(batch[2], "offsets")),
        lengths_(Argument::In(batch[3], "lengths")),
        weights_(Argument::In(batch[4], "weights")),
        bags_(batch[1].cast<index_t>()),
        sizes_(batch[5].cast<std::vector<int64_t>>()),
        order_(batch[6].cast<std::vector<int>>()),
        pooled_(batch[7].cast<bool>()),
        has_spare_keys_(batch[8].cast<bool>()) {}

  // Calls `use` with a kv::JaggedBatch.
  template <typename Device, typename Use>
  void With(Stream<Device>* stream, const Use& use) const {
    const auto with = [&](auto zero) {
      using Offset = decltype(zero);
      const auto keys = Vector<int64_t>(stream, keys_);
      use(kv::JaggedBatch<Device, int64_t, Offset>{
          keys, bags_, Vector<Offset>(stream, offsets_), Vector<Offset>(stream, lengths_),
          Vector<float>(stream, weights_, keys.size(0)), sizes_, order_, pooled_, has_spare_keys_});
    };
    if (!offsets_ && !lengths_) return with(int64_t{});
    (offsets_ ? offsets_ : lengths_).template Dispatch<int32_t, int64_t>(with);
  }

 private:
  Argument keys_, offsets_, lengths_, weights_;
  index_t bags_;
  std::vector<int64_t> sizes_;
  std::vector<int> order_;
  bool pooled_, has_spare_keys_;
};

template <typename Group>
using RowElementOf = std::remove_pointer_t<
    decltype(std::declval<typename std::remove_reference_t<Group>::Values>().dptr_)>;

}  // namespace binding
