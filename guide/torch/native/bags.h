// A `_bags.Bags`, and the calls that read rows or take gradients with one.
#pragma once

#include "argument.h"
#include "mshadow_kv/embedding.h"

namespace binding {

// With neither offsets nor a length there are no bags: each id has a row of its own.
class Bags {
 public:
  explicit Bags(const py::tuple& bags)
      : offsets_(Argument::In(bags[0], "offsets")),
        weights_(Argument::In(bags[1], "per_sample_weights")),
        length_(bags[2].cast<index_t>()),
        pooling_(bags[3].cast<bool>() ? kv::Pooling::kMean : kv::Pooling::kSum) {}

  bool pooled() const { return offsets_ || length_ > 0; }

  template <typename Device, typename T>
  void Read(const Tensor<Device, 2, T>& out, const Tensor<Device, 2, T>& table,
            const Tensor<Device, 1, int32_t>& rows) const {
    pooled() ? kv::PoolBags(out, table, Of(rows)) : kv::Gather(out, table, rows);
  }

  // Read() from a kv::HashTable, where there are bags.
  template <typename Device, typename T, typename Table>
  void Pool(const Tensor<Device, 2, T>& out, const Table& table,
            const Tensor<Device, 1, int32_t>& rows) const {
    table.PoolBags(out, Of(rows));
  }

  // Calls `use` with the gradient of each id's row, given that of Read()'s output.
  template <typename Device, typename T, typename Use>
  void WithGradient(const Tensor<Device, 1, int32_t>& rows, const Tensor<Device, 2, T>& grad,
                    const Use& use) const {
    pooled() ? use(Of(rows).Grad(grad)) : use(grad);
  }

 private:
  template <typename Device>
  kv::Bags<Device, int32_t> Of(const Tensor<Device, 1, int32_t>& rows) const {
    using View = kv::Bags<Device, int32_t>;
    View bags =
        offsets_ ? View(rows, Vector<int64_t>(rows.stream_, offsets_)) : View(rows, length_);
    bags.weights = Vector<float>(rows.stream_, weights_, rows.size(0));
    bags.pooling = pooling_;
    return bags;
  }

  Argument offsets_, weights_;
  index_t length_;
  kv::Pooling pooling_;
};

}  // namespace binding
