/// \file
/// Rows that are stored small, and the plan through which every loop reads them.
#pragma once

#include "../expr/arguments.h"
#include "piece.h"
#include "row_type.h"

namespace mshadow {
namespace kv {

/// Rows of `dim` elements, stored as `type` says. It is a view, like a Tensor.
template <typename Device>
struct QuantizedRows {
  /// RowBytes() for each row. Rows of a floating-point type must be aligned as that is.
  Tensor<Device, 2, uint8_t> bytes;
  RowType type;  ///< What the bytes mean.
  index_t dim;   ///< The elements of a row.
};

}  // namespace kv

namespace detail {

/// `n` elements as they were loaded. They are decoded apart from that, so that several loads can be
/// in flight. All zeros decodes as zeros.
template <int n, int words>
struct EncodedPacket {
  Packet<uint32_t, words> bits;
  uint32_t scale_and_bias;
  kv::RowType type;

  MSHADOW_XINLINE Packet<float, n> Decode() const {
    if (type == kv::RowType::kInt8) return FromCodes<8>();
    if (type == kv::RowType::kInt4) return FromCodes<4>();
    if constexpr (words >= n) {
      if (type == kv::RowType::kFloat32) return FromReals<float>();
    }
    return type == kv::RowType::kFloat16 ? FromReals<half::half_t>() : FromReals<bfloat::bf16_t>();
  }

  template <int width>
  MSHADOW_XINLINE Packet<float, n> FromCodes() const {
    const auto halves = BitCast<Packet<half::half_t, 2>>(scale_and_bias);
    const float scale = halves[0], bias = halves[1];
    Packet<float, n> elements;
    // The product is exact, so a fused multiply-add gives the same bits.
    const auto codes = Codes<width>();
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) elements[i] = scale * codes[i] + bias;
    return elements;
  }

  template <int width>
  MSHADOW_XINLINE Packet<float, n> Codes() const {
    Packet<float, n> codes;
#ifdef __CUDA_ARCH__
    // As the low bits of 2^23, since the GPU converts integers at a quarter of its speed.
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) {
      const uint32_t word = bits[i * width / 32], byte = i * width / 8 % 4;
      const uint32_t bytes = width == 8 ? word : word >> i % 2 * 4 & 0x0f0f0f0fU;
      codes[i] = BitCast<float>(__byte_perm(bytes, 0x4b000000U, 0x7440 + byte)) - 0x1p23F;
    }
#else
    const auto bytes = BitCast<Packet<uint8_t, 4 * words>>(bits);
    Packet<uint16_t, (n + 1) / 2> pairs;  // Nibbles, spread to a byte each.
    for (int i = 0; i < (n + 1) / 2; ++i) pairs[i] = (bytes[i] | bytes[i] << 4) & 0x0f0f;
    const auto nibbles = BitCast<Packet<uint8_t, sizeof(pairs)>>(pairs);
    for (int i = 0; i < n; ++i) codes[i] = width == 8 ? bytes[i] : nibbles[i];
#endif
    return codes;
  }

  template <typename T>
  MSHADOW_XINLINE Packet<float, n> FromReals() const {
    const auto reals = BitCast<Packet<T, sizeof(bits) / sizeof(T)>>(bits);
    Packet<float, n> elements;
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) elements[i] = reals[i];
    return elements;
  }
};

template <typename DType, int n, int words>
MSHADOW_XINLINE Packet<DType, n> CastPacket(const EncodedPacket<n, words>& packet) {
  return CastPacket<DType>(packet.Decode());
}

/// Quantized rows as a plan of `DType`. Their type is chosen at run time, so that one kernel serves
/// them all.
template <typename DType>
struct QuantizedMatrix {
  static_assert(kIsReal<DType>, "quantized rows read as real numbers");

  template <int n>
  using Encoded = EncodedPacket<n, kIsNarrowFloat<DType> ? (n + 1) / 2 : n>;

