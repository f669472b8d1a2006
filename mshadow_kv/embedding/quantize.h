/// \file
/// How rows of real numbers become quantized rows.
#pragma once

#include <cmath>

#include "../exec/for_each_row.h"
#include "../expr/assign.h"
#include "quantized_rows.h"

namespace mshadow {
namespace detail {

/// The scale and the bias of a row, by the rule of FBGEMM's row-wise formats.
struct CodeScale {
  half::half_t scale, bias;
  float inverse, most;

  MSHADOW_XINLINE CodeScale(float low, float high, int bits)
      : bias(low), most(static_cast<float>((1 << bits) - 1)) {
    scale = (high - static_cast<float>(bias)) / most;
    if (static_cast<float>(scale) == 0) scale = 1;
    inverse = 1 / static_cast<float>(scale);
  }

  MSHADOW_XINLINE uint32_t CodeOf(float element) const {
    const float code = rintf((element - static_cast<float>(bias)) * inverse);
    return static_cast<uint32_t>(Min(Max(code, 0.F), most));
  }
};

/// A body for ForEachRow(). A row that its type cannot hold is not written, and goes to `unfit(y)`.
template <typename Src, typename Unfit>
struct QuantizeRow {
  QuantizedMatrix<float> out;
  Src src;
  Unfit unfit;

  MSHADOW_XINLINE void operator()(const Lanes& lanes, int64_t y) const {
    float low = INFINITY, high = -INFINITY;
    ForEachItem(lanes, out.cols, [&](int64_t x) {
      const float element = ElementAt(y, x);
      low = Min(low, element);
      high = IsNan(element) ? INFINITY : Max(high, element);
    });
    low = lanes.Reduce(low, [](float a, float b) { return Min(a, b); });
    high = lanes.Reduce(high, [](float a, float b) { return Max(a, b); });
    if (Max(-low, high) > Greatest()) return unfit(y);
    // Adding 0 drops the sign of a zero, which would depend on the order of the comparisons.
    if (HasCodes(out.type)) return WriteCodes(lanes, y, {low + 0.F, high, ElementBits(out.type)});
    out.type == kv::RowType::kFloat32   ? WriteReals<float>(lanes, y)
    : out.type == kv::RowType::kFloat16 ? WriteReals<half::half_t>(lanes, y)
                                        : WriteReals<bfloat::bf16_t>(lanes, y);
  }

  MSHADOW_XINLINE float ElementAt(int64_t y, int64_t x) const {
    return static_cast<float>(src.Eval(y, x));
  }

  MSHADOW_XINLINE float Greatest() const {
    constexpr float kOfHalf = 65504, kOfBfloat = 0x1.fep127F;
    if (out.type == kv::RowType::kFloat32) return kHighest<float>;
    return out.type == kv::RowType::kBfloat16 ? kOfBfloat : kOfHalf;
  }

  template <typename Body>
  MSHADOW_XINLINE static void ForEachItem(const Lanes& lanes, int64_t n, const Body& body) {
    lanes.ForEachPacket<1>({n, 0}, [&](int64_t i, auto /*width*/) { body(i); });
  }

  template <typename T>
  MSHADOW_XINLINE void WriteReals(const Lanes& lanes, int64_t y) const {
    T* row = reinterpret_cast<T*>(out.Row(y));
    ForEachItem(lanes, out.cols, [&](int64_t x) { row[x] = Round<T>::Map(ElementAt(y, x)); });
  }

  MSHADOW_XINLINE void WriteCodes(const Lanes& lanes, int64_t y, const CodeScale& rule) const {
    const auto code = [&](int64_t x) { return x < out.cols ? rule.CodeOf(ElementAt(y, x)) : 0; };
    const int64_t bytes = ElementBytes(out.type, out.cols);
    uint8_t* row = out.Row(y);
    ForEachItem(lanes, bytes, [&](int64_t i) {
      row[i] = static_cast<uint8_t>(
          out.type == kv::RowType::kInt8 ? code(i) : code(2 * i) | code(2 * i + 1) << 4);
    });
    const Packet<half::half_t, 2> halves{{rule.scale, rule.bias}};
    if (lanes.leader()) memcpy(row + bytes, &halves, sizeof(halves));
  }
};

struct ReportRow {
  FaultSink faults;

  MSHADOW_XINLINE void operator()(int64_t y) const { faults.Report(Fault::kUnfitRow, y, 0); }
};

template <typename Key>
struct ReportKey {
  const Key* keys;
  FaultSink faults;

  MSHADOW_XINLINE void operator()(int64_t y) const {
    faults.Report(Fault::kUnfitKey, static_cast<int64_t>(keys[y]), std::is_unsigned_v<Key>);
  }
};

template <typename Device, typename Src, typename Unfit>
void QuantizeRows(const Call<Device>& call, const QuantizedMatrix<float>& out, const Src& src,
                  const Unfit& unfit) {
  static_assert(kIsReal<ElementOf<Src>>, "only real numbers are quantized");
  ForEachRow(call, out.rows, 4 * out.cols, QuantizeRow<Src, Unfit>{out, src, unfit});
}

}  // namespace detail

namespace kv {

/// Writes each row of `src` to `out`, on the stream of `out.bytes` and without waiting. The bias of
/// a row of integers is its least element, and its codes reach from there to its greatest; ties
/// round to even. Both devices give the same bytes. A row with an element that is not finite, or is
/// beyond the range of its type, is not written, and is an error that the stream throws later. The
/// range of the integer types is that of a half.
/// \throws Error if shapes do not agree, or the two overlap.
template <typename Device, typename DType>
void Quantize(const QuantizedRows<Device>& out, const Tensor<Device, 2, DType>& src) {
  detail::Call<Device> call("kv::Quantize", out.bytes.stream_);
  const auto to = detail::CheckedRows<float>(call, out);
  detail::RequireShape(call, "src", src, Shape2(out.bytes.size(0), out.dim));
  detail::RequireApart(call, "out and src", out.bytes, src);
  detail::QuantizeRows(call, to, detail::PlanOf(src), detail::ReportRow{call.faults()});
  call.Finish();
}

}  // namespace kv
}  // namespace mshadow
