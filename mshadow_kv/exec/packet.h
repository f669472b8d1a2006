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

/// A packet's size as a type, so that a generic lambda can take it.
template <int n>
struct Width {
  static constexpr int kItems = n;
};

/// Whether packets of `n` items have a half size too. Two-byte items that move singly cost as much
/// as floats, while a half size for other types would only add to the time to compile.
template <typename Device, int n>
inline constexpr bool kHasHalfPackets = !Device::kDevCPU && n == kPacketSize<gpu, int16_t>;

/// Whether a row of `cols` items moves in those, as one of 100 halves does.
template <typename Device, int n>
bool TakesHalfPackets(int64_t cols) {
  return kHasHalfPackets<Device, n> && cols % n == n / 2;
}

template <typename Device, int n>
int PacketFor(int64_t cols) {
  return TakesHalfPackets<Device, n>(cols) ? n / 2 : n;
}

/// `body(Width<PacketFor(cols)>())`.
template <typename Device, int n, typename Body>
auto WithPacketFor([[maybe_unused]] int64_t cols, const Body& body) {
  if constexpr (kHasHalfPackets<Device, n>) {
    if (TakesHalfPackets<Device, n>(cols)) return body(Width<n / 2>());
  }
  return body(Width<n>());
}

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

/// Hides where an integer came from. The GPU's compiler then neither moves what follows from it out
/// of loops, to be spilled, nor works it out again at each use.
template <typename Integer>
MSHADOW_XINLINE Integer Opaque(Integer value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(value) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
#endif
  return value;
}

/// A pointer of which the GPU's compiler knows that it is not to shared or local memory.
template <typename T>
MSHADOW_XINLINE T* AtGlobalAddress(uintptr_t address) {
#ifdef __CUDA_ARCH__
  return static_cast<T*>(__cvta_global_to_generic(address));
#else
  return reinterpret_cast<T*>(address);
#endif
}

#ifndef __CUDA_ARCH__
// It may lie at any address, and clang lets only a typedef lower an alignment.
// NOLINTBEGIN(modernize-use-using)
#ifdef __AVX__
typedef char Register __attribute__((vector_size(32), aligned(1), may_alias));
#else
typedef char Register __attribute__((vector_size(16), aligned(1), may_alias));
#endif
// NOLINTEND(modernize-use-using)

/// g++ -O2 turns a plain loop into a `memcpy`, which then keeps every packet on the stack.
template <int n, typename T>
MSHADOW_FORCE_INLINE void MoveInRegisters(T* to, const T* from) {
  if constexpr (n > 1 && n * sizeof(T) % sizeof(Register) == 0 &&
                sizeof(Register) % sizeof(T) == 0) {
    constexpr int kItems = sizeof(Register) / sizeof(T);
    *reinterpret_cast<Register*>(to) = *reinterpret_cast<const Register*>(from);
    MoveInRegisters<n - kItems>(to + kItems, from + kItems);
  } else if constexpr (n > 0) {
    for (int i = 0; i < n; ++i) to[i] = from[i];
  }
}
#endif

/// How soon memory is needed again. What is used once leaves the GPU's L2 cache first.
enum class Use { kAgain, kOnce };

template <int n, Use use = Use::kAgain, typename T>
MSHADOW_XINLINE Packet<T, n> LoadPacket(const T* data) {
#ifdef __CUDA_ARCH__
  if constexpr (n > 1) {
    using Unit = Word<PacketAlignment(n, sizeof(T))>;
    Packet<Unit, n * sizeof(T) / sizeof(Unit)> units;
    MSHADOW_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(units) / sizeof(Unit)); ++i) {
      const Unit* unit = reinterpret_cast<const Unit*>(data) + i;
      units[i] = use == Use::kOnce ? __ldcs(unit) : *unit;
    }
    return BitCast<Packet<T, n>>(units);
  } else {
    return {{*data}};
  }
#else
  Packet<T, n> packet;
  MoveInRegisters<n>(packet.item, data);
  return packet;
#endif
}

template <Use use = Use::kAgain, int n, typename T>
MSHADOW_XINLINE void StorePacket(T* data, const Packet<T, n>& packet) {
#ifdef __CUDA_ARCH__
  if constexpr (n > 1) {
    using Unit = Word<PacketAlignment(n, sizeof(T))>;
    const auto units = BitCast<Packet<Unit, n * sizeof(T) / sizeof(Unit)>>(packet);
    MSHADOW_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(units) / sizeof(Unit)); ++i) {
      Unit* unit = reinterpret_cast<Unit*>(data) + i;
      use == Use::kOnce ? __stcs(unit, units[i]) : void(*unit = units[i]);
    }
  } else {
    *data = packet[0];
  }
#else
  MoveInRegisters<n>(data, packet.item);
#endif
}

}  // namespace mshadow::detail
