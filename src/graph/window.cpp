#include "graph/window.h"

namespace onnxq {

Window window_of(const Node& node, const Shape& input, Shape kernel) {
  const size_t axes = kernel.size();
  Window window{std::move(kernel), node.attribute("strides", Shape(axes, 1)),
                node.attribute("dilations", Shape(axes, 1))};
  const auto padding = node.attribute<std::string>("auto_pad", "NOTSET");
  const Shape pads = node.attribute("pads", Shape(2 * axes, 0));
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = input.at(axis + 2);
    const int64_t stride = window.strides.at(axis);
    int64_t total = pads.at(axis) + pads.at(axes + axis);
    int64_t before = pads[axis];
    if (padding.starts_with("SAME")) {
      const int64_t covered = ((size + stride - 1) / stride - 1) * stride + window.span(axis);
      total = std::max<int64_t>(covered - size, 0);
      before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    window.pads_before.push_back(before);
    window.outputs.push_back(std::max<int64_t>(size + total - window.span(axis) + stride, 0) /
                             stride);
  }
  return window;
}

}  // namespace onnxq
