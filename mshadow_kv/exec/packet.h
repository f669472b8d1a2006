/// \file
/// Runs of adjacent elements that move in one memory access.
#pragma once

#include "../core/bits.h"
#include "../core/device.h"

namespace mshadow::detail {

/// The widest GPU access. A CPU packet fills one AVX register, or two of SSE or NEON.
template <typename Device>
inline constexpr size_t kPacketBytes = Device::kDevCPU ? 32 : 16;

template <typename Device, typename T>
inline constexpr int kPacketSize =
    kPacketBytes<Device> % sizeof(T) == 0 ? kPacketBytes<Device> / sizeof(T) : 1;

template <typename T, int n>
struct Packet {
  T item[n];

  MSHADOW_XINLINE T& operator[](int i) { return item[i]; }
  MSHADOW_XINLINE const T& operator[](int i) const { return item[i]; }

  MSHADOW_XINLINE Packet& operator+=(const Packet& other) {
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) item[i] += other[i];
    return *this;
  }

  MSHADOW_XINLINE Packet operator*(T factor) const {
    Packet product;
    MSHADOW_UNROLL
    for (int i = 0; i < n; ++i) product[i] = item[i] * factor;
    return product;
  }
};

template <int n, typename T>
MSHADOW_XINLINE Packet<T, n> Splat(T value) {
  Packet<T, n> packet;
  MSHADOW_UNROLL
  for (int i = 0; i < n; ++i) packet[i] = value;
  return packet;
}

/// The alignment that the GPU needs to move `n` items of `item_size` bytes as a packet.
MSHADOW_XINLINE constexpr size_t PacketAlignment(size_t n, size_t item_size) {
  return Min(n * item_size, kPacketBytes<gpu>);
}

/// Whether `Device` can move packets of `n` items at `data`.
template <typename Device>
bool CanPack(const void* data, size_t n, size_t item_size) {
  return Device::kDevCPU || reinterpret_cast<uintptr_t>(data) % PacketAlignment(n, item_size) == 0;
}

/// Whether it can also do so a multiple of `offset` items further on.
template <typename Device>
bool CanPackEvery(int64_t offset, size_t n, size_t item_size) {
  return Device::kDevCPU || offset * item_size % PacketAlignment(n, item_size) == 0;
}

#ifdef __CUDACC__
/// The built-in type that the GPU moves in one access of `bytes` bytes.
template <size_t bytes>
using Word = std::conditional_t<bytes == 16, uint4, BitsOf<char[bytes]>>;
#endif

template <int n, typename T>
MSHADOW_XINLINE Packet<T, n> LoadPacket(const T* data) {
#ifdef __CUDA_ARCH__
  if constexpr (n > 1) {
    using Unit = Word<PacketAlignment(n, sizeof(T))>;
    Packet<Unit, n * sizeof(T) / sizeof(Unit)> units;
    MSHADOW_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(units) / sizeof(Unit)); ++i) {
      units[i] = reinterpret_cast<const Unit*>(data)[i];
    }
    return BitCast<Packet<T, n>>(units);
  } else {
    return {{*data}};
  }
#else
  Packet<T, n> packet;
  for (int i = 0; i < n; ++i) packet[i] = data[i];
  return packet;
#endif
}

template <int n, typename T>
MSHADOW_XINLINE void StorePacket(T* data, const Packet<T, n>& packet) {
#ifdef __CUDA_ARCH__
  if constexpr (n > 1) {
    using Unit = Word<PacketAlignment(n, sizeof(T))>;
    const auto units = BitCast<Packet<Unit, n * sizeof(T) / sizeof(Unit)>>(packet);
    MSHADOW_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(units) / sizeof(Unit)); ++i) {
      reinterpret_cast<Unit*>(data)[i] = units[i];
    }
  } else {
    *data = packet[0];
  }
#else
  for (int i = 0; i < n; ++i) data[i] = packet[i];
#endif
}

}  // namespace mshadow::detail
