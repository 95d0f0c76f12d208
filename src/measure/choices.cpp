#include "measure/choices.h"

#include <ranges>
#include <set>

#include "core/text.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

/// The inputs, from the first slot to the last, whose values set the size of an operator's result.
const NameMap<std::pair<size_t, size_t>> kSizeSlots{
    {"Compress", {1, 1}}, {"ConstantOfShape", {0, 0}},
    {"Expand", {1, 1}},   {"If", {0, 0}},
    {"Loop", {0, 1}},     {"NonZero", {0, 0}},
    {"OneHot", {1, 1}},   {"Pad", {1, 1}},
    {"Range", {0, 2}},    {"Reshape", {1, 1}},
    {"Resize", {2, 3}},   {"Slice", {1, 4}},
    {"Split", {1, 1}},    {"Tile", {1, 1}},
    {"TopK", {1, 1}},     {"Unique", {0, 0}},
};

/// The type of the steps that the node makes of a float input; undefined if it makes none.
DataType step_type(const Model& model, const Node& node) {
  if (node.is_any({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "TopK"}))
    return DataType::int64;
  if (node.is_any({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}))
    return DataType::boolean;
  const DataType type = model.type_of(node.output()).element;
  if (node.is_any({"Bernoulli", "Ceil", "Floor", "Hardmax", "Multinomial", "Round", "Sign"}))
    return type == DataType::undefined ? DataType::float32 : type;
  const auto to = static_cast<DataType>(node.attribute<int64_t>("to", 1));
  return node.is("Cast") && !is_floating(to) ? to : DataType::undefined;
}

struct Steering {
  NameSet shapes;   ///< The tensors on whose shape that of an output depends.
  NameSet sizes;    ///< Those on whose values it depends.
  NameSet indices;  ///< Those whose values pick elements of another.
};

/// `aligned` are the tensors, besides the outputs, that must have one shape in both models.
Steering find_steering(const Model& model, NameSet aligned) {
  Steering steering{.shapes = std::move(aligned)};
  for (const Port& port : model.graph.outputs) steering.shapes.insert(port.name);
  for (const Node& node : std::views::reverse(model.graph.nodes)) {
    const auto writes_to = [&](const NameSet& set) {
      return std::ranges::any_of(node.outputs,
                                 [&](const std::string& name) { return set.contains(name); });
    };
    const std::vector<std::string> reads = all_reads(node);
    // Up to the last step: one before it only changes a float value a little.
    const bool is_step = step_type(model, node) != DataType::undefined &&
                         !node.is_any({"Cast", "NonZero"}) &&
                         is_floating(model.type_of(node.input(0)).element);
    if (writes_to(steering.sizes) && !has_weights(node) && !is_step)
      (node.is_any({"Shape", "Size"}) ? steering.shapes : steering.sizes)
          .insert(reads.begin(), reads.end());
    if (node.op.starts_with("Gather") || node.op.starts_with("Scatter"))
      steering.indices.insert(node.input(1));
    if (node.is("OneHot")) steering.indices.insert(node.input(0));
    if (!writes_to(steering.shapes)) continue;
    // A Scatter puts the picked elements back, so their number shows no further.
    steering.shapes.insert(reads.begin(),
                           node.op.starts_with("Scatter") ? reads.begin() + 1 : reads.end());
    if (const auto* slots = lookup(kSizeSlots, node.op)) {
      for (size_t slot = slots->first; slot <= slots->second; ++slot)
        steering.sizes.insert(node.input(slot));
    }
  }
  steering.indices = tensors_upstream(model, std::move(steering.indices), has_weights);
  return steering;
}

/// Whether the size or order of what follows depends on the node's values, whatever reads it.
bool selects(const Index& index, const Node& node) {
  // Two near scores that swap places would count as a large error in each box.
  return node.is_any({"NonMaxSuppression", "NonZero", "Unique"}) ||
         (node.is("TopK") && !index.consumers(node.output(1)).empty());
}

