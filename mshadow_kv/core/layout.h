/// \file
/// The orders in which the axes of a batch of images may lie.
#pragma once

#include <vector>

#include "shape.h"
#include "type_flag.h"

namespace mshadow {

/// Axes from the outermost: N is the batch, C the channel, and D, H and W are depth, height, width.
enum LayoutFlag {
  kUNKNOWN = -1,  ///< No layout.
  kNCHW = 0,      ///< Images, channels first.
  kNHWC,          ///< Images, channels last.
  kCHWN,          ///< Images, batch last.
  kNCW = 8,       ///< Sequences, channels first.
  kNWC,           ///< Sequences, channels last.
  kCWN,           ///< Sequences, batch last.
  kNCDHW = 32,    ///< Volumes, channels first.
  kNDHWC,         ///< Volumes, channels last.
  kCDHWN          ///< Volumes, batch last.
};

inline constexpr int default_layout = kNCHW;      ///< The usual layout of images.
inline constexpr int default_layout_5d = kNCDHW;  ///< The usual layout of volumes.

namespace detail {

struct NamedLayout {
  LayoutFlag flag;
  const char* axes;
};

inline constexpr NamedLayout kLayouts[] = {
    {kUNKNOWN, ""}, {kNCHW, "NCHW"}, {kNHWC, "NHWC"},   {kCHWN, "CHWN"},   {kNCW, "NCW"},
    {kNWC, "NWC"},  {kCWN, "CWN"},   {kNCDHW, "NCDHW"}, {kNDHWC, "NDHWC"}, {kCDHWN, "CDHWN"}};

}  // namespace detail

/// The layout with this name, such as "NCHW", or kUNKNOWN.
inline LayoutFlag layoutFlag(const std::string& name) {
  for (const detail::NamedLayout& layout : detail::kLayouts) {
    if (name == layout.axes) return layout.flag;
  }
  return kUNKNOWN;
}

/// The name of a layout; empty for kUNKNOWN.
/// \throws Error if `flag` is no layout.
inline std::string toString(LayoutFlag flag) {
  for (const detail::NamedLayout& layout : detail::kLayouts) {
    if (flag == layout.flag) return layout.axes;
  }
  detail::Fail("toString", static_cast<int>(flag), " is no layout");
}

/// What is known of a layout.
template <int layout>
struct LayoutType {
  /// Its number of axes.
  static constexpr index_t kNdim = layout >= kNCDHW ? 5 : layout >= kNCW ? 3 : 4;
#if MSHADOW_USE_CUDA && MSHADOW_USE_CUDNN
  static constexpr cudnnTensorFormat_t kCudnnFlag =
      layout == kNWC || layout == kNHWC || layout == kNDHWC ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
#else
  /// Its `cudnnTensorFormat_t`, or -1 without cuDNN.
  static constexpr int kCudnnFlag = -1;
#endif
};

/// The axes with which expr::transpose() takes data from one layout to another.
/// \throws Error unless both are layouts of the same axes.
template <typename Axis>
std::vector<Axis> getTranspAxes(LayoutFlag from, LayoutFlag to) {
  const std::string source = toString(from), target = toString(to);
  detail::Require(!source.empty() && source.size() == target.size(), "layout", "cannot convert \"",
                  source, "\" to \"", target, "\"");
  std::vector<Axis> axes;
  for (const char axis : target) axes.push_back(static_cast<Axis>(source.find(axis)));
  return axes;
}

/// A shape in layout `from`, in the order of layout `to`.
/// \throws Error unless both are layouts of `dim` axes.
template <int dim>
Shape<dim> ConvertLayout(const Shape<dim>& shape, int from, int to) {
  const auto axes = getTranspAxes<int>(static_cast<LayoutFlag>(from), static_cast<LayoutFlag>(to));
  detail::Require(axes.size() == dim, "ConvertLayout", "shape ", shape, " is not of layout ",
                  toString(static_cast<LayoutFlag>(from)));
  Shape<dim> converted{};
  for (int i = 0; i < dim; ++i) converted[i] = shape[axes[i]];
  return converted;
}

}  // namespace mshadow

/// \cond
#define MSHADOW_LAYOUT_CASE(flag, Layout, ...)               \
  case ::mshadow::flag: {                                    \
    [[maybe_unused]] constexpr int Layout = ::mshadow::flag; \
    {                                                        \
      __VA_ARGS__                                            \
    }                                                        \
  } break;
/// \endcond

/// `MSHADOW_LAYOUT_SWITCH(flag, Layout, body)` runs `body` with the constant `Layout` equal to
/// `flag`: kNCHW, kNHWC, kNCDHW or kNDHWC. It throws Error for any other.
#define MSHADOW_LAYOUT_SWITCH(flag, ...)                                              \
  MSHADOW_SWITCH_ON(                                                                  \
      flag, "MSHADOW_LAYOUT_SWITCH",                                                  \
      MSHADOW_LAYOUT_CASE(kNCHW, __VA_ARGS__) MSHADOW_LAYOUT_CASE(kNHWC, __VA_ARGS__) \
          MSHADOW_LAYOUT_CASE(kNCDHW, __VA_ARGS__) MSHADOW_LAYOUT_CASE(kNDHWC, __VA_ARGS__))
