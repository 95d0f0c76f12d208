// Rockchip's NPUs, through rknn-toolkit2 2.5, which takes its scales from a model's pairs. These
// rules come from its simulator and its compiler's table of layers, for the RK3588. What has no
// pairs runs on the NPU too, in float16.
#include "target/targets.h"

namespace onnxq {
namespace {

/// The toolkit fails on a norm that leaves these to their defaults.
bool rknn_lacks(const Model& /*model*/, const Node& node) {
  return node.is("LayerNormalization") &&
         !(node.attributes.contains("axis") && node.attributes.contains("epsilon"));
}

std::string_view rknn_product_obstacle(const Model& model, const Node& node, DataType /*codes*/) {
  // A product of probabilities and values came out 17 dB below what its pairs allow.
  if (!model.constant(node.input(1)))
    return "the toolkit loses precision in a product of two activations";
  // It would swap the same Reshape and Transpose for ever.
  const bool reads_input = std::ranges::contains(model.graph.inputs, node.input(0), &Port::name);
  return reads_input && model.rank_of(node.input(0)) == 3
             ? "the toolkit hangs on an integer product of an input with three axes"
             : "";
}

}  // namespace

Target rknn_target() {
  using enum DataType;
  const std::vector<std::string_view> epilogues{"Add",       "Elu",       "HardSigmoid",
                                                "HardSwish", "LeakyRelu", "PRelu",
                                                "Sigmoid",   "Softplus",  "Tanh"};
  return {.name = TargetName::rknn,
          .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm"}},
                      {Form::integer, {"MatMul"}, rknn_product_obstacle},
                      {Form::integer,
                       {"AveragePool", "Concat", "GlobalAveragePool", "Mul", "Softmax", "Sub"}},
                      {Form::integer, epilogues},
                      code_moving_kernels()},
          .lacks = rknn_lacks,
          .equalized_rewrites = {},
          .needed_rewrites = rknn_rewrites(),
          .activation_types = {int8},
          .weight_types = {int8},
          .static_graph = true,
          .newest_opset = 19,
          .needs_zero_points = true,
          .needs_pairs_of_its_own = true,
          .runs_floats_in_float16 = true,
          .rounds_centred_weights_again = true,
          .averages_keep_encoding = true,
          .epilogues = epilogues};
}

}  // namespace onnxq
