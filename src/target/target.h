// What a runtime needs in order to run a quantized model fast and right. Each has a file here.
#pragma once

#include <string_view>
#include <vector>

#include "graph/model.h"
#include "onnxq/scheme.h"
#include "prepare/rewrite_lists.h"
#include "runtime/runtime.h"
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

/// Why a kernel cannot run this node; empty if it can. `codes` is the type of the activations.
using Obstacle = std::string_view (*)(const Model& model, const Node& node, DataType codes);

/// A form in which a target runs some operators. Every target runs every operator in float.
struct Kernels {
  Form form = Form::integer;
  std::vector<std::string_view> operators;
  Obstacle obstacle = nullptr;
  int since = 0;  ///< The minor version of the first ONNX Runtime that has it.
};

/// What a target's fused attention cannot do.
struct AttentionLimits {
  bool needs_float16 = false;  ///< For GroupQueryAttention.
  bool ignores_softcap = false;
  bool needs_whole_bias = false;  ///< MultiHeadAttention does not broadcast it.
};

struct Target {
  TargetName name = TargetName::ort_cpu;
  std::vector<Kernels> kernels;
  Costs costs = nominal_costs({Form::integer});
  /// What its layers get, and how that is spelled, unless an option says otherwise.
  Form form = Form::integer;
  Format format = Format::qdq;
  /// How ONNX Runtime's CPU provider stands in for it; unset if it is that provider.
  std::optional<Integers> stand_in = Integers::simulated;
  /// Whether it lacks the node's operator or one of its settings, in any form. Null if it never
  /// does.
  bool (*lacks)(const Model& model, const Node& node) = nullptr;
  /// It has ONNX's operators that read codes themselves, such as QLinearConv and MatMulInteger.
  bool has_integer_operators = false;
  /// It has those of com.microsoft, such as QLinearAdd and MatMulNBits.
  bool has_contrib_operators = false;
  /// It runs GroupQueryAttention with a mask, and the norms that go with it.
  bool fuses_decoders = false;
  /// MultiHeadAttention is faster there than the nodes that it stands for.
  bool fuses_encoders = false;
  AttentionLimits attention;
  /// It has the Q and DQ of com.microsoft.
  bool has_contrib_pairs = false;
  /// It gives an integer kernel to whatever lies between a DQ and a Q, even if that was meant to
  /// stay float, and to no Conv that lacks the Q. Others take a layer's integers from its inputs
  /// alone.
  bool fuses_between_pairs = false;
  /// A DQ may have another scale or zero point than its Q, which multiplies or adds for free.
  bool rereads_codes = false;
  /// It computes Cast, Mul and Transpose of constants once, when it loads the model.
  bool folds_constants = false;
  /// What makes its integer regions long, and what an equalized model needs after that.
  std::span<const Rewrite> rewrites = integer_rewrites();
  std::span<const Rewrite> equalized_rewrites = pointwise_fusion_rewrites();
  /// At any effort: these spell what it lacks, or would get wrong, with what it has.
  std::span<const Rewrite> needed_rewrites;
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
  /// Each block of weights is full, and a matrix of 4-bit codes has rows of whole bytes.
  bool whole_blocks = false;
  /// What is not quantized is float16: where the model had it so, or always.
  bool keeps_float16 = false;
  bool prefers_float16 = false;
  std::vector<std::string_view> float32_operators;  ///< They have no float16 kernel.
  /// In a quantized model, it takes every MaxPool for one on codes.
  bool pools_only_codes = false;
  bool shares_concat_scale = false;
  bool static_graph = false;
  /// ScatterElements moves codes without rescaling them.
  bool shares_scatter_scale = false;
  /// With `Form::wide`: the operators that it has in 8 bits only.
  std::vector<std::string_view> narrow_operators;
  /// Sigmoid and Tanh write 16 bits at scales that are powers of two.
  bool fixed_wide_outputs = false;
  float least_range = 0;
  /// Thinner layers gain nothing from integers.
  size_t fewest_channels = 0;
  /// 0 if it reads any.
  int newest_opset = 0;
  /// It refuses a Q or DQ without a zero point, though ONNX lets that be left out.
  bool needs_zero_points = false;
  /// It takes its scales from the pairs, and then drops them. So a layer runs in integers only
  /// between two, a DQ must match its Q, and integer and float nodes cannot share a DQ.
  bool needs_pairs_of_its_own = false;
  /// Every other layer runs in float16, on weights that it stores so whatever the model has.
  bool runs_floats_in_float16 = false;
  /// It rounds a weight a second time, to a scale of its own, if all its zero points are 0.
  bool rounds_centred_weights_again = false;
  /// An average is written with its input's encoding, whatever its own pair says.
  bool averages_keep_encoding = false;
  /// The operators that it applies to a layer's sums before it rounds them. It wants a pair between
  /// the two all the same.
  std::vector<std::string_view> epilogues;

  /// A node's activations all have one type, 8 or 16 bits, but a layer's right operand always
  /// has 8. A further pair converts between them.
  bool mixes_widths() const { return std::ranges::contains(kernels, Form::wide, &Kernels::form); }
};

const Target& target_named(TargetName name);

bool has_form(const Target& target, Form form);

/// The row for the node's operator in this form; null if there is none.
const Kernels* find_kernel(const Target& target, Form form, const Node& node);

/// Why the target cannot run the node in this form; empty if it can.
std::string_view obstacle_to(const Target& target, Form form, const Model& model, const Node& node,
                             DataType codes = DataType::uint8);

}  // namespace onnxq
