// What a runtime needs in order to run a quantized model fast and right. Each has a file here.
#pragma once

#include <string_view>
#include <vector>

#include "graph/model.h"
#include "onnxq/scheme.h"
#include "target/costs.h"

namespace onnxq {

/// Which operators get Q/DQ pairs.
enum class Coverage {
  /// The inputs of layers, and the skip input of a residual Add.
  layer_inputs,
  /// Layers, and operators with an integer kernel on a path from one layer to another.
  regions,
  everything,
};

/// The ways in which a layer can run.
enum class Form {
  integer,   ///< On codes of its weight and of its input, whose range was calibrated.
  dynamic,   ///< The same, but its input's range is measured on every run.
  blocks4,   ///< On a float input, with a scale for each block of 4-bit weights.
  blocks8,   ///< The same with 8-bit weights.
  stored,    ///< In float, with weights that are stored as codes.
  floating,  ///< In float, with float weights.
};

constexpr bool has_blocks(Form form) { return form == Form::blocks4 || form == Form::blocks8; }

/// Why a kernel cannot run this node; empty if it can. `codes` is the type of the activations.
using Obstacle = std::string_view (*)(const Model& model, const Node& node, DataType codes);

/// A form in which a target runs some operators. Every target runs every operator in float.
struct Kernels {
  Form form = Form::integer;
  std::vector<std::string_view> operators;
  Obstacle obstacle = nullptr;
};

struct Target {
  TargetName name = TargetName::ort_cpu;
  std::vector<Kernels> kernels;
  Costs costs = estimated_costs();
  /// It has operators that read codes themselves: the QLinear ones, MatMulInteger and MatMulNBits.
  bool has_integer_operators = false;
  /// It has the Q and DQ of com.microsoft.
  bool has_contrib_pairs = false;
  /// It gives an integer kernel to whatever lies between a DQ and a Q, even if that was meant to stay
  /// float, and to no Conv that lacks the Q. Others take a layer's integers from its inputs alone.
  bool fuses_between_pairs = false;
  /// A DQ may have another scale or zero point than its Q, which multiplies or adds for free.
  bool rereads_codes = false;
  /// It computes Cast, Mul and Transpose of constants once, when it loads the model.
  bool folds_constants = false;
  /// It has no kernel for Mul and Add by channel, which are therefore spelled as depthwise Convs.
  bool convolves_channel_maps = false;
  /// The first of each is the default.
  std::vector<DataType> activation_types;
  std::vector<DataType> weight_types;
  std::vector<int> block_sizes;
  Coverage coverage = Coverage::regions;
  /// Without VNNI, x86 adds pairs of uint8 * int8 products in a saturating int16, and 2 * 255 * 64
  /// is the most that fits.
  bool saturates = false;
  /// x86 runs int8 activations only by rewriting them to uint8.
  bool rewrites_signed_activations = false;
  bool symmetric_only = false;
  /// Integer constants must be 4 or 8 bits and go straight into a DequantizeLinear.
  bool only_dequantizes_weights = false;
  /// A product takes unsigned operands with one scale each, of which one at most has 16 bits.
  bool plain_products = false;
  bool shares_concat_scale = false;
  bool static_graph = false;
  /// Sigmoid and Tanh write 16 bits at scales that are powers of two.
  bool fixed_wide_outputs = false;
  float least_range = 0;
  /// Thinner layers gain nothing from integers.
  size_t fewest_channels = 0;
};

const Target& target_named(TargetName name);

/// The row for the node's operator in this form; null if there is none.
const Kernels* find_kernel(const Target& target, Form form, const Node& node);

/// Why the target cannot run the node in this form; empty if it can.
std::string_view obstacle_to(const Target& target, Form form, const Model& model, const Node& node, DataType codes = DataType::uint8);

}  // namespace onnxq
