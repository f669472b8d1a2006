// What every suite shares. Each test file is compiled twice: by the host compiler, where `xpu` is
// `cpu`, and by nvcc, where it is `gpu`.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "mshadow_kv/exec/probe.h"
#include "mshadow_kv/tensor.h"

namespace test {

using namespace mshadow;
using namespace mshadow::expr;
using bfloat::bf16_t;
using mshadow::half::half_t;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

#ifdef __CUDACC__
using xpu = gpu;
#else
using xpu = cpu;
#endif

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT(::test::ErrorOf([&] { statement; }), ::testing::HasSubstr(text))

inline std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

enum class Layout { kContiguous, kPadded, kUnaligned };
inline constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kPadded, Layout::kUnaligned};

// Hands out memory that reads as NaN, counts it, and fails on request.
class TestAllocator : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    const bool fails = fail_in == 0;
    if (fail_in >= 0) --fail_in;
    if (fails) return nullptr;
    Tensor<xpu, 1, uint8_t> memory(Shape1(static_cast<index_t>(bytes)));
    AllocSpace(&memory);
    if (poison) {
#ifdef __CUDACC__
      const detail::RelaxedCapture relaxed;
#endif
      memory = 0xff;
      DefaultStream<xpu>()->Wait();
    }
    ++allocations;
    ++live;
    return memory.dptr_;
  }
  void Free(void* data) noexcept override {
    Tensor<xpu, 1, uint8_t> memory(static_cast<uint8_t*>(data), Shape1(1));
    FreeSpace(&memory);
    --live;
  }

  bool poison = true;
  int fail_in = -1;
  std::atomic<int> allocations = 0;
  std::atomic<int> live = 0;
};

// A stream that does not synchronise with any other.
class TestStream {
 public:
#ifdef __CUDACC__
  explicit TestStream(Allocator* allocator = nullptr) : stream_(Create(), allocator) {}
  ~TestStream() {
    cudaStreamSynchronize(stream_.stream_);
    cudaStreamDestroy(stream_.stream_);
  }
  static cudaStream_t Create() {
    cudaStream_t stream = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    return stream;
  }
#else
  explicit TestStream(Allocator* allocator = nullptr) : stream_(allocator) {}
#endif
  Stream<xpu>* get() { return &stream_; }

 private:
  Stream<xpu> stream_;
};

// Calls recorded once and run later: a CUDA graph on the GPU, the function itself on the CPU.
class Recording {
 public:
#ifdef __CUDACC__
  Recording(Stream<gpu>* stream, const std::function<void()>& calls) : stream_(stream) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(stream->stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_EQ(ErrorOf(calls), "no error");
    EXPECT_EQ(cudaStreamEndCapture(stream->stream_, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&exec, graph), cudaSuccess);
    cudaGraphDestroy(graph);
    const std::shared_ptr<CUgraphExec_st> owner(exec, cudaGraphExecDestroy);
    replay_ = [=](Stream<gpu>* on) {
      EXPECT_EQ(cudaGraphLaunch(owner.get(), on->stream_), cudaSuccess);
    };
  }
#else
  Recording(Stream<cpu>* stream, const std::function<void()>& calls)
      : stream_(stream), replay_([=](Stream<cpu>* /*on*/) { calls(); }) {}
#endif
  void Replay() const { replay_(stream_); }
  void ReplayOn(Stream<xpu>* other) const { replay_(other); }

 private:
  Stream<xpu>* stream_;
  std::function<void(Stream<xpu>*)> replay_;
};

// std::vector, without the packed form of bool.
template <typename T>
using Host = std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

template <typename T>
std::vector<uint64_t> Bits(const std::vector<T>& items) {
  std::vector<uint64_t> bits(items.size());
  for (size_t i = 0; i < items.size(); ++i) std::memcpy(&bits[i], &items[i], sizeof(T));
  return bits;
}

// The T that is nearest to `value`, with ties to even. A cast would truncate a bfloat16.
template <typename T, typename Real>
T Nearest(Real value) {
  if constexpr (std::is_same_v<T, bf16_t>) {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return T(std::ldexp(std::nearbyint(fraction * 256) / 256, exponent));
  } else {
    return static_cast<T>(value);
  }
}

// `f(i)` as a T, for i in [0, n).
template <typename T, typename Function>
std::vector<T> Tabulate(int64_t n, const Function& f) {
  std::vector<T> items(n);
  for (int64_t i = 0; i < n; ++i) items[i] = static_cast<T>(f(i));
  return items;
}

template <typename T>
std::vector<T> Iota(int64_t n) {
  return Tabulate<T>(n, [](int64_t i) { return i; });
}

// While one lives, every new table and map has the hash function of KeyWithHash().
struct KnownSalt {
  static constexpr uint32_t kSalt = 0x7f4a7c15;
  KnownSalt() { detail::Hasher::forced_salt = kSalt; }
  ~KnownSalt() { detail::Hasher::forced_salt = 0; }
};

template <typename Key>
Key KeyWithHash(detail::BitsOf<Key> hash) {
  return detail::Hasher{KnownSalt::kSalt}.KeyOf<Key>(hash);
}

// Cases too large for a sanitizer, or for a small machine, run where this is set.
inline bool RunLargeCases() { return std::getenv("MSHADOW_TEST_LARGE") != nullptr; }

