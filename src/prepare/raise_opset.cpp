// From the operator changelog in ONNX's docs. ONNX's own converter is not used: it silently changes
// what Resize, Upsample and Hardmax compute, and it drops the names that provenance needs.
#include <array>
#include <ranges>

#include "core/text.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// Upgrades `node`, which may add nodes before it to `nodes`; it is appended afterwards.
using Upgrade = void (*)(Model& model, Node& node, std::vector<Node>& nodes);

struct Revision {
  std::string_view op;
  int opset;  ///< The first that needs the new spelling.
  Upgrade upgrade;
};

void attribute_to_input(Model& model, Node& node, const std::string& key, size_t slot) {
  const auto attribute = node.attributes.extract(key);
  if (!attribute) return;
  const Attribute& value = attribute.mapped();
  Tensor tensor;
  if (const auto* wholes = std::get_if<std::vector<int64_t>>(&value)) tensor = make_vector(*wholes);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) tensor = make_vector(*reals);
  if (const auto* whole = std::get_if<int64_t>(&value)) tensor = make_vector<int64_t>({*whole});
  if (const auto* real = std::get_if<float>(&value)) {
    // Bounds and padding values take the type of the data.
    const DataType type = model.type_of(node.input(0)).element;
    tensor = convert(make_scalar(*real), is_floating(type) ? type : DataType::float32);
  }
  node.inputs.resize(std::max(node.inputs.size(), slot + 1));
  node.inputs[slot] = add_constant(model, node.name + "_" + key, "", std::move(tensor));
}

template <const auto& Keys>
void move_attributes(Model& model, Node& node, std::vector<Node>& /*nodes*/) {
  for (size_t i = 0; i < Keys.size(); ++i) attribute_to_input(model, node, Keys[i], i + 1);
}

constexpr std::array kAxes{"axes"};
constexpr std::array kBounds{"min", "max"};
constexpr std::array kK{"k"};
constexpr std::array kPadding{"pads", "value"};
constexpr std::array kScales{"scales"};
constexpr std::array kSlices{"starts", "ends", "axes"};
constexpr std::array kSplit{"split"};

void upgrade_upsample(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  node.op = "Resize";
  node.attributes["nearest_mode"] = "floor";
}

/// The old operator rounds down along an axis that it enlarges and, in ONNX Runtime, up along one
/// that it shrinks. The new one has one mode for all axes, so it may take two of them.
void upgrade_resize(Model& model, Node& node, std::vector<Node>& nodes) {
  const std::string scales = node.input(1);
  node.inputs = {node.input(0), "", scales};
  node.attributes["coordinate_transformation_mode"] = "asymmetric";
  const bool interpolates = node.attribute<std::string>("mode", "").ends_with("linear");
  if (interpolates) node.attributes["mode"] = "linear";
  if (interpolates || node.attributes.contains("nearest_mode")) return;
  const Tensor* known = model.float_constant(scales);
  const bool shrinks =
      !known || std::ranges::any_of(known->values<float>(), [](float s) { return s < 1; });
  const bool enlarges =
      !known || std::ranges::any_of(known->values<float>(), [](float s) { return s > 1; });
  node.attributes["nearest_mode"] = "ceil";
  if (shrinks && enlarges) {
    const std::string one = add_constant(model, "one", "", make_scalar(1.0F));
    const std::string down =
        append_node(model, nodes, "Min", {scales, one}, scales + "_down", &node);
    node.inputs[2] = append_node(model, nodes, "Max", {scales, one}, scales + "_up", &node);
    node.inputs[0] = append_node(model, nodes, "Resize", {node.input(0), "", down},
                                 node.input(0) + "_shrunk", &node);
    nodes.back().attributes = node.attributes;
  }
  if (enlarges) node.attributes["nearest_mode"] = "floor";
}

/// These used to work on all the axes from `axis` on, flattened into one.
void upgrade_softmax(Model& model, Node& node, std::vector<Node>& nodes) {
  const auto axis = node.attribute<int64_t>("axis", 1);
  const std::string input = node.input(0);
  node.attributes["axis"] = axis;
  const std::optional<Shape> shape = model.type_of(input).shape;
  if (axis == -1) return;
  if (shape) {
    const int64_t first_after = (axis < 0 ? axis + std::ssize(*shape) : axis) + 1;
    const auto after = *shape | std::views::drop(std::max<int64_t>(first_after, 0));
    if (std::ranges::all_of(after, [](int64_t extent) { return extent == 1; })) return;
  }
  const std::string dims = append_node(model, nodes, "Shape", {input}, input + "_shape", &node);
  const std::string rows = append_node(model, nodes, "Flatten", {input}, input + "_rows", &node);
  nodes.back().attributes["axis"] = axis;
  const std::string result =
      append_node(model, nodes, node.op, {rows}, node.output() + "_rows", &node);
  node = make_node(model, "Reshape", {result, dims}, node.output(), &node);
}

