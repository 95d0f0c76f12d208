// Discrete choices inside a model: which boxes survive, how long a sound lasts, which expert runs.
// One that falls the other way makes all that follows incomparable, however good the model is. So
// the quantized model is given the float model's choice, and its own is only counted.
#pragma once

#include "graph/model.h"

namespace onnxq {

struct DiscreteChoice {
  Node node;        ///< Of the float model's main graph.
  size_t slot = 0;  ///< The output that holds the choice.
  ValueType type;
  bool counts = true;  ///< Whether its agreement is reported; a node's further outputs add nothing.

  const std::string& tensor() const { return node.output(slot); }
};

struct ChoiceMap {
  std::vector<DiscreteChoice> choices;
  NameSet after_choices;
  /// The tensors that rounding changes even when the choices are given.
  NameSet continuous;
};

ChoiceMap find_choices(const Model& model);

/// The node of another form of the model that does what `node` does, or null.
Node* find_same_node(Model& model, const Node& node);

/// Makes each choice an input, named by `choice_input`, and gives the names under which the model
/// still computes its own.
std::vector<std::string> force_choices(Model& model, std::span<const DiscreteChoice> choices);
std::string choice_input(size_t position);

struct ChoiceTally {
  double agreed = 0;
  double compared = 0;
};

ChoiceTally compare_choice(const DiscreteChoice& choice, const Tensor& expected,
                           const Tensor& actual);

}  // namespace onnxq
