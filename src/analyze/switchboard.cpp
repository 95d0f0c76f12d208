#include "analyze/switchboard.h"

#include <limits>
#include <numbers>
#include <utility>

#include "graph/edit.h"

namespace onnxq {
namespace {

Tensor switch_position(bool on) {
  return convert(make_scalar<int32_t>(on ? 1 : 0), DataType::boolean);
}

struct Rounding {
  Encoding encoding;
  std::vector<size_t> disturbances;
};

/// Every node stays as it is, with its weight prepacked. An If after it passes its output on, or
/// replaces it by a disturbed one.
class Wiring {
 public:
  Wiring(Model& model, std::span<const Disturbance> disturbances)
      : wires(disturbances.size()), model_(model) {
    for (size_t d = 0; d < disturbances.size(); ++d) {
      for (const auto& [tensor, encoding] : disturbances[d].activations) {
        std::vector<Rounding>& known = roundings_[tensor];
        auto same = std::ranges::find(known, encoding, &Rounding::encoding);
        if (same == known.end()) same = known.insert(same, {encoding});
        same->disturbances.push_back(d);
      }
      for (const auto& [node, make] : disturbances[d].weights)
        weights_[node].emplace_back(d, &make);
    }
    std::vector<Node> original = std::exchange(model.graph.nodes, {});
    NameMap<std::string> rounded_inputs;
    for (const Port& port : std::vector(model.graph.inputs)) {
      if (is_rounded(port.name)) rounded_inputs[port.name] = round(port.name, port.name);
    }
    Graph rest{.nodes = std::move(original)};
    rename_tensors(rest, rounded_inputs);
    for (Node& node : rest.nodes) add(std::move(node));
  }

  std::vector<std::vector<Switchboard::Wire>> wires;
  Sample all_off;

 private:
  bool is_rounded(const std::string& tensor) const {
    const DataType type = model_.type_of(tensor).element;
    return roundings_.contains(tensor) &&
           (type == DataType::float32 || type == DataType::undefined);
  }

  std::string add_input(std::string_view stem, Tensor off, std::optional<Shape> shape) {
    std::string name = model_.tensor_names.fresh("onnxq", stem);
    model_.graph.inputs.push_back({name, {off.type, std::move(shape)}});
    all_off.push_back({name, std::move(off)});
    return name;
  }

  /// Appends an If that gives the result of `changed`, or else `value`, a form of `tensor`.
  std::string choose(const std::string& condition, std::vector<Node> changed,
                     const std::string& value, const std::string& tensor) {
    std::vector<Node> unchanged;
    append_node(model_, unchanged, "Identity", {value}, "onnxq_unchanged");
    const auto branch = [&](const char* attribute, std::vector<Node>& nodes) {
      const Port result{nodes.back().output(), {DataType::float32, model_.type_of(tensor).shape}};
      return Subgraph{attribute, {result.name, {}, {result}, std::move(nodes)}};
    };
    std::string chosen = append_node(model_, model_.graph.nodes, "If", {condition}, "onnxq_chosen");
    model_.graph.nodes.back().subgraphs = {branch("then_branch", changed),
                                           branch("else_branch", unchanged)};
    return chosen;
  }

  /// A constant that broadcasts along `axis` of `value`, whose rank may show only at run time.
  std::string along_axis(std::vector<float> values, std::optional<int> axis,
                         const std::string& value, std::vector<Node>& nodes) {
    const auto constant = [&](Tensor tensor) {
      return add_constant(model_, "onnxq", "_constant", std::move(tensor));
    };
    const auto integer = [&](int64_t number) { return constant(make_vector<int64_t>({number})); };
    const auto step = [&](const char* op, std::vector<std::string> inputs) {
      return append_node(model_, nodes, op, std::move(inputs), "onnxq_step");
    };
    if (!axis) return constant(make_scalar(values.front()));
    const int64_t channels = std::ssize(values);
    if (*axis < 0) {
      Shape shape(static_cast<size_t>(-*axis), 1);
      shape.front() = channels;
      return constant(make_tensor(shape, std::move(values)));
    }
    const std::string later = step("Slice", {step("Shape", {value}), integer(*axis + 1),
                                             integer(std::numeric_limits<int32_t>::max())});
    const std::string ones = step("Expand", {integer(1), step("Shape", {later})});
    const std::string shape = step("Concat", {integer(channels), ones});
    nodes.back().attributes["axis"] = int64_t{0};
    return step("Reshape", {constant(make_vector(std::move(values))), shape});
  }

  /// As `nearest_float8` does: to a multiple of an eighth of the power of two below the value.
  std::string round_to_float8(const std::string& value, std::vector<Node>& nodes) {
    const auto number = [&](float constant) {
      return along_axis({constant}, std::nullopt, value, nodes);
    };
    const auto step = [&](const char* op, std::vector<std::string> inputs) {
      return append_node(model_, nodes, op, std::move(inputs), "onnxq_step");
    };
    const std::string magnitude = step("Max", {step("Abs", {value}), number(0x1p-6F)});
    const std::string octave = step(
        "Floor", {step("Div", {step("Log", {magnitude}), number(std::numbers::ln2_v<float>)})});
    const std::string spacing = step("Pow", {number(2), step("Sub", {octave, number(3)})});
    return step("Mul", {step("Round", {step("Div", {value, spacing})}), spacing});
  }

