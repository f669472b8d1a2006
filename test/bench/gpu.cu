#include "test/bench/gpu.cuh"

#include <thread>

namespace bench {
namespace {

constexpr int64_t kFlushFloats = 1 << 27;

__global__ void ReadAll(float4* data) {
  const float4 items = data[detail::GlobalThread()];
  if (items.x + items.y + items.z + items.w > 5)
    data->x = 0;  // Never, but the compiler cannot tell.
}

}  // namespace

double Time(const std::function<void()>& work, const std::function<void()>& prepare,
            Summary summary, bool empties_cache) {
  static const auto* const flush = new auto(Noisy<float>(Shape1(kFlushFloats)));
  // For a while after gigabytes are freed, the same kernels run up to a sixth slower.
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
  cudaEvent_t start = nullptr, stop = nullptr;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  const auto samples = Repeat([&] {
    prepare();
    if (empties_cache)
      ReadAll<<<kFlushFloats / 4 / 512, 512>>>(reinterpret_cast<float4*>(flush->dptr_));
    cudaEventRecord(start);
    work();
    cudaEventRecord(stop);
    DefaultStream<gpu>()->Wait();
    float milliseconds = 0;
    detail::CheckCuda(cudaEventElapsedTime(&milliseconds, start, stop), "Time");
    return milliseconds * 1e3;
  });
  cudaEventDestroy(start);
  cudaEventDestroy(stop);
  return summary(samples);
}

}  // namespace bench