// Set under a tool as slow as racecheck.
inline bool RunBriefly() { return std::getenv("MSHADOW_TEST_BRIEF") != nullptr; }

// `n` rounds of a loop, or then a tenth of them.
inline int Rounds(int n) { return RunBriefly() ? n / 10 + 1 : n; }

class DeviceTest : public testing::Test {
 protected:
  void SetUp() override {
    if (DeviceCount<xpu>() == 0) GTEST_SKIP() << "no GPU";
    stream_ = std::make_unique<TestStream>(&allocator_);
  }

  void TearDown() override {
    if (stream_ != nullptr) {
      EXPECT_EQ(ErrorOf([&] { Wait(); }), "no error");
    }
    FreeTensors();
  }

  Stream<xpu>* stream() const { return stream_->get(); }
  void Wait() const { stream()->Wait(); }

  // A tensor of all-ones bytes that lasts until FreeTensors(), which checks the bytes around it.
  template <typename T, int dim>
  Tensor<xpu, dim, T> Empty(const Shape<dim>& shape, Layout layout = Layout::kContiguous) {
    constexpr index_t kMargin = 64, kSize = sizeof(T);
    const Shape<2> flat = shape.FlatTo2D();
    const index_t stride = layout == Layout::kContiguous ? flat[1]
                           : layout == Layout::kPadded   ? flat[1] / 16 * 16 + 16
                                                         : flat[1] + 1;
    const index_t first = kMargin + (layout == Layout::kUnaligned ? kSize : 0);
    const auto bytes = NewTensor<xpu>(Shape1(first + flat[0] * stride * kSize + kMargin),
                                      uint8_t{0xff}, false, stream());
    owned_.push_back({bytes, first, flat[0], flat[1] * kSize, stride * kSize});
    return {reinterpret_cast<T*>(bytes.dptr_ + first), shape, stride, stream()};
  }

  template <typename T, int dim>
  Tensor<xpu, dim, T> Make(const Shape<dim>& shape, const std::vector<T>& items,
                           Layout layout = Layout::kContiguous) {
    const auto tensor = Empty<T>(shape, layout);
    Write(tensor, items);
    return tensor;
  }

  template <typename T>
  Tensor<xpu, 1, T> Make(const std::vector<T>& items, Layout layout = Layout::kContiguous) {
    return Make(Shape1(static_cast<index_t>(items.size())), items, layout);
  }

  template <typename T, int dim>
  Tensor<xpu, dim, T> Filled(const Shape<dim>& shape, T value,
                             Layout layout = Layout::kContiguous) {
    return Make(shape, std::vector<T>(shape.Size(), value), layout);
  }

  template <typename T, int dim>
  void Write(const Tensor<xpu, dim, T>& tensor, std::vector<T> items) const {
    ASSERT_EQ(static_cast<index_t>(items.size()), tensor.shape_.Size());
    Copy(tensor, Tensor<cpu, dim, T>(items.data(), tensor.shape_), stream());
    Wait();
  }

  template <typename T, int dim>
  Host<T> Read(const Tensor<xpu, dim, T>& tensor) const {
    Host<T> items(tensor.shape_.Size());
    Copy(Tensor<cpu, dim, T>(reinterpret_cast<T*>(items.data()), tensor.shape_), tensor, stream());
    Wait();
    return items;
  }

  template <typename E, typename T, int kind>
  std::vector<T> Evaluate(const Exp<E, T, kind>& e, Layout layout = Layout::kContiguous) {
    auto out = Empty<T>(ShapeCheck<ExpInfo<E>::kDim, E>::Check(e.self()), layout);
    out = e.self();
    return Read(out);
  }

  void FreeTensors() {
    for (Owned& tensor : owned_) {
      if (tensor.bytes.size(0) < kLargestChecked) {
        Host<uint8_t> bytes = Read(tensor.bytes);
        for (index_t y = 0; y < tensor.rows; ++y) {
          std::memset(&bytes[tensor.first + y * tensor.pitch], 0xff, tensor.width);
        }
        EXPECT_TRUE(bytes == Host<uint8_t>(bytes.size(), 0xff)) << "written outside a tensor";
      }
      FreeSpace(&tensor.bytes);
    }
    owned_.clear();
  }

  int64_t Uniform(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }

  // Whole numbers, so that sums of a few are exact in every type.
  template <typename T>
  std::vector<T> Integers(int64_t n, int64_t low, int64_t high) {
    return Tabulate<T>(n, [&](int64_t /*i*/) { return Uniform(low, high); });
  }

  template <typename T>
  std::vector<T> Reals(int64_t n) {
    return Tabulate<T>(n,
                       [&](int64_t /*i*/) { return std::normal_distribution<double>()(random_); });
  }

  // Ids below `rows`, of which the lowest are hot.
  template <typename T>
  std::vector<T> SkewedIds(int64_t n, int64_t rows) {
    return Tabulate<T>(n, [&](int64_t /*i*/) { return Uniform(0, rows - 1) >> Uniform(0, 12); });
  }

  TestAllocator allocator_;
  std::mt19937_64 random_{20240229};

 private:
  static constexpr index_t kLargestChecked = 1 << 26;

  struct Owned {
    Tensor<xpu, 1, uint8_t> bytes;
    index_t first, rows, width, pitch;
  };

  std::unique_ptr<TestStream> stream_;
  std::vector<Owned> owned_;
};

}  // namespace test
