/// \file
/// A tensor of any rank as loops see it: rows and columns.
#pragma once

#include "binder.h"
#include "op.h"

namespace mshadow::detail {

template <typename DType>
struct Matrix {
  DType* data;
  int64_t rows, cols, stride;

  MSHADOW_XINLINE DType* Row(int64_t y) const { return data + y * stride; }
  MSHADOW_XINLINE DType Eval(int64_t y, int64_t x) const { return Row(y)[x]; }
  MSHADOW_XINLINE DType& REval(int64_t y, int64_t x) const { return Row(y)[x]; }

  template <int n>
  MSHADOW_XINLINE Packet<DType, n> Load(int64_t y, int64_t x) const {
    return LoadPacket<n>(Row(y) + x);
  }

  template <typename Saver = sv::saveto, int n>
  MSHADOW_XINLINE void Store(int64_t y, int64_t x, const Packet<DType, n>& packet) const {
    if constexpr (std::is_same_v<Saver, sv::saveto>) {
      StorePacket(Row(y) + x, packet);
    } else {
      Packet<DType, n> result = Load<n>(y, x);
      MSHADOW_UNROLL
      for (int i = 0; i < n; ++i) Saver::Save(result[i], packet[i]);
      StorePacket(Row(y) + x, result);
    }
  }

  Footprint footprint() const { return {data, rows, cols, stride, sizeof(DType)}; }

  template <typename Device>
  Access Bind(Binder<Device>& binder) const {
    return binder.Visit(footprint());
  }
};

/// Whether every row of each matrix starts on a packet boundary.
template <typename Device, typename... DTypes>
bool PacksRows(const Matrix<DTypes>&... matrices) {
  return (matrices.footprint().template PacksRows<Device>(kPacketSize<Device, DTypes>) && ...);
}

/// The same for the packets that WithPacketFor() gives a row of `cols` items.
template <typename Device, typename DType, typename... Others>
bool PacksRowsOf(int64_t cols, const Matrix<DType>& first, const Others&... others) {
  const int n = PacketFor<Device, kPacketSize<Device, DType>>(cols);
  return (first.footprint().template PacksRows<Device>(n) && ... &&
          others.footprint().template PacksRows<Device>(n));
}

template <typename DType, typename Device>
Matrix<DType> ScratchMatrix(Call<Device>& call, int64_t rows, int64_t cols) {
  return {call.template Scratch<DType>(rows * cols), rows, cols, cols};
}

}  // namespace mshadow::detail