  /// In arithmetic, since Q and DQ know no narrower bounds, and 16 bits only from opset 21.
  std::vector<Node> rounding_nodes(const std::string& value, const Encoding& encoding) {
    std::vector<Node> nodes;
    const auto bound = [&](int32_t code) {
      std::vector<float> steps;
      steps.reserve(encoding.zero_points.size());
      for (const int32_t zero : encoding.zero_points)
        steps.push_back(static_cast<float>(int64_t{code} - zero));
      return along_axis(std::move(steps), encoding.axis, value, nodes);
    };
    const std::string scale = along_axis(encoding.scales, encoding.axis, value, nodes);
    const std::string lowest = bound(encoding.codes.lowest);
    const std::string highest = bound(encoding.codes.highest);
    std::string result = append_node(model_, nodes, "Div", {value, scale}, "onnxq_step");
    result = encoding.codes.type == DataType::float8
                 ? round_to_float8(result, nodes)
                 : append_node(model_, nodes, "Round", {result}, "onnxq_step");
    result = append_node(model_, nodes, "Max", {result, lowest}, "onnxq_step");
    result = append_node(model_, nodes, "Min", {result, highest}, "onnxq_step");
    append_node(model_, nodes, "Mul", {result, scale}, "onnxq_step");
    return nodes;
  }

  std::string round(const std::string& tensor, std::string value) {
    for (const Rounding& rounding : roundings_.at(tensor)) {
      for (const size_t d : rounding.disturbances) wires[d].push_back({all_off.size()});
      const std::string condition = add_input("_switch", switch_position(false), Shape{});
      value = choose(condition, rounding_nodes(value, rounding.encoding), value, tensor);
    }
    return value;
  }

  /// The other weight is an input, so that it exists only while it is tried.
  std::string reweight(Node node, const std::string& tensor) {
    for (const auto& [d, make] : weights_.at(node.name)) wires[d].push_back({all_off.size(), make});
    const std::string condition = add_input("_switch", switch_position(false), Shape{});
    node.inputs[node.is("Gather") ? 0 : 1] = add_input("_weight", make_scalar(0.0F), std::nullopt);
    node.name = model_.node_names.fresh(node.name, "_reweighted");
    const std::string value =
        std::exchange(node.outputs[0], model_.tensor_names.fresh("onnxq_reweighted"));
    return choose(condition, {std::move(node)}, value, tensor);
  }

  void add(Node node) {
    const bool is_reweighted =
        weights_.contains(node.name) && node.inputs.size() > 1 && node.outputs.size() == 1;
    const std::vector<std::string> tensors = node.outputs;
    for (std::string& name : node.outputs) {
      if (is_reweighted || is_rounded(name)) name = model_.tensor_names.fresh(name, "_exact");
    }
    model_.graph.nodes.push_back(node);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (node.outputs[i] == tensors[i]) continue;
      const std::string value = is_reweighted ? reweight(node, tensors[i]) : node.outputs[i];
      if (is_rounded(tensors[i])) round(tensors[i], value);
      model_.graph.nodes.back().outputs[0] = tensors[i];
    }
  }

  Model& model_;
  NameMap<std::vector<Rounding>> roundings_;
  NameMap<std::vector<std::pair<size_t, const std::function<Tensor()>*>>> weights_;
};

/// The runtime allocates an If's result by its inferred shape, and before opset 22 it can infer
/// one row too many for a pool with `ceil_mode`. With free sizes it infers nothing.
void free_sizes_before_doubtful_pools(Model& model) {
  const auto is_doubtful = [&](const Node& node) {
    return node.attribute<int64_t>("ceil_mode", 0) != 0 &&
           !model.type_of(node.output()).shape.and_then(checked_size);
  };
  if (std::ranges::none_of(model.graph.nodes, is_doubtful)) return;
  for (auto& [name, type] : model.types) {
    if (type.shape) std::ranges::fill(*type.shape, -1);
  }
  for (auto* ports : {&model.graph.inputs, &model.graph.outputs}) {
    for (Port& port : *ports) {
      if (!port.type.shape || port.default_value) continue;
      std::ranges::fill(*port.type.shape, -1);
      port.declaration.clear();
    }
  }
}

}  // namespace

Switchboard::Switchboard(const Runtime& runtime, Model model,
                         std::span<const Disturbance> disturbances) {
  free_sizes_before_doubtful_pools(model);
  Wiring wiring(model, disturbances);
  wires_ = std::move(wiring.wires);
  all_off_ = std::move(wiring.all_off);
  session_.emplace(runtime, model);
}

std::vector<Tensor> Switchboard::run(Sample sample, std::span<const size_t> active) const {
  const size_t first = sample.size();
  sample.insert(sample.end(), all_off_.begin(), all_off_.end());
  for (const size_t disturbance : active) {
    for (const Wire& wire : wires_[disturbance]) {
      sample[first + wire.switch_input].tensor = switch_position(true);
      if (wire.make_weight) sample[first + wire.switch_input + 1].tensor = (*wire.make_weight)();
    }
  }
  return session_->run(sample);
}

}  // namespace onnxq
