// A program in the manner of mshadow's clients: its headers, its macros, and its older forms. Every
// standard name here comes from the implicit includes.
#ifdef DMLC_FIRST
#include <dmlc/logging.h>
#endif

#include <mshadow/base.h>
#include <mshadow/dot_engine-inl.h>
#include <mshadow/extension.h>
#include <mshadow/extension/slice.h>
#include <mshadow/extension/take.h>
#include <mshadow/half2.h>
#include <mshadow/packet-inl.h>
#include <mshadow/random.h>
#include <mshadow/tensor.h>
#include <mshadow/tensor_container.h>

#ifdef DMLC_LAST
#include <dmlc/logging.h>
#endif
#ifdef __CUDACC__
#include <mshadow/cuda/reduce.cuh>
#include <mshadow/cuda/tensor_gpu-inl.cuh>
#endif

using namespace mshadow;
using namespace mshadow::expr;

#ifdef INDEX_IS
static_assert(std::is_same_v<index_t, INDEX_IS>);
#endif

namespace client {

// It hides the library's own, as frameworks do.
template <typename Key, typename Value>
int SortByKey(Tensor<cpu, 1, Key> /*keys*/, Tensor<cpu, 1, Value> /*values*/,
              bool /*ascend*/ = true) {
  return 1;
}

struct MemoryFile : utils::IStream {
  size_t Read(void* data, size_t bytes) override {
    return text.read(static_cast<char*>(data), bytes).gcount();
  }
  void Write(const void* data, size_t bytes) override {
    text.write(static_cast<const char*>(data), bytes);
  }
  std::stringstream text;
};

std::string Thrown(const std::function<void()>& action) {
  try {
    action();
  } catch (const dmlc::Error& error) {
    return error.what();
  }
  return "";
}

void ExpectThrown(const std::string& part, const std::function<void()>& action) {
  const std::string message = Thrown(action);
  if (message.find(part) == std::string::npos)
    throw std::logic_error("no " + part + " in: " + message);
}

void Macros() {
  int evaluations = 0;
  CHECK_EQ(++evaluations, 1) << ++evaluations;
  CHECK(evaluations == 1 && isnan(NAN)) << ++evaluations;
  DCHECK_LE(evaluations, 1);
  CHECK_GE(*CHECK_NOTNULL(&evaluations), 1);
  const char* const nothing = nullptr;
  CHECK_NE(&evaluations, NULL);
  CHECK_EQ(NULL, nothing);
  ExpectThrown("NULL vs. NULL", [&] { CHECK_NE(nothing, 0); });
  ExpectThrown("stop", [] { LOG_IF(QFATAL, kPi > 3) << "stop"; });
  ExpectThrown("1 vs. 0", [&] { CHECK_LT(evaluations, 0); });
  ExpectThrown("because 7", [&] { CHECK(evaluations == 0) << "because " << 7; });
  ExpectThrown("stop", [] { LOG(FATAL) << "stop"; });
  ExpectThrown("flag 7", [] { MSHADOW_REAL_TYPE_SWITCH(kBool, DType, {}) });
  if (sizeof(index_t) == 4) ExpectThrown("(65536,65536)", [] { Shape2(65536, 65536).Size(); });
  MSHADOW_CATCH_ERROR(LOG(FATAL) << "an error that is meant to be ignored");
}

template <typename xpu, int dim>
float Total(const Tensor<xpu, dim>& tensor) {
  TensorContainer<cpu, dim> host(tensor.shape_);
  Copy(host, tensor);
  const Tensor<cpu, 2> rows = host.FlatTo2D();
  float total = 0;
  for (index_t y = 0; y < rows.size(0); ++y) {
    for (index_t x = 0; x < rows.size(1); ++x) total += rows[y][x];
  }
  return total;
}

template <typename xpu>
void PairsOfHalves() {
  using Pair = mshadow::half::half2_t;
  MSHADOW_TYPE_SWITCH_WITH_HALF2(kFloat16, DType, { CHECK_EQ(DataType<DType>::kLanes, 2); })
  TensorContainer<xpu, 1, Pair> pairs(Shape1(9), Pair(1.F, 2.F));
  pairs += pairs * pairs / scalar(Pair(2));
  TensorContainer<cpu, 1, Pair> host(pairs.shape_);
  Copy(host, pairs);
  CHECK(host[8] == Pair(1.5F, 4.F) && -host[8] % Pair(3) == Pair(-1.5F, -1.F));
}

template <typename xpu>
void Layers() {
  InitTensorEngine<xpu>();
  Stream<xpu>* stream = NewStream<xpu>();
  Tensor<xpu, 4> images = NewTensor<xpu, float>(Shape4(2, 1, 4, 4), 1.F, stream);
  TensorContainer<xpu, 2> columns(Shape2(4, 18)), weights(Shape2(1, 4)), out(Shape2(1, 18));
  TensorContainer<xpu, 4> pooled(Shape4(2, 1, 2, 2));

  Random<xpu> random(0);
  random.SampleGaussian(&weights, 0, 0.01F);
  weights = weights * 0 + (random.uniform(weights.shape_) * 0 + 2);
  columns = unpack_patch2col(images, 2, 2, 1);
  out = dot(weights, columns);
  CHECK_EQ(Total(out), 144);
  images = pack_col2patch(columns, images.shape_, 2, 2, 1);
  pooled = pool<red::maximum>(images, pooled[0][0].shape_, 2, 2, 2);
  images = crop(unpool<red::maximum>(pad(images, 0), pooled, pooled, 2, 2, 2), images[0][0].shape_);
  pooled = chpool<red::sum>(swapaxis<3, 2>(mirror(pooled)), 1) +
           concat<0>(slice<0>(pooled, 0, 1), slice<0>(pooled, 1, 2));
  CHECK_EQ(Total(images), 32);
  CHECK_EQ(Total(pooled), 64);

  TensorContainer<xpu, 1> labels(Shape1(4), 1.F), ids(Shape1(4));
  Softmax(columns, columns);
  SoftmaxGrad(columns, columns, labels);
  CHECK_LT(std::abs(Total(columns)), 1e-5);
  ids = range<float>(4, 0, -1);
  mshadow::SortByKey(ids, labels);
  labels += sumall_except_dim<0>(columns) * 0.5F;
  AddTakeGrad(out, ids, columns * 0 + 1);

  MemoryFile file;
  out.SaveBinary(file);
  CHECK_EQ(file.text.str().size(), 2 * sizeof(index_t) + 18 * sizeof(float));
  weights.LoadBinary(static_cast<utils::IStream&>(file));
  CHECK_EQ(Total(weights), 144 + 72);
  ExpectThrown("(1,18) and (4,18)", [&] { out += out + columns; });

  FreeSpace(&images);
  DeleteStream(stream);
  ShutdownTensorEngine<xpu>();
}

#ifdef __CUDACC__
__global__ void SumThreads(Tensor<gpu, 1> out) {
  __shared__ float items[mshadow::cuda::kBaseThreadNum];
  items[threadIdx.x] = threadIdx.x;
  mshadow::cuda::Reduce1D<red::sum, mshadow::cuda::kBaseThreadBits>(items);
  // The partial sums that are left past the first item must not count.
  mshadow::cuda::Reduce1DNotAlign<red::sum, mshadow::cuda::kBaseThreadBits>(items, 1);
  if (threadIdx.x == 0) out[0] = items[0];
}

void Kernel() {
  using namespace mshadow::cuda;
  TensorContainer<gpu, 1> out(Shape1(1));
  CheckLaunchParam(dim3(kMaxGridDim), dim3(kBaseThreadNum), "SumThreads");
  SumThreads<<<1, kBaseThreadNum, 0, Stream<gpu>::GetStream(out.stream_)>>>(out);
  MSHADOW_CUDA_POST_KERNEL_CHECK(SumThreads);
  CHECK_EQ(Total(out), 255 * 128);
  ExpectThrown("too large", [] { CheckLaunchParam(dim3(kMaxGridDim + 1), dim3(1)); });
  ExpectThrown("cudaSetDevice(-1)", [] { MSHADOW_CUDA_CALL(cudaSetDevice(-1)); });
}
#endif

bool HidesSort() { return SortByKey(Tensor<cpu, 1>(), Tensor<cpu, 1, int>()) == 1; }

}  // namespace client

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test, as it should.
  client::Macros();
  client::Layers<cpu>();
  client::PairsOfHalves<cpu>();
#ifdef __CUDACC__
  if (DeviceCount<gpu>() > 0) {
    client::Layers<gpu>();
    client::PairsOfHalves<gpu>();
    client::Kernel();
  }
#elif MSHADOW_GPU_STUBS
  client::ExpectThrown("MSHADOW_USE_CUDA=0", client::Layers<gpu>);
#endif
  return client::HidesSort() ? 0 : 1;
}
