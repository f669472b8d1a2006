// Fashion-MNIST, by Xiao, Rasul and Vollgraf of Zalando Research, from its gzipped IDX files.
#pragma once

#include <arpa/inet.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "mshadow_kv/tensor.h"

namespace convnet {

inline constexpr int kSide = 28, kPixels = kSide * kSide, kClasses = 10;

// Up to `most` items of the shape `item`, from a file of bytes.
inline std::vector<uint8_t> ReadIdx(const std::string& path, const std::vector<uint32_t>& item,
                                    uint32_t most) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr)
    throw std::runtime_error("cannot open " + path + "; `make setup` installs it");
  const auto read = [&](void* data, size_t bytes) {
    if (gzfread(data, 1, bytes, file.get()) != bytes)
      throw std::runtime_error(path + " is cut short or damaged");
  };
  const auto word = [&] {
    uint32_t big_endian = 0;
    read(&big_endian, sizeof(big_endian));
    return ntohl(big_endian);
  };
  constexpr uint32_t kOfBytes = 0x800;
  bool fits = word() == kOfBytes + 1 + item.size();
  size_t bytes = std::min(word(), most);
  for (const uint32_t extent : item) {
    fits = fits && word() == extent;
    bytes *= extent;
  }
  if (!fits) throw std::runtime_error(path + " is not an IDX file of the expected shape");
  std::vector<uint8_t> items(bytes);
  read(items.data(), bytes);
  return items;
}

template <typename xpu>
struct Images {
  mshadow::TensorContainer<xpu, 2, uint8_t> pixels;
  mshadow::TensorContainer<xpu, 1, uint8_t> labels;

  // `prefix` ends in "train" or "t10k".
  Images(const std::string& prefix, uint32_t most) {
    using namespace mshadow;
    auto images = ReadIdx(prefix + "-images-idx3-ubyte.gz", {kSide, kSide}, most);
    auto classes = ReadIdx(prefix + "-labels-idx1-ubyte.gz", {}, most);
    if (images.size() != classes.size() * kPixels)
      throw std::runtime_error(prefix + ": the images and the labels differ in number");
    labels.Resize(Shape1(static_cast<index_t>(classes.size())));
    pixels.Resize(Shape2(size(), kPixels));
    Copy(pixels, Tensor<cpu, 2, uint8_t>(images.data(), pixels.shape_));
    Copy(labels, Tensor<cpu, 1, uint8_t>(classes.data(), labels.shape_));
  }

  mshadow::index_t size() const { return labels.size(0); }
};

}  // namespace convnet
