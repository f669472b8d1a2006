/// \file
/// Element types as numbers, and the switches that turn a number back into a type.
#pragma once

#include "device.h"
#include "number.h"

#if MSHADOW_USE_CUDA && MSHADOW_USE_CUDNN
#include <cudnn.h>
#endif

namespace mshadow {

/// The number of each element type.
enum TypeFlag {
  kFloat32 = 0,   ///< `float`
  kFloat64 = 1,   ///< `double`
  kFloat16 = 2,   ///< `half::half_t`
  kUint8 = 3,     ///< `uint8_t`
  kInt32 = 4,     ///< `int32_t`
  kInt8 = 5,      ///< `int8_t`
  kInt64 = 6,     ///< `int64_t`
  kBool = 7,      ///< `bool`
  kInt16 = 8,     ///< `int16_t`
  kUint16 = 9,    ///< `uint16_t`
  kUint32 = 10,   ///< `uint32_t`
  kUint64 = 11,   ///< `uint64_t`
  kBfloat16 = 12  ///< `bfloat::bf16_t`
};

/// What is known of an element type: its TypeFlag `kFlag`, and `kLanes`, which is 1. With CUDA
/// there is `kCudaFlag`, and with cuDNN `kCudnnFlag` and `ScaleType`, for the types that it has.
template <typename DType>
struct DataType;

/// \cond
namespace detail {

template <typename DType>
struct CudnnType {};

#if MSHADOW_USE_CUDA && MSHADOW_USE_CUDNN
template <cudnnDataType_t flag, typename Scale>
struct InCudnn {
  static constexpr cudnnDataType_t kCudnnFlag = flag;
  using ScaleType = Scale;
};

// clang-format off
template <> struct CudnnType<float> : InCudnn<CUDNN_DATA_FLOAT, float> {};
template <> struct CudnnType<double> : InCudnn<CUDNN_DATA_DOUBLE, double> {};
template <> struct CudnnType<half::half_t> : InCudnn<CUDNN_DATA_HALF, float> {};
template <> struct CudnnType<bfloat::bf16_t> : InCudnn<CUDNN_DATA_BFLOAT16, float> {};
template <> struct CudnnType<uint8_t> : InCudnn<CUDNN_DATA_UINT8, uint8_t> {};
template <> struct CudnnType<int8_t> : InCudnn<CUDNN_DATA_INT8, int8_t> {};
template <> struct CudnnType<int32_t> : InCudnn<CUDNN_DATA_INT32, int32_t> {};
// clang-format on
#endif

}  // namespace detail

#if MSHADOW_USE_CUDA
#define MSHADOW_CUDA_FLAG(flag) static constexpr cudaDataType_t kCudaFlag = flag;
#else
#define MSHADOW_CUDA_FLAG(flag)
#endif

#define MSHADOW_DATA_TYPE(Type, flag, cuda_flag, name) \
  template <>                                          \
  struct DataType<Type> : detail::CudnnType<Type> {    \
    static constexpr int kFlag = flag;                 \
    static constexpr int kLanes = 1;                   \
    static constexpr const char* kName = name;         \
    MSHADOW_CUDA_FLAG(cuda_flag)                       \
  }
MSHADOW_DATA_TYPE(float, kFloat32, CUDA_R_32F, "float");
MSHADOW_DATA_TYPE(double, kFloat64, CUDA_R_64F, "double");
MSHADOW_DATA_TYPE(half::half_t, kFloat16, CUDA_R_16F, "half");
MSHADOW_DATA_TYPE(bfloat::bf16_t, kBfloat16, CUDA_R_16BF, "bfloat16");
MSHADOW_DATA_TYPE(bool, kBool, CUDA_R_8U, "bool");
MSHADOW_DATA_TYPE(int8_t, kInt8, CUDA_R_8I, "char");
MSHADOW_DATA_TYPE(int16_t, kInt16, CUDA_R_16I, "short");
MSHADOW_DATA_TYPE(int32_t, kInt32, CUDA_R_32I, "int");
MSHADOW_DATA_TYPE(int64_t, kInt64, CUDA_R_64I, "long long");
MSHADOW_DATA_TYPE(uint8_t, kUint8, CUDA_R_8U, "unsigned char");
MSHADOW_DATA_TYPE(uint16_t, kUint16, CUDA_R_16U, "unsigned short");
MSHADOW_DATA_TYPE(uint32_t, kUint32, CUDA_R_32U, "unsigned int");
MSHADOW_DATA_TYPE(uint64_t, kUint64, CUDA_R_64U, "unsigned long long");
#undef MSHADOW_DATA_TYPE
#undef MSHADOW_CUDA_FLAG

// The body travels as variadic arguments, so it may hold commas; `break` leaves the switch.
#define MSHADOW_SWITCH_ON(flag, name, ...)                                     \
  switch (const int mshadow_flag = static_cast<int>(flag)) {                   \
    __VA_ARGS__                                                                \
    default:                                                                   \
      ::mshadow::detail::Fail(name, "it has no case for flag ", mshadow_flag); \
  }
#define MSHADOW_CASE(Type, DType, ...)     \
  case ::mshadow::DataType<Type>::kFlag: { \
    using DType [[maybe_unused]] = Type;   \
    {                                      \
      __VA_ARGS__                          \
    }                                      \
  } break;
#define MSHADOW_CASES_WIDE(...) MSHADOW_CASE(float, __VA_ARGS__) MSHADOW_CASE(double, __VA_ARGS__)
#define MSHADOW_CASES_REAL(...) \
  MSHADOW_CASES_WIDE(__VA_ARGS__) MSHADOW_CASE(::mshadow::half::half_t, __VA_ARGS__)
#define MSHADOW_CASES_COMMON(...)           \
  MSHADOW_CASES_REAL(__VA_ARGS__)           \
  MSHADOW_CASE(::std::uint8_t, __VA_ARGS__) \
  MSHADOW_CASE(::std::int8_t, __VA_ARGS__)  \
  MSHADOW_CASE(::std::int32_t, __VA_ARGS__) MSHADOW_CASE(::std::int64_t, __VA_ARGS__)
#define MSHADOW_CASE_BFLOAT(...) MSHADOW_CASE(::mshadow::bfloat::bf16_t, __VA_ARGS__)
#define MSHADOW_CASES_ALL(...)               \
  MSHADOW_CASES_COMMON(__VA_ARGS__)          \
  MSHADOW_CASE_BFLOAT(__VA_ARGS__)           \
  MSHADOW_CASE(::std::int16_t, __VA_ARGS__)  \
  MSHADOW_CASE(::std::uint16_t, __VA_ARGS__) \
  MSHADOW_CASE(::std::uint32_t, __VA_ARGS__) MSHADOW_CASE(::std::uint64_t, __VA_ARGS__)
// Clients' kernels were never written for bfloat16.
#ifdef __CUDACC__
#define MSHADOW_CASE_HOST_BFLOAT(...)
#else
#define MSHADOW_CASE_HOST_BFLOAT(...) MSHADOW_CASE_BFLOAT(__VA_ARGS__)
#endif
/// \endcond

/// `MSHADOW_TYPE_SWITCH(flag, DType, body)` runs `body` with `DType` bound to the type of `flag`:
/// float, double, half, uint8, int8, int32, int64 or, outside nvcc, bfloat16. Like every switch, it
/// throws Error for any other flag.
#define MSHADOW_TYPE_SWITCH(flag, ...)           \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_TYPE_SWITCH", \
                    MSHADOW_CASES_COMMON(__VA_ARGS__) MSHADOW_CASE_HOST_BFLOAT(__VA_ARGS__))

