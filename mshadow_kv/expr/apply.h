/// \file
/// How an element-wise operator is applied to packets.
#pragma once

#include "convert.h"
#include "op.h"

namespace mshadow::detail {

/// An operator with a better way than item by item derives from this, and defines
/// `MapPackets(packets...)` in place of `Map`.
struct MapsPackets {};

template <typename Op>
inline constexpr bool kIsRingOp =
    std::is_same_v<Op, op::plus> || std::is_same_v<Op, op::minus> || std::is_same_v<Op, op::mul>;

#ifdef __CUDA_ARCH__
/// Two halves an instruction, where going by way of float takes seven. The bits are the same, as
/// rounding twice does no harm when the first type has over twice the digits.
template <typename Op, int n>
__device__ __forceinline__ auto ApplyToPairs(const Packet<half::half_t, n>& first,
                                             const Packet<half::half_t, n>& second) {
  auto a = BitCast<Packet<uint32_t, n / 2>>(first);
  const auto b = BitCast<Packet<uint32_t, n / 2>>(second);
  MSHADOW_UNROLL
  for (int i = 0; i < n / 2; ++i) {
    if constexpr (std::is_same_v<Op, op::plus>) {
      asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a[i]) : "r"(b[i]));
    } else if constexpr (std::is_same_v<Op, op::minus>) {
      asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a[i]) : "r"(b[i]));
    } else {
      asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a[i]) : "r"(b[i]));
    }
  }
  return BitCast<Packet<half::half_t, n>>(a);
}
#endif

/// `Op` on packets, with results of type `DType`.
template <typename Op, typename DType>
struct Apply {
  template <int n, typename... Ts>
  MSHADOW_XINLINE Packet<DType, n> operator()(const Packet<Ts, n>&... packets) const {
    if constexpr (std::is_base_of_v<MapsPackets, Op>) {
      return Op::MapPackets(packets...);
#ifdef __CUDA_ARCH__
    } else if constexpr (kIsRingOp<Op> && std::is_same_v<DType, half::half_t> && n % 2 == 0) {
      return ApplyToPairs<Op>(packets...);
#endif
    } else {
      Packet<DType, n> result;
      MSHADOW_UNROLL
      for (int i = 0; i < n; ++i) result[i] = Op::Map(packets[i]...);
      return result;
    }
  }
};

}  // namespace mshadow::detail