  uint8_t* data;
  int64_t rows, cols, pitch;
  kv::RowType type;

  MSHADOW_XINLINE uint8_t* Row(int64_t y) const { return data + y * pitch; }
  MSHADOW_XINLINE QuantizedMatrix As(kv::RowType known) const {
    return {data, rows, cols, pitch, known};
  }
  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const { return Load<1>(y, x)[0]; }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return CastPacket<DType>(Fetch<n>(y, x));
  }

  template <int n>
  MSHADOW_XINLINE Encoded<n> Zeros() const {
    const bool narrowed = kIsNarrowFloat<DType> && type == kv::RowType::kFloat32;
    return {{}, 0, narrowed ? kRowTypeOf<DType> : type};
  }

  template <int n>
  MSHADOW_XINLINE Encoded<n> Fetch(int64_t y, int64_t x) const {
    using kv::RowType;
    const uint8_t* row = Row(y);
    Encoded<n> packet = Zeros<n>();
    if (type == RowType::kInt8) {
      ReadElements<RowType::kInt8, n>(&packet.bits, row, x);
      Read<AccessBytes(RowType::kInt8, n), 4>(&packet.scale_and_bias, row + cols);
    } else if (type == RowType::kInt4) {
      ReadElements<RowType::kInt4, n>(&packet.bits, row, x);
      Read<AccessBytes(RowType::kInt4, n), 4>(&packet.scale_and_bias, row + ((cols + 1) >> 1));
      if (n == 1) packet.bits[0] >>= (x & 1) * 4;
    } else if (type != RowType::kFloat32) {
      ReadElements<RowType::kFloat16, n>(&packet.bits, row, x);
    } else if constexpr (kIsNarrowFloat<DType>) {
      // Narrowed at once, or every type would need the registers of floats.
      Packet<float, n> wide;
      ReadElements<RowType::kFloat32, n>(&wide, row, x);
      const auto narrow = CastPacket<DType>(wide);
      memcpy(&packet.bits, &narrow, sizeof(narrow));
    } else {
      ReadElements<RowType::kFloat32, n>(&packet.bits, row, x);
    }
    return packet;
  }

  /// Calls `body(packet, x)` for all of row `y`, in order, with zeros past its end. Unless it
  /// `packs`, the elements are loaded singly.
  MSHADOW_ANY_CALLEE
  template <int n, typename Body>
  MSHADOW_XINLINE void ForEachPacket(int64_t y, bool packs, const Body& body) const {
    using kv::RowType;
    const int64_t packed = packs ? cols - cols % n : 0;
    // A loop for each type has no branch, and so can use the CPU's SIMD.
    type == RowType::kInt8      ? ForEachAs<RowType::kInt8, n>(y, packed, body)
    : type == RowType::kInt4    ? ForEachAs<RowType::kInt4, n>(y, packed, body)
    : type == RowType::kFloat16 ? ForEachAs<RowType::kFloat16, n>(y, packed, body)
    : type == RowType::kFloat32 ? ForEachAs<RowType::kFloat32, n>(y, packed, body)
                                : ForEachAs<RowType::kBfloat16, n>(y, packed, body);
    MSHADOW_ROLLED
    for (int64_t x = packed; x < cols; x += n) {
      Packet<DType, n> rest{};
      MSHADOW_UNROLL
      for (int i = 0; i < n; ++i) {
        if (x + i < cols) rest[i] = Eval(y, x + i);
      }
      body(rest, x);
    }
  }

  /// Whether packets of `n` can be loaded from the start of every row.
  template <typename Device>
  bool Packs(int n) const {
    const auto starts = reinterpret_cast<uintptr_t>(data) | static_cast<uintptr_t>(pitch);
    return Device::kDevCPU || (cols % n == 0 && starts % AccessBytes(type, n) == 0);
  }

  Footprint footprint() const { return {data, rows, kv::RowBytes(type, cols), pitch, 1}; }

  template <typename Device>
  Access Bind(Binder<Device>& binder) const {
    Access access = binder.Visit(footprint()).Moved();
    access.packs_rows = Packs<Device>(binder.packet_size());
    return access;
  }

 private:
  MSHADOW_ANY_CALLEE
  template <kv::RowType known, int n, typename Body>
  MSHADOW_XINLINE void ForEachAs(int64_t y, int64_t end, const Body& body) const {
    const QuantizedMatrix row{Row(y), 1, cols, 0, known};
    for (int64_t x = 0; x < end; x += n) body(row.template Load<n>(0, x), x);
  }

  template <kv::RowType stored, int n>
  MSHADOW_XINLINE static void ReadElements(void* to, const uint8_t* row, int64_t x) {
    Read<AccessBytes(stored, n), ElementBytes(stored, n)>(to, row + (x * ElementBits(stored) >> 3));
  }

  template <int access, int bytes>
  MSHADOW_XINLINE static void Read(void* to, const uint8_t* from) {
#ifdef __CUDA_ARCH__
    const auto* first = AtGlobalAddress<const Word<access>>(reinterpret_cast<uintptr_t>(from));
    Packet<Word<access>, bytes / access> units;
    MSHADOW_UNROLL
    for (int i = 0; i < bytes / access; ++i) units[i] = first[i];
    memcpy(to, &units, bytes);
#else
    memcpy(to, from, bytes);
#endif
  }
};

