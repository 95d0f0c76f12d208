// Qualcomm's HTP, through ONNX Runtime's QNN provider. Operators that have no row get pairs as
// well, since a float one would leave the NPU.
#include "target/targets.h"

namespace onnxq {
namespace {

bool htp_takes_resize(const Model& model, const Node& node) {
  const auto coordinates =
      node.attribute<std::string>("coordinate_transformation_mode", "half_pixel");
  const auto rounding = node.attribute<std::string>("nearest_mode", "round_prefer_floor");
  const Shape before = model.type_of(node.input(0)).shape.value_or(Shape());
  const Shape after = model.type_of(node.output()).shape.value_or(Shape());
  const bool is_spatial =
      before.size() > 2 && after.size() > 2 && before[0] == after[0] && before[1] == after[1];
  if (!is_spatial || node.attribute<int64_t>("antialias", 0) != 0 ||
      node.attribute<int64_t>("exclude_outside", 0) != 0)
    return false;
  if (node.attribute<std::string>("mode", "nearest") != "nearest")
    return is_one_of(coordinates,
                     {"align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"});
  return is_one_of(coordinates, {"align_corners", "asymmetric", "half_pixel"}) &&
         (rounding == "floor" ||
          (rounding == "round_prefer_floor" && coordinates != "asymmetric" && before.size() == 4));
}

/// With `ceil_mode`, ONNX Runtime leaves out a last window that would start in the padding, while
/// the HTP expects windows up to the padding's end. Before opset 22 such a size is unknown.
bool leaves_out_a_window(const Model& model, const Node& node) {
  if (node.attribute<int64_t>("ceil_mode", 0) == 0) return false;
  const Shape before = model.type_of(node.input(0)).shape.value_or(Shape());
  const Shape after = model.type_of(node.output()).shape.value_or(Shape());
  const Shape kernel = node.attribute("kernel_shape", Shape());
  const size_t axes = kernel.size();
  const Shape strides = node.attribute("strides", Shape(axes, 1));
  const Shape pads = node.attribute("pads", Shape(2 * axes, 0));
  if (before.size() != axes + 2 || after.size() != axes + 2 || !checked_size(after)) return true;
  for (size_t i = 0; i < axes; ++i) {
    const int64_t covered = ((after[i + 2] - 1) * strides.at(i)) + kernel[i];
    if (covered < pads.at(i) + before[i + 2] + pads.at(axes + i)) return true;
  }
  return false;
}

bool htp_takes_pool(const Model& model, const Node& node) {
  return !leaves_out_a_window(model, node) && node.output(1).empty() &&
         std::ranges::all_of(node.attribute("dilations", Shape()),
                             [](int64_t step) { return step == 1; });
}

/// The provider leaves a Clip to its output's range, and every range holds 0.
bool clips_away_zero(const Model& model, const Node& node) {
  return node.is("Clip") && (model.scalar(node.input(1)).value_or(0) > 0 ||
                             model.scalar(node.input(2)).value_or(0) < 0);
}

/// An operator that `breaks` keeps the model from loading, or gives wrong numbers.
enum class HtpOutcome { runs, falls_back, breaks };

struct HtpTrial {
  std::string_view op;
  HtpOutcome in_8_bits;
  HtpOutcome in_16_bits;
};

/// What `./dev bench htp-operators` found.
std::span<const HtpTrial> htp_trials() {
  using enum HtpOutcome;
  static constexpr auto kTrials = std::to_array<HtpTrial>({
#include "target/htp_operators.inc"
  });
  return kTrials;
}

bool htp_lacks(const Model& model, const Node& node) {
  if (is_one_of(node.op, {"DequantizeLinear", "QuantizeLinear"})) return false;
  if (clips_away_zero(model, node)) return true;
  if (node.is("Resize") && !htp_takes_resize(model, node)) return true;
  if (node.is_any({"AveragePool", "MaxPool"}) && !htp_takes_pool(model, node)) return true;
  const auto trial = std::ranges::find(htp_trials(), node.op, &HtpTrial::op);
  return trial == htp_trials().end() || trial->in_8_bits != HtpOutcome::runs;
}

std::vector<std::string_view> htp_narrow_operators() {
  std::vector<std::string_view> operators;
  for (const HtpTrial& trial : htp_trials()) {
    if (trial.in_8_bits == HtpOutcome::runs && trial.in_16_bits != HtpOutcome::runs)
      operators.push_back(trial.op);
  }
  return operators;
}

/// Not measured: 16 bits take twice as long as 8, and a float node falls back to the CPU.
Costs htp_costs() {
  Costs costs{.reference = Form::wide};
  add_nominal_rows(costs, Form::floating, 10, 1);
  add_nominal_rows(costs, Form::wide, 1, 1);
  add_nominal_rows(costs, Form::integer, 0.5, 0.25);
  return costs;
}

}  // namespace

Target qnn_target() {
  using enum DataType;
  return {.name = TargetName::qnn,
          .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
                      {Form::integer,
                       {"Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul",
                        "Sigmoid", "Softmax", "Where"}},
                      code_moving_kernels(),
                      {Form::wide}},
          .costs = htp_costs(),
          .lacks = htp_lacks,
          .has_contrib_pairs = true,
          .needed_rewrites = htp_rewrites(),
          .activation_types = {uint8, uint16},
          .weight_types = {int8, uint8},
          .coverage = Coverage::everything,
          .static_graph = true,
          .shares_scatter_scale = true,
          .narrow_operators = htp_narrow_operators(),
          .fixed_wide_outputs = true,
          .least_range = 1e-4F};
}

}  // namespace onnxq
