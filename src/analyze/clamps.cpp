#include "analyze/clamps.h"

#include <cmath>

#include <ranges>

#include "plan/operators.h"

namespace onnxq {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Past this, what is left of Sigmoid's slope is far below an 8-bit step.
constexpr float kSigmoidFlat = 8;

/// output = clamp(input * factor + shift), with a positive factor.
struct Ramp {
  std::string input;
  float factor = 1;
  float shift = 0;
  Bounds clamp;

  Bounds forward(Bounds in) const {
    const auto map = [&](float x) {
      return std::clamp(x * factor + shift, clamp.lower, clamp.upper);
    };
    return {map(in.lower), map(in.upper)};
  }
  Bounds backward(Bounds out) const {
    const auto map = [&](float y) {
      return (std::clamp(y, clamp.lower, clamp.upper) - shift) / factor;
    };
    return {map(out.lower), map(out.upper)};
  }
};

std::optional<Ramp> as_ramp(const Model& model, const Node* node) {
  if (!node) return std::nullopt;
  if (node->is("HardSigmoid") && node->attribute("alpha", 0.2F) > 0)
    return Ramp{
        node->input(0), node->attribute("alpha", 0.2F), node->attribute("beta", 0.5F), {0, 1}};
  for (const size_t slot : {0, 1}) {
    const std::optional<float> addend =
        node->is("Add") ? model.scalar(node->input(slot)) : std::nullopt;
    if (addend && std::isfinite(*addend)) return Ramp{node->input(1 - slot), 1, *addend};
  }
  const Behavior behavior = behavior_of(model, *node);
  if (behavior.role == Role::clamp)
    return Ramp{node->input(0), 1, 0, {behavior.lower, behavior.upper}};
  if (behavior.role == Role::rescale) return Ramp{node->input(behavior.data[0]), behavior.factor};
  if (behavior.role == Role::movement && !behavior.interpolates) return Ramp{node->input(0)};
  return std::nullopt;
}

/// The ramps that lead to `tensor`, last first, starting from `start` if that is reached.
std::vector<Ramp> ramps_to(const Model& model, const Index& index, std::string tensor,
                           const std::string& start = "") {
  constexpr size_t kLongest = 8;
  std::vector<Ramp> ramps;
  while (tensor != start && ramps.size() < kLongest) {
    const std::optional<Ramp> ramp = as_ramp(model, index.producer(tensor));
    if (!ramp) break;
    tensor = ramp->input;
    ramps.push_back(*ramp);
  }
  return ramps;
}

/// For `x * gate(x)`: x matters only where the gate is not zero.
Bounds open_gate(const Model& model, const Index& index, const std::string& x,
                 const std::string& gate) {
  const Node* last = index.producer(gate);
  if (last && last->is("Sigmoid") && last->input(0) == x) return {.lower = -kSigmoidFlat};
  const std::vector<Ramp> ramps = ramps_to(model, index, gate, x);
  if (ramps.empty() || ramps.back().input != x || guaranteed_bounds(model, index, gate).lower != 0)
    return {};
  Bounds open;
  for (const Ramp& ramp : ramps) open = ramp.backward(open);
  return {.lower = open.lower};
}

}  // namespace

Bounds guaranteed_bounds(const Model& model, const Index& index, const std::string& tensor) {
  Bounds bounds;
  for (const Ramp& ramp : std::views::reverse(ramps_to(model, index, tensor)))
    bounds = ramp.forward(bounds);
  return bounds;
}

NameMap<Bounds> harmless_bounds(const Model& model, const Index& index) {
  NameMap<Bounds> bounds;
  const auto needed_by = [&](const Node& node, const std::string& tensor) -> Bounds {
    if (node.is_any({"Shape", "Size"})) return {kInfinity, -kInfinity};
    if (node.is("HardSwish")) return {.lower = -3};
    if (node.is("Sigmoid")) return {-kSigmoidFlat, kSigmoidFlat};
    const std::optional<Ramp> ramp = as_ramp(model, &node);
    if (ramp && ramp->input == tensor && node.outputs.size() == 1)
      return ramp->backward(bounds[node.output()]);
    if (!node.is("Mul")) return {};
    return open_gate(model, index, tensor, node.input(node.input(0) == tensor ? 1 : 0));
  };
  const auto settle = [&](const std::string& tensor) {
    Bounds needed{kInfinity, -kInfinity};
    for (const Node* reader : index.consumers(tensor)) {
      const Bounds one = needed_by(*reader, tensor);
      needed = {std::min(needed.lower, one.lower), std::max(needed.upper, one.upper)};
    }
    if (needed.lower < needed.upper && !index.is_output(tensor)) bounds[tensor] = needed;
  };
  for (const Node* node : std::views::reverse(index.nodes()))
    std::ranges::for_each(node->outputs, settle);
  for (const Port& port : model.graph.inputs) settle(port.name);
  return bounds;
}

}  // namespace onnxq
