// Patterns: trees of plain values, written as the graph that they match, from its result upwards.
//
//   op("Mul", {any("x"), op("Sigmoid", {any("x")}).as("gate")})
//
// A label names the tensor that a part matched. Parts with one label match one tensor.
#pragma once

#include "graph/model.h"

namespace onnxq::match {

struct Pattern {
  enum class Kind { any, absent, constant, scalar, op, either, formula };
  using NodeTest = bool (*)(const Model&, const Node&);

  Kind kind = Kind::any;
  std::string_view label;
  std::string_view op_type;
  /// An operator's inputs, the alternatives of `either`, or a formula's argument.
  std::vector<Pattern> parts;
  std::optional<float> value;
  double (*function)(double) = nullptr;
  NodeTest test = nullptr;
  bool is_shared = false;

  Pattern as(std::string_view name) const;
  /// For an operator: the node must also pass `node_test`, which mostly reads attributes.
  Pattern where(NodeTest node_test) const;
  /// Others may read what this part's nodes write, and those then stay for them. Without this,
  /// only the root's result may be seen from outside a match.
  Pattern shared() const;
};

Pattern any(std::string_view label = "");

/// An optional input that is left out.
Pattern absent();

Pattern constant(std::string_view label);

/// A float32 constant of one element that adds no axis to its reader's other inputs.
Pattern scalar(std::string_view label);
Pattern number(float value);

/// The first output of a node without subgraphs. `type` is like "Conv" or "com.microsoft.Gelu".
/// Inputs past those listed may be anything, and the two of Add and Mul match in either order.
Pattern op(std::string_view type, std::vector<Pattern> inputs = {});

/// The first alternative with which the whole pattern matches and its condition holds.
Pattern either(std::vector<Pattern> alternatives);

/// Any arithmetic on one tensor and on scalars that computes `function` of that tensor.
Pattern formula(double (*function)(double), Pattern argument);

}  // namespace onnxq::match
