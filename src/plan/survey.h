// What the steps of planning know about a model.
#pragma once

#include "graph/index.h"
#include "plan/operators.h"
#include "plan/plan.h"
#include "plan/precision.h"

namespace onnxq {

struct Survey {
  /// Without a calibration, every float tensor is assumed to quantize well.
  Survey(const Model& surveyed, const Calibration* measured, const PlanOptions& chosen);

  const Behavior& behavior(const Node& node) const { return behaviors.at(&node); }

  bool is_assigned(const Node& node) const { return options.assigned.contains(node.name); }
  Form form_of(const Node& node) const {
    const Assignment* assigned = lookup(options.assigned, node.name);
    return assigned ? assigned->form : scheme.form;
  }

  /// The tensor whose statistics serve for `name`. Where only a Relu or Clip reads it, that is the
  /// clamp's output: the rest is lost anyway, and a probe between them would stop their fusion.
  const std::string& observed_as(const std::string& name) const;
  const TensorStatistics* statistics(const std::string& name) const;

  /// The user's override of an activation, or of the clamp output that stands for it.
  const TensorOverride* override_of(const std::string& name) const;
  DataType activation_type(const std::string& name) const;

  /// If `name` is attention scores with a mask applied: the scores without it. Otherwise null.
  const std::string* unmasked(const std::string& name) const;

  const Model& model;
  const Calibration* calibration;
  const PlanOptions& options;
  const Scheme& scheme = options.scheme;
  Index index;
  std::unordered_map<const Node*, Behavior> behaviors;
  NameMap<std::string> clamp_outputs;
  NameSet learned;        ///< Computed from a weighted operator or a table.
  NameSet signals;        ///< Those, and what is computed from a float input.
  NameSet before_layers;  ///< Reaching a weighted operator.
  NameSet settings;       ///< Not learned, and only read as scales, bounds or the like.
  NameSet replaceable;    ///< Computed from an input that has a default, which callers may replace.
  NameSet wide;           ///< With 16-bit codes, as the nodes that write them were assigned.
  NameSet masks;          ///< Added to attention scores, or on their way there.
  NameMap<std::string> tied_weights;
  PrecisionNeeds needs;
  NameSet fused;             ///< Not rounded, if the nodes on their two sides run in integers.
  size_t most_channels = 0;  ///< That any layer both reads and writes.
};

}  // namespace onnxq
