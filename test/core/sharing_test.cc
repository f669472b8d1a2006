// Threads, graphs and contexts that share one GPU. This file is built for the GPU alone.
#ifdef __CUDACC__
#include <thread>

#include "mshadow_kv/blas.h"
#include "mshadow_kv/random.h"
#include "mshadow_kv/sort.h"
#include "test/table/reference.h"

namespace test::sharing_test {
namespace {

class Sharing : public DeviceTest {
 protected:
  using Table = kv::HashTable<gpu, int64_t>;
  using Square = Tensor<gpu, 2>;

  Square Squared(float value) {
    const index_t side = RunBriefly() ? 256 : 2048;
    return Filled(Shape2(side, side), value);
  }

  // Each transpose in place goes through the scratch of `on`.
  static void Transpose(Square square, Stream<gpu>* on, int times) {
    square.set_stream(on);
    for (int i = 0; i < times; ++i) square = square.T();
  }

  void ExpectAll(const Square& square, float value) {
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    const auto items = Read(square);
    EXPECT_EQ(std::count(items.begin(), items.end(), value), square.shape_.Size());
  }
};

TEST_F(Sharing, ThreadsWithDefaultStreamsOfTheirOwnShareAStream) {
  Stream<gpu> shared(cudaStreamPerThread);
  const Square ones = Squared(1), twos = Squared(2);
  std::thread other([&] { Transpose(twos, &shared, Rounds(300)), shared.Wait(); });
  Transpose(ones, &shared, Rounds(300));
  other.join();
  ExpectAll(ones, 1), ExpectAll(twos, 2);
}

TEST_F(Sharing, GraphsOfOneStreamReplayBesideEachOtherAndItsCalls) {
  TestStream second, third;
  const Square ones = Squared(1), twos = Squared(2), threes = Squared(3);
  const Recording of_ones(stream(), [&] { Transpose(ones, stream(), 20); });
  const Recording of_twos(stream(), [&] { Transpose(twos, stream(), 20); });
  for (int i = 0; i < Rounds(20); ++i) {
    of_ones.ReplayOn(second.get());
    of_twos.ReplayOn(third.get());
    Transpose(threes, stream(), 20);
  }
  ExpectAll(ones, 1), ExpectAll(twos, 2), ExpectAll(threes, 3);
}

TEST_F(Sharing, TheScratchOfADestroyedGraphIsFreed) {
  const Square ones = Squared(1);
  for (int i = 0; i < 50; ++i) {
    Recording(stream(), [&] { Transpose(ones, stream(), 1); }).Replay();
    Wait();
  }
  EXPECT_LT(allocator_.live, 25);  // CUDA says that a graph is gone a little later.
}

TEST_F(Sharing, WhatIsDestroyedDuringACaptureDoesNotSpoilIt) {
  Stream<gpu>* own = NewStream<gpu>();
  auto table = std::make_unique<Table>(Options(8), own);
  auto random = std::make_unique<Random<gpu>>(1);
  auto rows = Filled(Shape2(8, 8), 0.F), product = Empty<float>(rows.shape_);
  product.set_stream(own);
  product = dot(rows, rows);
  random->SampleUniform(&product);
  table->Insert({Make(Iota<int64_t>(8)).dptr_, Shape1(8)}, product);
  const Recording add(stream(), [&] {
    rows += 1.F;
    own->Wait();
    table.reset(), random.reset(), DeleteStream(own);
  });
  add.Replay();
  ExpectAll(rows, 1);
}

TEST_F(Sharing, AHandleThatIsUsedAgainHasItsDefaults) {
  for (int i = 0; i < 2; ++i) {
    Stream<gpu>* own = NewStream<gpu>();
    cublasPointerMode_t mode{};
    ASSERT_EQ(cublasGetPointerMode(Stream<gpu>::GetBlasHandle(own), &mode), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(mode, CUBLAS_POINTER_MODE_HOST);
    cublasSetPointerMode(own->blas_handle_, CUBLAS_POINTER_MODE_DEVICE);
    DeleteStream(own);
  }
}

#if CUDA_VERSION >= 12050
#define ASSERT_DRIVER(name, ...) \
  ASSERT_EQ(detail::Driver::Find<decltype(name)>(#name)(__VA_ARGS__), CUDA_SUCCESS)

TEST_F(Sharing, InsertsAndSortsRunOnPartOfAGpu) {
  constexpr index_t kKeys = 1 << 18;
  auto keys = Make(Tabulate<int64_t>(kKeys, [](int64_t i) { return kKeys - 1 - i; }));
  const auto values = Make(Shape2(kKeys, 1), Iota<float>(kKeys)), out = Empty<float>(values.shape_);
  const auto positions = Make(Iota<int32_t>(kKeys));
  CUdevResource whole{}, part{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  CUstream green = nullptr;
  unsigned parts = 1;
  ASSERT_DRIVER(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  ASSERT_DRIVER(cuDevSmResourceSplitByCount, &part, &parts, &whole, nullptr, 0, 16);
  ASSERT_DRIVER(cuDevResourceGenerateDesc, &description, &part, 1);
  ASSERT_DRIVER(cuGreenCtxCreate, &context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  ASSERT_DRIVER(cuGreenCtxStreamCreate, &green, context, CU_STREAM_NON_BLOCKING, 0);
  {
    Stream<gpu> on_part(green, nullptr, 0);
    keys.set_stream(&on_part);
    Table table(Options(1), &on_part);
    table.Accumulate(keys, values);
    table.Find(keys, out);
    SortByKey(keys, positions);
    EXPECT_EQ(table.size(), kKeys);
  }
  EXPECT_EQ(Read(out), Iota<float>(kKeys));
  EXPECT_EQ(Read(keys), Iota<int64_t>(kKeys));
  EXPECT_EQ(cudaStreamDestroy(green), cudaSuccess);
  ASSERT_DRIVER(cuGreenCtxDestroy, context);
}
#endif

}  // namespace
}  // namespace test::sharing_test
#endif
