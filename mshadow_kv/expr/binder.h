/// \file
/// The pass over a plan that precedes its loop. It checks the tensors' memory, tells nodes where to
/// report faults, has them compute what must come first, and finds out how the loop may run.
#pragma once

#include "../core/call.h"
#include "../exec/map_tiles.h"

namespace mshadow::detail {

/// How a plan reads memory.
struct Access {
  bool flat = true;           ///< Element (y, x) can be asked for as (0, y * cols + x).
  bool packs_flat = true;     ///< Packets can be loaded that way.
  bool packs_rows = true;     ///< Packets can be loaded from the start of every row.
  bool reads_target = false;  ///< It reads memory that the loop writes...
  bool hazard = false;        ///< ...and not only the element being written.
  Grain grain{};              ///< Which rows read adjacent memory, if it is not a row's elements.

  Access operator&(const Access& other) const {
    return {flat && other.flat,
            packs_flat && other.packs_flat,
            packs_rows && other.packs_rows,
            reads_target || other.reads_target,
            hazard || other.hazard,
            grain.rows > 1 ? grain : other.grain};
  }

  /// For a node that passes on its operand's packets from other positions.
  Access Moved() const { return {false, false, packs_rows, reads_target, reads_target}; }

  /// For a node that reads its operand singly, anywhere.
  Access Gathered() const { return {false, false, true, reads_target, reads_target}; }
};

/// Whether a plan's Access can have a grain. Only then is the loop over tiles compiled.
template <typename Plan>
inline constexpr bool kMayTranspose = false;

/// The memory of a tensor, as rows.
struct Footprint {
  const void* data;
  int64_t rows, cols, stride;
  size_t item_size;

  bool empty() const { return rows == 0 || cols == 0; }
  bool contiguous() const { return rows <= 1 || stride == cols; }
  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }
  uintptr_t end() const { return begin() + ((rows - 1) * stride + cols) * item_size; }

  bool Overlaps(const Footprint& other) const {
    return !empty() && !other.empty() && begin() < other.end() && other.begin() < end();
  }
  bool SameElements(const Footprint& other) const {
    return data == other.data && item_size == other.item_size && cols == other.cols &&
           (stride == other.stride || rows == 1);
  }

  /// Overlaps(), but for different columns of the same rows.
  bool SharesBytes(const Footprint& other) const {
    const size_t pitch = stride * item_size;
    if (!Overlaps(other) || pitch == 0 || pitch != other.stride * other.item_size)
      return Overlaps(other);
    const size_t shift = (other.begin() % pitch + pitch - begin() % pitch) % pitch;
    return shift < cols * item_size || pitch - shift < other.cols * other.item_size;
  }

  /// No rows are not exempt, as those of an empty table grow under a captured graph.
  template <typename Device>
  bool PacksRows(int n) const {
    return CanPack<Device>(data, n, item_size) &&
           (rows == 1 || CanPackEvery<Device>(stride, n, item_size));
  }

  template <typename Device>
  void Check(const Call<Device>& call) const {
    if (empty()) return;
    call.Require(rows > 0 && cols > 0 && (rows == 1 || stride >= cols), "a tensor of ", rows, " x ",
                 cols, " elements has a stride of ", stride);
    call.RequireMemory(data);
  }
};

template <typename Device>
class Binder {
 public:
  Binder(Call<Device>& call, int packet_size) : call_(call), packet_size_(packet_size) {}

  /// Binds a plan that the loop writes. Do so before binding those that it reads. Unless it is
  /// `in_step`, with element (y, x) of the loop at (y, x) of its memory, every read is a hazard.
  template <typename Plan>
  Access Target(Plan& plan, bool in_step = true) {
    writing_ = true;
    in_step_ = in_step;
    const Access access = plan.Bind(*this);
    writing_ = false;
    return access;
  }

  /// Where every plan's `Bind` ends: at a tensor.
  __attribute__((noinline)) Access Visit(const Footprint& tensor) {
    if (tensor.empty()) return {};
    tensor.Check(call_);
    Access access;
    access.flat = tensor.contiguous();
    access.packs_flat = access.flat && CanPack<Device>(tensor.data, packet_size_, tensor.item_size);
    access.packs_rows = tensor.PacksRows<Device>(packet_size_);
    if (writing_) {
      call_.Require(target_count_ < kMaxTargets, "cannot write more than ", kMaxTargets,
                    " tensors");
      targets_[target_count_++] = {tensor, in_step_};
      return access;
    }
    for (int i = 0; i < target_count_; ++i) {
      const auto& [target, in_step] = targets_[i];
      if (!tensor.Overlaps(target)) continue;
      access.reads_target = true;
      access.hazard = access.hazard || !in_step || !tensor.SameElements(target);
    }
    return access;
  }

  Call<Device>& call() const { return call_; }
  FaultSink faults() const { return call_.faults(); }

  int packet_size() const { return packet_size_; }

  /// Whether a packet can start `offset` items into a row.
  bool PacksAt(int64_t offset) const { return offset % packet_size_ == 0; }

 private:
  static constexpr int kMaxTargets = 16;

  struct Written {
    Footprint tensor;
    bool in_step;
  };

  Call<Device>& call_;
  int packet_size_;
  bool writing_ = false, in_step_ = true;
  int target_count_ = 0;
  Written targets_[kMaxTargets];
};

}  // namespace mshadow::detail