class ChoiceFinder {
 public:
  ChoiceFinder(const Model& model, const NameSet& aligned)
      : model_(model),
        index_(model.graph),
        steering_(find_steering(model, aligned)),
        learned_(tensors_downstream(
            model, {}, [&](const Node& node) { return holds_weights(model, node); })) {}

  ChoiceMap find() && {
    for (const Node& node : model_.graph.nodes) {
      const std::vector<std::string> reads = all_reads(node);
      const auto reads_any = [&](const NameSet& set) {
        return std::ranges::any_of(reads,
                                   [&](const std::string& name) { return set.contains(name); });
      };
      const bool varies =
          holds_weights(model_, node) ||
          any_inner(node, [&](const Node& inner) { return holds_weights(model_, inner); }) ||
          (!node.is_any({"Shape", "Size"}) && reads_any(map_.continuous));
      const size_t before = map_.choices.size();
      if (varies || node.is_any({"Bernoulli", "Multinomial"})) add_choices(node);
      const bool chooses = map_.choices.size() > before;
      if (chooses || reads_any(map_.after_choices))
        map_.after_choices.insert(node.outputs.begin(), node.outputs.end());
      if (varies && !chooses) map_.continuous.insert(node.outputs.begin(), node.outputs.end());
      if (varies && node.is("TopK")) map_.continuous.insert(node.output());
    }
    return std::move(map_);
  }

 private:
  static bool any_inner(const Node& node, const auto& test) {
    bool found = false;
    for (const Subgraph& subgraph : node.subgraphs)
      for_each_node(subgraph.graph, [&](const Node& inner) { found = found || test(inner); });
    return found;
  }

  /// A threshold often only picks the piece of a function that is continuous as a whole, such as a
  /// spline, and another model's piece would be the wrong one. So it counts only if sizes follow.
  bool needs_forcing(const Node& node, const std::string& output) const {
    if (node.is_any({"NonZero", "Unique"})) return steering_.shapes.contains(output);
    return selects(index_, node) || steering_.sizes.contains(output) ||
           node.is_any({"Bernoulli", "Multinomial"}) ||
           (node.is_any({"ArgMax", "ArgMin"}) && steering_.indices.contains(output));
  }

  void add_choices(const Node& node) {
    const auto selects_learned = [&](const Node& inner) {
      return selects(index_, inner) && std::ranges::any_of(inner.inputs, [&](const auto& name) {
               return learned_.contains(name);
             });
    };
    const auto has_type = [&](const std::string& name) {
      return name.empty() || is_numeric(model_.type_of(name).element);
    };
    // Nothing inside a subgraph can be fed, so its whole result is the choice.
    if ((node.is("Unique") && needs_forcing(node, node.output())) ||
        any_inner(node, selects_learned)) {
      if (!std::ranges::all_of(node.outputs, has_type)) return;
      for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
        const DataType type = model_.type_of(node.output(slot)).element;
        if (!node.output(slot).empty())
          map_.choices.push_back({node, slot, {type}, !is_floating(type)});
      }
      return;
    }
    const size_t slot = node.is("TopK") ? 1 : 0;
    const DataType type = step_type(model_, node);
    if (type != DataType::undefined && needs_forcing(node, node.output(slot)))
      map_.choices.push_back({node,
                              slot,
                              {type, model_.type_of(node.output(slot)).shape},
                              !node.is_any({"Bernoulli", "Multinomial"})});
  }

  const Model& model_;
  Index index_;
  Steering steering_;
  NameSet learned_;
  ChoiceMap map_;
};

/// The picks of a node whose output lists them, in any order.
std::set<std::vector<float>> picks_of(const DiscreteChoice& choice, const Tensor& tensor) {
  const Tensor values = convert(tensor, DataType::float32);
  const bool is_top = choice.node.is("TopK");
  const int list_axis = is_top ? static_cast<int>(choice.node.attribute<int64_t>("axis", -1))
                        : choice.node.is("NonZero") ? 1
                                                    : 0;
  const AxisLayout layout = layout_around(values.shape, list_axis);
  // A pick of TopK is one index in one row. Those of the others are whole rows or columns.
  std::vector<std::vector<float>> picks(is_top ? values.size() : layout.channels);
  for (size_t i = 0; i < values.size(); ++i) {
    std::vector<float>& pick = picks[is_top ? i : i / layout.inner % layout.channels];
    const size_t row = i / layout.inner / layout.channels;
    if (is_top) pick = {static_cast<float>(row), static_cast<float>(i % layout.inner)};
    pick.push_back(values.values<float>()[i]);
  }
  return {picks.begin(), picks.end()};
}

}  // namespace

