/// \file
/// The types in which a served row is stored, and their sizes.
#pragma once

#include <initializer_list>

#include "../core/number.h"

namespace mshadow {
namespace kv {

/// How a row is stored. One of integers is its codes, then a half scale and a half bias, with no
/// padding; an element is `scale * code + bias`.
enum class RowType : uint32_t {
  kInt8,      ///< A code from 0 to 255 in each byte.
  kInt4,      ///< Two codes from 0 to 15 in each byte, the first in its low bits.
  kFloat16,   ///< Halves.
  kBfloat16,  ///< bfloat16s.
  kFloat32,   ///< Floats.
};

}  // namespace kv

namespace detail {

/// In the order of kv::RowType.
inline constexpr std::initializer_list<const char*> kRowTypeNames = {"int8", "int4", "float16",
                                                                     "bfloat16", "float32"};

inline const char* NameOf(kv::RowType type) {
  return kRowTypeNames.begin()[static_cast<int>(type)];
}

template <typename T>
inline constexpr kv::RowType kRowTypeOf =
    std::is_same_v<T, half::half_t>     ? kv::RowType::kFloat16
    : std::is_same_v<T, bfloat::bf16_t> ? kv::RowType::kBfloat16
                                        : kv::RowType::kFloat32;

MSHADOW_XINLINE constexpr bool HasCodes(kv::RowType type) { return type <= kv::RowType::kInt4; }

MSHADOW_XINLINE constexpr int ElementBits(kv::RowType type) {
  if (HasCodes(type)) return type == kv::RowType::kInt8 ? 8 : 4;
  return type == kv::RowType::kFloat32 ? 32 : 16;
}

/// Calls `body` with `type` as a `std::integral_constant`.
MSHADOW_ANY_CALLEE
template <typename Body>
MSHADOW_XINLINE auto WithRowType(kv::RowType type, const Body& body) {
  using kv::RowType;
  if (type == RowType::kInt8) return body(std::integral_constant<RowType, RowType::kInt8>());
  if (type == RowType::kInt4) return body(std::integral_constant<RowType, RowType::kInt4>());
  if (type == RowType::kFloat16) return body(std::integral_constant<RowType, RowType::kFloat16>());
  if (type == RowType::kFloat32) return body(std::integral_constant<RowType, RowType::kFloat32>());
  return body(std::integral_constant<RowType, RowType::kBfloat16>());
}

/// The bytes of `n` elements, without a scale or a bias.
MSHADOW_XINLINE constexpr int64_t ElementBytes(kv::RowType type, int64_t n) {
  return (n * ElementBits(type) + 7) >> 3;
}

/// The access in which the GPU reads a packet of `n`. A scale and a bias leave rows of codes
/// aligned to a word at best.
MSHADOW_XINLINE constexpr int AccessBytes(kv::RowType type, int n) {
  return static_cast<int>(Min<int64_t>(ElementBytes(type, n), HasCodes(type) ? 4 : 16));
}

}  // namespace detail

namespace kv {

/// The bytes of a row of `dim` elements.
constexpr int64_t RowBytes(RowType type, int64_t dim) {
  return detail::ElementBytes(type, dim) + (detail::HasCodes(type) ? 2 * sizeof(half::half_t) : 0);
}

}  // namespace kv
}  // namespace mshadow
