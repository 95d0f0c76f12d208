// ONNX Runtime's CPU provider. Its integer kernels are those that core/optimizer/qdq_transformer
// fuses; Q/DQ pairs around any other operator would only add noise and work.
#include "graph/layer.h"
#include "target/targets.h"

namespace onnxq {
namespace {

constexpr std::string_view kUnusual = "its dynamic kernel lacks a feature that it uses";

bool is_set(const Node& node, const char* attribute) {
  return node.attribute<int64_t>(attribute, 0) != 0;
}

std::string_view average_pool_obstacle(const Model& /*model*/, const Node& node,
                                       DataType /*codes*/) {
  if (node.attributes.contains("dilations")) return "the integer kernel has no dilations";
  return is_set(node, "ceil_mode") && is_set(node, "count_include_pad")
             ? "the integer kernel counts a window past the edge differently"
             : "";
}

/// The kernel for int8 cuts off negative codes.
std::string_view resize_obstacle(const Model& /*model*/, const Node& node, DataType /*codes*/) {
  return node.attribute<std::string>("mode", "nearest") != "nearest" && is_set(node, "antialias")
             ? "the integer kernels do not antialias as the float one does"
             : "";
}

std::string_view depth_to_space_obstacle(const Model& /*model*/, const Node& /*node*/,
                                         DataType codes) {
  return codes == DataType::uint8 ? "" : "the runtime moves only uint8 codes in this way";
}

std::string_view softmax_obstacle(const Model& model, const Node& node, DataType /*codes*/) {
  const Shape shape = model.type_of(node.input(0)).shape.value_or(Shape());
  auto axis = node.attribute<int64_t>("axis", -1);
  if (axis < 0) axis += std::ssize(shape);
  return axis < 0 || axis >= std::ssize(shape) || shape[axis] < 2
             ? "its axis may have one element, for which the integer kernel gives 0"
             : "";
}

std::string_view dynamic_product_obstacle(const Model& model, const Node& node,
                                          DataType /*codes*/) {
  const Tensor* weight = model.float_constant(node.input(1));
  const bool fits = node.is("Gemm") ? as_layer(model, node) && !is_set(node, "transA")
                                    : weight && weight->rank() > 1;
  return fits ? "" : "its weight is not a plain right operand";
}

std::string_view dynamic_lstm_obstacle(const Model& model, const Node& node, DataType /*codes*/) {
  const auto is_weight = [&](size_t slot) {
    const Tensor* weight = model.float_constant(node.input(slot));
    return weight && weight->size() > 0;
  };
  return is_weight(1) && is_weight(2) && !is_set(node, "layout") ? "" : kUnusual;
}

std::string_view dynamic_attention_obstacle(const Model& /*model*/, const Node& node,
                                            DataType /*codes*/) {
  const bool is_unusual = node.attributes.contains("qkv_hidden_sizes") ||
                          is_set(node, "do_rotary") || node.input(2).empty() ||
                          !node.input(5).empty() || !node.input(6).empty();
  return is_unusual ? kUnusual : "";
}

std::string_view dynamic_embedding_obstacle(const Model& model, const Node& node,
                                            DataType /*codes*/) {
  bool is_unusual = !node.input(8).empty() || !node.output(2).empty();
  for (size_t slot = 2; slot <= 6; ++slot)
    is_unusual |= !node.input(slot).empty() && !model.float_constant(node.input(slot));
  return is_unusual ? kUnusual : "";
}

std::string_view experts_obstacle(const Model& model, const Node& node, DataType /*codes*/) {
  const bool has_weights = std::ranges::all_of(std::array{2, 4}, [&](size_t slot) {
    return model.float_constant(node.input(slot)) && model.rank_of(node.input(slot)) == 3;
  });
  return has_weights && node.input(6).empty() ? "" : "QMoE takes two stacks of constant weights";
}

/// The first row that names an operator counts.
std::vector<Kernels> cpu_kernels() {
  using enum Form;
  return {
      {integer, {"Conv", "Gemm", "MatMul"}},
      {integer,
       {"Add", "Concat", "Div", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Where"}},
      {integer, {"AveragePool"}, average_pool_obstacle},
      {integer, {"DepthToSpace"}, depth_to_space_obstacle},
      {integer, {"Resize"}, resize_obstacle},
      {integer, {"Softmax"}, softmax_obstacle},
      code_moving_kernels(),
      {dynamic, {"Gemm", "MatMul"}, dynamic_product_obstacle},
      {dynamic,
       {"Conv", "ConvTranspose"},
       [](const Model&, const Node&, DataType) -> std::string_view {
         return "ConvInteger is slower than float";
       }},
      {dynamic, {"LSTM"}, dynamic_lstm_obstacle},
      {dynamic, {"Attention"}, dynamic_attention_obstacle},
      {dynamic, {"EmbedLayerNormalization"}, dynamic_embedding_obstacle},
      {by_token, block_kernels(by_token).operators, block_kernels(by_token).obstacle},
      block_kernels(blocks4),
      {blocks8, block_kernels(blocks8).operators, block_kernels(blocks8).obstacle, 23},
      {blocks4, {"MoE"}, experts_obstacle},
      {blocks8, {"MoE"}, experts_obstacle},
  };
}

/// What `./dev bench kernels` measured.
std::vector<WorkCost> measured_rows(TargetName name) {
  if (name == TargetName::ort_cpu) {
    return {
#include "target/ort_cpu_costs.inc"
    };
  }
  if (name == TargetName::ort_vnni) {
    return {
#include "target/ort_vnni_costs.inc"
    };
  }
  return {
#include "target/wasm_costs.inc"
  };
}

}  // namespace

Target onnx_runtime_target(TargetName name) {
  using enum DataType;
  const bool is_arm = name == TargetName::ort_arm;
  return {.name = name,
          .kernels = cpu_kernels(),
          .costs = is_arm || name == TargetName::generic ? nominal_costs({Form::integer})
                                                         : measured_costs(measured_rows(name)),
          .stand_in = std::nullopt,
          .has_integer_operators = true,
          .has_contrib_operators = true,
          .fuses_decoders = true,
          .has_contrib_pairs = true,
          .fuses_between_pairs = true,
          .rereads_codes = true,
          .folds_constants = true,
          .rewrites = respelling_integer_rewrites(),
          .equalized_rewrites = {},
          .activation_types = {is_arm ? int8 : uint8, is_arm ? uint8 : int8, uint16, int16},
          .weight_types = {int8, uint8, int16, uint16, int4, uint4},
          .block_sizes = {32, 16, 64, 128, 256},
          .saturates = name == TargetName::ort_cpu,
          .rewrites_signed_activations = !is_arm};
}

}  // namespace onnxq