void upgrade_batch_norm(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  if (node.attribute<int64_t>("spatial", 1) == 0) {
    fail("{} has spatial=0, which later opsets lack; export the model with opset 9 or later",
         describe(node));
  }
  node.attributes.erase("spatial");
}

void upgrade_dropout(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  node.attributes.erase("ratio");  // Without effect at inference.
}

void refuse_batched_scan(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  fail(
      "{} has opset 8's batch axis, which later opsets lack; export the model with opset 9 or "
      "later",
      describe(node));
}

void upgrade_split(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  if (node.input(1).empty()) node.attributes["num_outputs"] = std::ssize(node.outputs);
}

void upgrade_roi_align(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  node.attributes["coordinate_transformation_mode"] = "output_half_pixel";
}

void upgrade_grid_sample(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  const auto mode = node.attribute<std::string>("mode", "");
  if (mode.starts_with("bi")) node.attributes["mode"] = mode.substr(2);
}

void upgrade_dft(Model& model, Node& node, std::vector<Node>& /*nodes*/) {
  node.inputs.resize(3);
  node.inputs[2] =
      add_constant(model, node.name, "_axis", make_scalar(node.attribute<int64_t>("axis", 1)));
  node.attributes.erase("axis");
}

void refuse_group_norm(Model& /*model*/, Node& node, std::vector<Node>& /*nodes*/) {
  fail("{} has a scale for each group, which opset 21 lacks; export the model with opset 21",
       describe(node));
}

/// In the order of the opsets, since one node may need several.
constexpr auto kRevisions = std::to_array<Revision>({
    {"BatchNormalization", 9, upgrade_batch_norm},
    {"Scan", 9, refuse_batched_scan},
    {"Upsample", 9, move_attributes<kScales>},
    {"Upsample", 10, upgrade_upsample},
    {"Slice", 10, move_attributes<kSlices>},
    {"TopK", 10, move_attributes<kK>},
    {"Clip", 11, move_attributes<kBounds>},
    {"Pad", 11, move_attributes<kPadding>},
    {"Resize", 11, upgrade_resize},
    {"Scatter", 11, [](Model&, Node& node, std::vector<Node>&) { node.op = "ScatterElements"; }},
    {"Dropout", 12, upgrade_dropout},
    {"Hardmax", 13, upgrade_softmax},
    {"LogSoftmax", 13, upgrade_softmax},
    {"Softmax", 13, upgrade_softmax},
    {"ReduceSum", 13, move_attributes<kAxes>},
    {"Split", 13, move_attributes<kSplit>},
    {"Squeeze", 13, move_attributes<kAxes>},
    {"Unsqueeze", 13, move_attributes<kAxes>},
    {"RoiAlign", 16, upgrade_roi_align},
    {"ReduceL1", 18, move_attributes<kAxes>},
    {"ReduceL2", 18, move_attributes<kAxes>},
    {"ReduceLogSum", 18, move_attributes<kAxes>},
    {"ReduceLogSumExp", 18, move_attributes<kAxes>},
    {"ReduceMax", 18, move_attributes<kAxes>},
    {"ReduceMean", 18, move_attributes<kAxes>},
    {"ReduceMin", 18, move_attributes<kAxes>},
    {"ReduceProd", 18, move_attributes<kAxes>},
    {"ReduceSumSquare", 18, move_attributes<kAxes>},
    {"Split", 18, upgrade_split},
    {"DFT", 20, upgrade_dft},
    {"GridSample", 20, upgrade_grid_sample},
    {"GroupNormalization", 21, refuse_group_norm},
});

}  // namespace

void raise_opset(Model& model, int opset) {
  const int from = model.opset();
  if (from >= opset) return;
  infer_types(model);
  replace_retired_operators(model);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    for (const Revision& revision : kRevisions) {
      if (from < revision.opset && revision.opset <= opset && node.is(revision.op))
        revision.upgrade(model, node, nodes);
    }
    nodes.push_back(std::move(node));
  });
  model.opsets[""] = opset;
  model.ir_version = std::max<int64_t>(model.ir_version, opset == kWorkingOpset ? 7 : 10);
}

}  // namespace onnxq
