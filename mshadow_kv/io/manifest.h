/// \file
/// What a checkpoint says about itself, and how that reads as safetensors metadata.
#pragma once

#include <map>
#include <string>

#include "../table/index.h"
#include "../table/options.h"
#include "fields.h"

namespace mshadow {
namespace kv {

/// Texts of the caller's own that a checkpoint keeps, by name. Both are UTF-8.
using Notes = std::map<std::string, std::string>;

/// What the header of a checkpoint says.
struct CheckpointInfo {
  uint64_t id = 0;      ///< Names the contents; never 0.
  uint64_t parent = 0;  ///< The `id` of the checkpoint that an increment follows; 0 for a full one.
  std::string key_type;    ///< As safetensors names it, such as "I64".
  std::string value_type;  ///< Likewise, such as "F32".
  TableOptions options;    ///< Those of the table that was saved.
  uint64_t step = 0;       ///< Its step.
  int64_t entries = 0;     ///< The keys with rows in this file.
  int64_t erased = 0;      ///< The keys that an increment removes.
  int64_t waiting = 0;     ///< The keys that wait for admission.
  Notes notes;             ///< The caller's own.
};

}  // namespace kv

namespace detail::io {

template <typename T>
std::string TypeName() {
  const char* kind = std::is_same_v<T, bfloat::bf16_t> ? "BF"
                     : kIsReal<T>                      ? "F"
                     : std::is_signed_v<T>             ? "I"
                                                       : "U";
  return std::is_same_v<T, bool> ? "BOOL" : kind + std::to_string(8 * sizeof(T));
}

/// That of a file with no records yet.
template <typename Key, typename DType>
kv::CheckpointInfo InfoFor(const kv::TableOptions& options, uint64_t step) {
  kv::CheckpointInfo info;
  info.key_type = TypeName<Key>();
  info.value_type = TypeName<DType>();
  info.options = options;
  info.step = step;
  return info;
}

/// 0 for no such type.
inline int64_t TypeBytes(const std::string& name) {
  const std::map<std::string, int64_t> bytes = {
      {"BOOL", 1}, {"I8", 1},  {"U8", 1},  {"I16", 2}, {"U16", 2}, {"F16", 2}, {"BF16", 2},
      {"I32", 4},  {"U32", 4}, {"F32", 4}, {"I64", 8}, {"U64", 8}, {"F64", 8}};
  const auto found = bytes.find(name);
  return found == bytes.end() ? 0 : found->second;
}

inline constexpr Names kEvictionNames = {"none", "lru", "lfu", "custom"};

inline const char* EvictionName(kv::Eviction eviction) {
  return kEvictionNames.begin()[static_cast<int>(eviction)];
}

/// The format's version 1. `fields` turns each value into text, or back.
struct Manifest {
  template <typename Codec>
  static void Visit(kv::CheckpointInfo& info, const Codec& fields) {
    constexpr int64_t kAny = kHighest<int64_t>;
    kv::TableOptions& options = info.options;
    fields.Hex("id", info.id);
    fields.Hex("parent", info.parent);
    fields.Text("key_type", info.key_type);
    fields.Text("value_type", info.value_type);
    fields.Number("step", info.step, 0, kAny);
    fields.Number("entries", info.entries, 0, kMaxRows);
    fields.Number("erased", info.erased, 0, kMaxRows);
    fields.Number("waiting", info.waiting, 0, kMaxRows + 1);
    fields.Number("dim", options.dim, 1, kMaxWidth);
    fields.Number("state_dim", options.state_dim, 0, kMaxWidth);
    fields.Number("max_size", options.max_size);
    fields.Choice("eviction", options.eviction, kEvictionNames);
    fields.Choice("initializer", options.initializer.kind_, {"constant", "uniform", "normal"});
    fields.Number("initializer_offset", options.initializer.offset_);
    fields.Number("initializer_scale", options.initializer.scale_);
    fields.Number("seed", options.seed);
    fields.Number("admit_after", options.admit_after);
    fields.Number("waiting_keys", options.waiting_keys);
    fields.Number("gpu_bytes", options.gpu_bytes);
    fields.Number("rebalance_every", options.rebalance_every);
    fields.Choice("incremental", options.incremental, {"false", "true"});
  }
};

}  // namespace detail::io
}  // namespace mshadow
