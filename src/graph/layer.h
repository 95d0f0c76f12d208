// Weighted operators, described alike so that passes need not know each one's layout.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// A constant with fewer elements saves too little in 8 bits to be worth further nodes.
constexpr size_t kLargeWeight = 1024;

inline bool is_weighted(const Node& node) {
  return node.is_any({"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

/// A weighted operator whose second input is a float constant, and whose bias, if it has one, is a
/// float constant with a value per output channel.
struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  size_t in_channels = 0;
  size_t out_channels = 0;
  size_t groups = 1;
  /// The weight's axis of output channels. A ConvTranspose's spans one group only.
  int out_axis = 0;
  /// The channel axis of the input and of the output.
  int channel_axis = 1;
  /// Whether the weight is [in, out, ...] rather than [out, in, ...].
  bool inputs_first = false;

  bool is_depthwise() const {
    return groups > 1 && groups == in_channels && groups == out_channels;
  }
  /// A factor and a shift per channel, spelled as a Conv.
  bool is_channel_map() const { return is_depthwise() && kernel_size() == 1; }
  size_t kernel_size() const { return weight.size() * groups / (in_channels * out_channels); }
};

/// Nothing for a stacked or 1-D MatMul weight, or for shapes that do not agree.
std::optional<Layer> as_layer(const Model& model, const Node& node);

/// Calls `visit(offset, out_channel, in_channel)` for each run of `kernel_size()` weights.
template <class Visitor>
void for_each_kernel(const Layer& layer, const Visitor& visit) {
  const auto rows = static_cast<size_t>(layer.weight.shape[0]);
  const auto columns = static_cast<size_t>(layer.weight.shape[1]);
  const size_t kernel_size = layer.kernel_size();
  for (size_t row = 0; row < rows; ++row) {
    const size_t first_column = row / (rows / layer.groups) * columns;
    for (size_t i = 0; i < columns; ++i) {
      const size_t offset = (row * columns + i) * kernel_size;
      const size_t column = first_column + i;
      visit(offset, layer.inputs_first ? column : row, layer.inputs_first ? row : column);
    }
  }
}

/// The weight with each element multiplied by the factors of its channels. Either may be empty.
Tensor scaled_weight(const Layer& layer, std::span<const float> out_factors,
                     std::span<const float> in_factors = {});

/// The bias, or zeros.
std::vector<float> bias_values(const Layer& layer);

/// The bias with which the layer, reading x, gives what it now gives for x + shift.
std::vector<float> bias_after_shift(const Layer& layer, std::span<const float> shift);

/// For each constant that is the transpose of another in use, and for that other: one name for all.
NameMap<std::string> tied_weights(const Model& model);

/// Give the node a new weight or bias under a new name; other readers of the old one keep it.
void replace_weight(Model& model, Node& node, Tensor weight);
void replace_bias(Model& model, Node& node, std::vector<float> bias);

}  // namespace onnxq
