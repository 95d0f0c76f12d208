// The HTP lacks these, fails to compile them, or gets them wrong for some ranges or widths.
//   Celu(x)            = alpha * Elu(x / alpha)
//   Clip(x, a, b)      = Min(Max(x, a), b), where 0 is not between a and b
//   Mean(x, z)         = (x + z) / 2
//   Mish(x)            = x * Tanh(Softplus(x))
//   Reciprocal(x)      = 1 / x
//   ReduceL1(x)        = ReduceSum(Abs(x))
//   ReduceL2(x)        = Sqrt(ReduceSum(x * x))
//   ReduceSumSquare(x) = ReduceSum(x * x)
//   Selu(x)            = gamma * Elu(x), with the same alpha
//   Softsign(x)        = x / (Abs(x) + 1)
//   Tan(x)             = Sin(x) / Cos(x)
//   ThresholdedRelu(x) = Where(x > alpha, x, 0)
// A BatchNormalization becomes a depthwise Conv, or on a matrix a Mul and an Add.
#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/channel_affine.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

std::string operand(Edit& edit, Tensor value) {
  return add_constant(edit.model, edit.match.root.name, "_operand", std::move(value));
}

std::string operand(Edit& edit, float value) { return operand(edit, make_scalar(value)); }

void respell_celu(Edit& edit) {
  const float alpha = edit.match.root.attribute("alpha", 1.0F);
  const std::string scaled =
      alpha == 1 ? edit["x"] : edit.add("Div", {edit["x"], operand(edit, alpha)});
  const std::string curve = edit.add("Elu", {scaled});
  if (alpha != 1) edit.add("Mul", {curve, operand(edit, alpha)});
}

bool excludes_zero(const Model& model, const Node& clip) {
  return model.scalar(clip.input(1)).value_or(0) > 0 || model.scalar(clip.input(2)).value_or(0) < 0;
}

void respell_clip(Edit& edit) {
  // Exporters write the largest float for no bound, which no code could hold.
  constexpr float kUnbounded = 1e30F;
  std::string latest = edit["x"];
  for (const size_t slot : {1, 2}) {
    const std::string& bound = edit.match.root.input(slot);
    const float value = edit.model.scalar(bound).value_or(0);
    if (!bound.empty() && (slot == 1 ? value > -kUnbounded : value < kUnbounded))
      latest = edit.add(slot == 1 ? "Max" : "Min", {latest, bound});
  }
}

void respell_mean(Edit& edit) {
  const std::vector<std::string>& terms = edit.match.root.inputs;
  std::string total = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) total = edit.add("Add", {total, terms[i]});
  edit.add("Mul", {total, operand(edit, 1 / static_cast<float>(terms.size()))});
}

void respell_mish(Edit& edit) {
  edit.add("Mul", {edit["x"], edit.add("Tanh", {edit.add("Softplus", {edit["x"]})})});
}

void respell_reciprocal(Edit& edit) {
  edit.turn(edit.match.root, "Div", {operand(edit, 1), edit["x"]});
}

void respell_reduction(Edit& edit) {
  const std::string& x = edit["x"];
  const std::string terms =
      edit.match.root.is("ReduceL1") ? edit.add("Abs", {x}) : edit.add("Mul", {x, x});
  std::vector<std::string> inputs = edit.match.root.inputs;
  inputs[0] = terms;
  const std::string sum = edit.add("ReduceSum", std::move(inputs), edit.match.root.attributes);
  if (edit.match.root.is("ReduceL2")) edit.add("Sqrt", {sum});
}

void respell_selu(Edit& edit) {
  const Node& selu = edit.match.root;
  const std::string curve =
      edit.add("Elu", {edit["x"]}, {{"alpha", selu.attribute("alpha", 1.67326319F)}});
  edit.add("Mul", {curve, operand(edit, selu.attribute("gamma", 1.05070102F))});
}

void respell_softsign(Edit& edit) {
  edit.add("Div", {edit["x"], edit.add("Add", {edit.add("Abs", {edit["x"]}), operand(edit, 1)})});
}

void respell_tan(Edit& edit) {
  edit.add("Div", {edit.add("Sin", {edit["x"]}), edit.add("Cos", {edit["x"]})});
}

void respell_thresholded_relu(Edit& edit) {
  const std::string threshold = operand(edit, edit.match.root.attribute("alpha", 1.0F));
  edit.add("Where", {edit.add("Greater", {edit["x"], threshold}), edit["x"], operand(edit, 0)});
}

std::optional<ChannelAffine> map_of_norm(const Model& model, const Node& norm) {
  const Tensor* gain = model.float_constant(norm.input(1));
  const std::optional<int> rank = model.rank_of(norm.input(0));
  return gain && rank >= 2 ? as_channel_affine(model, norm, {gain->size(), 1, rank}) : std::nullopt;
}

void respell_batch_norm(Edit& edit) {
  const ChannelAffine map = *map_of_norm(edit.model, edit.match.root);
  const int rank = *edit.model.rank_of(edit["x"]);
  if (rank == 3 || rank == 4) {
    Shape shape(rank, 1);
    shape[0] = std::ssize(map.scale);
    return edit.turn(edit.match.root, "Conv",
                     {edit["x"], operand(edit, make_tensor(shape, map.scale)),
                      operand(edit, make_vector(map.shift))},
                     {{"group", shape[0]}});
  }
  const std::string scaled =
      edit.add("Mul", {edit["x"], operand(edit, channel_constant(map.scale, 1, rank))});
  edit.add("Add", {scaled, operand(edit, channel_constant(map.shift, 1, rank))});
}

}  // namespace

void respell_for_htp(Model& model) {
  const auto rule = [&](std::string_view type, void (*respell)(Edit&),
                        Pattern::NodeTest test = {}) {
    const auto applies = [&model, test](const Match& found) {
      return model.type_of(found["x"]).element == DataType::float32 &&
             (!test || test(model, found.root));
    };
    return Rule{op(type, {any("x")}), applies, respell};
  };
  // Before opset 18, only ReduceSum has its axes as an input.
  const auto has_axes_as_input = [](const Model& owner, const Node&) {
    return owner.opset() >= 18;
  };
  apply_rules(
      model,
      {rule("BatchNormalization", respell_batch_norm,
            [](const Model& owner, const Node& norm) {
              return map_of_norm(owner, norm).has_value();
            }),
       rule("Celu", respell_celu,
            [](const Model&, const Node& celu) { return celu.attribute("alpha", 1.0F) > 0; }),
       rule("Clip", respell_clip, excludes_zero), rule("Mean", respell_mean),
       rule("Mish", respell_mish), rule("Reciprocal", respell_reciprocal),
       rule("ReduceL1", respell_reduction, has_axes_as_input),
       rule("ReduceL2", respell_reduction, has_axes_as_input),
       rule("ReduceSumSquare", respell_reduction, has_axes_as_input), rule("Selu", respell_selu),
       rule("Softsign", respell_softsign), rule("Tan", respell_tan),
       rule("ThresholdedRelu", respell_thresholded_relu)});
}

}  // namespace onnxq
