/// \file
/// A checkpoint that is being read.
#pragma once

#include "../table/shard.h"
#include "header.h"

namespace mshadow::detail::io {

/// `Layout` says where the columns are, as a Header does.
template <typename Device, typename Key, typename DType, typename Layout = Header>
class Source {
 public:
  /// Checks the header against a table whose rows are `dim` wide.
  Source(const Call<Device>& call, const Layout& header, int64_t dim, const kv::Shard& shard)
      : file_(header.file()), header_(header), shard_(shard) {
    call.Require(0 <= shard.index && shard.index < shard.count, "there is no shard ", shard.index,
                 " of ", shard.count);
    file_.Require(info().key_type == TypeName<Key>(), "its keys are ", info().key_type,
                  ", and the table's ", TypeName<Key>());
    file_.Require(info().value_type == TypeName<DType>(), "its values are ", info().value_type,
                  ", and the table's ", TypeName<DType>());
    file_.Require(info().options.dim == dim, "its dim is ", info().options.dim,
                  ", and the table's ", dim);
    for (const Section section : {kEntries, kErased, kWaiting})
      conveyors_.emplace_back(call, header_.FieldsOf(section), CountOf(info(), section));
  }

  const File& file() const { return file_; }
  const kv::CheckpointInfo& info() const { return header_.info(); }

  int64_t longest_chunk() const {
    return std::max({conveyors_[kEntries].capacity(), conveyors_[kErased].capacity(),
                     conveyors_[kWaiting].capacity()});
  }

  /// Says where all the rows will end up, in order. Where it can, it then reads them straight
  /// there.
  void Aim(DType* values, float* state) {
    if (Device::kDevCPU && shard_.count == 1) values_home_ = values, state_home_ = state;
  }

  /// Passes the shard's records to `use(chunk)`, and then throws if they were damaged.
  template <typename Use>
  void Read(Section section, bool only_keys, const Use& use) {
    Fields fields = header_.FieldsOf(section);
    if (section == kEntries) fields[kValues].home = values_home_, fields[kState].home = state_home_;
    for (size_t f = kKeys + 1; only_keys && f < fields.size(); ++f) fields[f].file = nullptr;
    conveyors_[section].Read(fields, CountOf(info(), section), [&](Chunk chunk) {
      if (section == kEntries && !only_keys) RequireSteps(chunk);
      if (shard_.count > 1)
        chunk.Filter([&](int64_t i) { return shard_.Owns(chunk.As<Key>(kKeys)[i]); });
      use(chunk);
    });
    header_.Verify(section, fields);
  }

  /// The number of entries in the shard, less `discount(chunk)` for each chunk. If `thorough`, it
  /// also checks them all.
  template <typename Discount>
  int64_t Survey(bool thorough, const Discount& discount) {
    if (!thorough && shard_.count == 1) return info().entries;
    int64_t count = 0;
    Read(kEntries, !thorough, [&](const Chunk& chunk) { count += chunk.count - discount(chunk); });
    return count;
  }

 private:
  /// A step of 0 would pass for a hole.
  void RequireSteps(const Chunk& chunk) const {
    const uint64_t* steps = chunk.As<uint64_t>(kLastSteps);
    file_.Require(std::all_of(steps, steps + chunk.count,
                              [&](uint64_t step) { return step - 1 < info().step; }),
                  "it is damaged: \"last_steps\" is out of range");
  }

  const File& file_;
  const Layout& header_;
  kv::Shard shard_;
  std::vector<Conveyor<Device>> conveyors_;
  void *values_home_ = nullptr, *state_home_ = nullptr;
};

}  // namespace mshadow::detail::io