ChoiceMap find_choices(const Model& model) {
  // A given choice only fits candidates that are the float model's too. So whatever decides their
  // number, such as a threshold before suppression, is a choice as well.
  for (NameSet aligned;;) {
    ChoiceMap map = ChoiceFinder(model, aligned).find();
    const size_t known = aligned.size();
    for (const DiscreteChoice& choice : map.choices) {
      for (std::string& name : all_reads(choice.node)) aligned.insert(std::move(name));
    }
    if (aligned.size() == known) return map;
  }
}

Node* find_same_node(Model& model, const Node& node) {
  // Other tools may name the nodes anew, but keep their tensors' names.
  const auto found = std::ranges::find_if(model.graph.nodes, [&](const Node& other) {
    return other.op == node.op &&
           (other.name == node.name || other.outputs.back() == node.outputs.back());
  });
  return found == model.graph.nodes.end() ? nullptr : &*found;
}

std::string choice_input(size_t position) { return fmt::format("onnxq_choice_{}", position); }

std::vector<std::string> force_choices(Model& model, std::span<const DiscreteChoice> choices) {
  std::vector<std::string> own;
  NameMap<std::vector<Node>> additions;  // By the node that they follow.
  for (const DiscreteChoice& choice : choices) {
    Node* node = find_same_node(model, choice.node);
    if (!node) fail("the quantized model lacks {}", describe(choice.node));
    const std::string given = choice_input(own.size());
    model.graph.inputs.push_back({given, choice.type});
    const auto take_over = [&](size_t slot) {
      return std::exchange(node->outputs[slot],
                           model.tensor_names.fresh(node->output(slot), "_own"));
    };
    std::vector<Node>& added = additions[node->name];
    // A float16 model rounds to float16, and its prepared form to float32.
    const DataType type = model.type_of(node->output(choice.slot)).element;
    added.push_back(is_floating(type) && type != choice.type.element
                        ? make_cast(model, given, take_over(choice.slot), type)
                        : make_node(model, "Identity", {given}, take_over(choice.slot)));
    own.push_back(node->output(choice.slot));
    if (!node->is("TopK")) continue;
    added.push_back(make_node(model, "GatherElements", {node->input(0), given}, take_over(0)));
    added.back().attributes["axis"] = node->attribute<int64_t>("axis", -1);
  }
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const std::vector<Node>* added = lookup(additions, node.name);
    nodes.push_back(std::move(node));
    if (added) nodes.append_range(*added);
  });
  return own;
}

ChoiceTally compare_choice(const DiscreteChoice& choice, const Tensor& expected,
                           const Tensor& actual) {
  ChoiceTally tally;
  const Node& node = choice.node;
  if (node.is_any({"NonMaxSuppression", "NonZero", "TopK", "Unique"}) || !node.subgraphs.empty()) {
    const auto wanted = picks_of(choice, expected);
    const auto got = picks_of(choice, actual);
    tally.compared = static_cast<double>(wanted.size() + got.size()) / 2;
    for (const std::vector<float>& pick : wanted) tally.agreed += got.contains(pick) ? 1 : 0;
    return tally;
  }
  const Tensor wanted = convert(expected, DataType::float64);
  const Tensor got = convert(actual, DataType::float64);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double value = wanted.values<double>()[i];
    const bool is_same = wanted.shape == got.shape && value == got.values<double>()[i];
    // Most of a threshold's mask is unset in both, which says nothing.
    if (expected.type == DataType::boolean && is_same && value == 0) continue;
    tally.compared += 1;
    tally.agreed += is_same ? 1 : 0;
  }
  return tally;
}

}  // namespace onnxq