/// A test of the type at each load would make the GPU's loads wait for each other.
MSHADOW_ANY_CALLEE
template <typename DType, typename Body>
MSHADOW_XINLINE auto Specialized(const QuantizedMatrix<DType>& src, const Body& body) {
#ifdef __CUDA_ARCH__
  return WithRowType(src.type, [&](auto known) { return body(src.As(decltype(known)::value)); });
#else
  return body(src);
#endif
}

/// Sums take their terms encoded, and widen them once all are loaded.
template <int n, typename DType>
struct EncodedColumn {
  const QuantizedMatrix<DType>& src;
  int64_t x;

  MSHADOW_XINLINE auto operator()(uint32_t row) const { return src.template Fetch<n>(row, x); }

  /// Any row past the last is zeros, as are those of no term.
  MSHADOW_XINLINE friend auto PacketOrZeros(const EncodedColumn& column, uint32_t row) {
    return row < static_cast<uint32_t>(column.src.rows) ? column(row)
                                                        : column.src.template Zeros<n>();
  }
};

template <int n, typename DType>
MSHADOW_XINLINE EncodedColumn<n, DType> ColumnOf(const QuantizedMatrix<DType>& src, int64_t x) {
  return {src, x};
}

template <typename Device>
void RequireRowType(const Call<Device>& call, kv::RowType type) {
  RequireWithin(call, "the row type", static_cast<int64_t>(type), 0, kRowTypeNames.size() - 1);
}

/// Checks `rows`, which are to be read as `DType` or written.
template <typename DType, typename Device>
QuantizedMatrix<DType> CheckedRows(const Call<Device>& call,
                                   const kv::QuantizedRows<Device>& rows) {
  RequireRowType(call, rows.type);
  RequireWithin(call, "dim", rows.dim, 1, kHighest<int32_t>);
  const int64_t needed = kv::RowBytes(rows.type, rows.dim);
  call.Require(rows.bytes.size(1) == needed, "a row of ", rows.dim, " ", NameOf(rows.type),
               " elements has ", needed, " bytes, not ", rows.bytes.size(1));
  RequireTensors(call, rows.bytes);
  const auto bytes = PlanOf(rows.bytes);
  const QuantizedMatrix<DType> matrix{bytes.data, bytes.rows, rows.dim, bytes.stride, rows.type};
  call.Require(matrix.template Packs<gpu>(1), "the rows are not aligned as ", NameOf(rows.type),
               " is");
  return matrix;
}

}  // namespace detail
}  // namespace mshadow
