// Trains a small convolutional network on Fashion-MNIST. `make convnet` runs it, on the GPU if
// there is one.
#include <CLI/CLI.hpp>

#include "guide/convnet/network.h"
#include "guide/tutorial.h"

namespace convnet {

struct same {
  MSHADOW_XINLINE static float Map(float a, float b) { return a == b ? 1 : 0; }
};

namespace {

struct Settings {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  uint32_t images = 60000;
  int epochs = 3;
};

constexpr index_t kBatch = 50;
constexpr float kFirstRate = 0.04F;

template <typename xpu>
float Accuracy(Network<xpu>& network, const Images<xpu>& test) {
  TensorContainer<xpu, 1> guesses(test.labels.shape_), right(Shape1(1));
  for (index_t begin = 0; begin < test.size(); begin += kBatch) {
    const index_t end = std::min(begin + kBatch, test.size());
    guesses.Slice(begin, end) =
        reduce_with_axis<red::maximum, true>(network.Predict(test.pixels.Slice(begin, end)), 1);
  }
  right = reduce_keepdim<red::sum, false>(F<same>(guesses, tcast<float>(test.labels)), 0);
  float count = 0;
  Copy(Tensor<cpu, 1>(&count, Shape1(1)), right);
  return count / test.size();
}

template <typename xpu>
void Train(xpu /*device*/, const Settings& settings) {
  const Images<xpu> train(settings.folder + "/train", settings.images),
      test(settings.folder + "/t10k", settings.images);
  std::cout << "training on the " << (xpu::kDevCPU ? "CPU" : "GPU") << '\n';
  Random<xpu> random(0);
  Network<xpu> network(random);
  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    for (index_t begin = 0; begin < train.size(); begin += kBatch) {
      const index_t end = std::min(begin + kBatch, train.size());
      const float progress = (epoch + static_cast<float>(begin) / train.size()) / settings.epochs;
      network.Predict(train.pixels.Slice(begin, end));
      network.Learn(train.labels.Slice(begin, end), kFirstRate * (1 - progress));
    }
    std::cout << "epoch " << epoch + 1 << ": test accuracy " << Accuracy(network, test) << '\n'
              << std::flush;
  }
}

}  // namespace
}  // namespace convnet

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the flags are well formed.
  convnet::Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.folder, "The folder of the four .gz files");
  app.add_option("--images", settings.images, "The most images to read from each set")
      ->check(CLI::Range(1, 1000000));
  app.add_option("--epochs", settings.epochs, "Passes over the training set")
      ->check(CLI::Range(1, 1000000));
  CLI11_PARSE(app, argc, argv);
  return OnTheBestDevice([&](auto device) { convnet::Train(device, settings); });
}
