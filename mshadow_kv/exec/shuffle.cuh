/// \file
/// Shuffles of any plain type among all the lanes of a warp.
#pragma once

#include "launch.cuh"
#include "packet.h"

namespace mshadow::detail {

template <typename T, typename Shuffle>
__device__ T ShuffleWords(const T& value, const Shuffle& shuffle) {
  Packet<uint32_t, CeilDiv(sizeof(T), 4)> words{};
  memcpy(&words, &value, sizeof(T));
  MSHADOW_UNROLL
  for (uint32_t& word : words.item) word = shuffle(word);
  T other;
  memcpy(static_cast<void*>(&other), &words, sizeof(T));
  return other;
}

template <typename T>
__device__ T ShuffleXor(const T& value, int distance) {
  return ShuffleWords(value,
                      [&](uint32_t word) { return __shfl_xor_sync(kWholeWarp, word, distance); });
}

template <typename T>
__device__ T ShuffleUp(const T& value, int distance) {
  return ShuffleWords(value,
                      [&](uint32_t word) { return __shfl_up_sync(kWholeWarp, word, distance); });
}

template <typename T>
__device__ T ShuffleFrom(const T& value, int lane) {
  return ShuffleWords(value, [&](uint32_t word) { return __shfl_sync(kWholeWarp, word, lane); });
}

template <typename T>
__device__ T* ShuffleFrom(T* pointer, int lane) {
  return reinterpret_cast<T*>(__shfl_sync(kWholeWarp, reinterpret_cast<uintptr_t>(pointer), lane));
}

}  // namespace mshadow::detail