/// A switch over the types of MSHADOW_TYPE_SWITCH, bfloat16 and bool.
#define MSHADOW_TYPE_SWITCH_WITH_BOOL(flag, ...)                                       \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_TYPE_SWITCH_WITH_BOOL",                             \
                    MSHADOW_CASES_COMMON(__VA_ARGS__) MSHADOW_CASE_BFLOAT(__VA_ARGS__) \
                        MSHADOW_CASE(bool, __VA_ARGS__))

/// A switch over every type but bool.
#define MSHADOW_TYPE_SWITCH_EXT(flag, ...) \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_TYPE_SWITCH_EXT", MSHADOW_CASES_ALL(__VA_ARGS__))

/// A switch over every type.
#define MSHADOW_TYPE_SWITCH_EXT_WITH_BOOL(flag, ...)           \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_TYPE_SWITCH_EXT_WITH_BOOL", \
                    MSHADOW_CASES_ALL(__VA_ARGS__) MSHADOW_CASE(bool, __VA_ARGS__))

/// A switch over float and double.
#define MSHADOW_SGL_DBL_TYPE_SWITCH(flag, ...) \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_SGL_DBL_TYPE_SWITCH", MSHADOW_CASES_WIDE(__VA_ARGS__))

/// A switch over float, double and half.
#define MSHADOW_REAL_TYPE_SWITCH(flag, ...) \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_REAL_TYPE_SWITCH", MSHADOW_CASES_REAL(__VA_ARGS__))

/// A switch over float, double, half and, outside nvcc, bfloat16, which also binds `Acc` to the
/// type in which they are summed.
#define MSHADOW_REAL_TYPE_SWITCH_EX(flag, DType, Acc, ...)                                   \
  MSHADOW_SWITCH_ON(                                                                         \
      flag, "MSHADOW_REAL_TYPE_SWITCH_EX",                                                   \
      MSHADOW_CASES_REAL(DType,                                                              \
                         using Acc [[maybe_unused]] = ::mshadow::detail::Accumulator<DType>; \
                         {__VA_ARGS__})                                                      \
          MSHADOW_CASE_HOST_BFLOAT(DType, using Acc [[maybe_unused]] = float; {__VA_ARGS__}))

/// A switch over int64 alone.
#define MSHADOW_IDX_TYPE_SWITCH(flag, ...) \
  MSHADOW_SWITCH_ON(flag, "MSHADOW_IDX_TYPE_SWITCH", MSHADOW_CASE(::std::int64_t, __VA_ARGS__))

/// The flag of `default_real_t`.
inline constexpr int default_type_flag = DataType<default_real_t>::kFlag;

/// The flag of `lapack_index_t`.
inline constexpr int index_type_flag = DataType<lapack_index_t>::kFlag;

/// The bytes in an element of this type.
/// \throws Error if `flag` is no TypeFlag.
inline size_t mshadow_sizeof(int flag) {
  MSHADOW_TYPE_SWITCH_EXT_WITH_BOOL(flag, DType, return sizeof(DType);)
}

/// The type's name as C spells it: "half", "char", "long long".
/// \throws Error if `flag` is no TypeFlag.
inline std::string dtype_string(int flag) {
  MSHADOW_TYPE_SWITCH_EXT_WITH_BOOL(flag, DType, return DataType<DType>::kName;)
}

}  // namespace mshadow
