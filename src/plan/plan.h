// Every decision about a model, as plain data, made before any emitter runs.
#pragma once

#include "calibrate/ranges.h"
#include "graph/model.h"
#include "plan/target.h"

namespace onnxq {

enum class Execution {
  floating,
  integer,
  /// A Relu or Clip that its tensor's range already performs. The node goes.
  folded,
  /// The node goes, and its output is its input's codes read with another encoding.
  reread,
};

struct NodePlan {
  Execution execution = Execution::floating;
  /// Why it runs in float, for an operator that might not have.
  std::string reason;
  /// The constant inputs to quantize, by slot.
  std::map<size_t, Encoding> constants;
  /// For a float node: restore its weight by Cast and Mul, which the runtime folds when it loads.
  bool restore_at_load = false;
};

struct ActivationPlan {
  Encoding encoding;
  /// The tensor for which the encoding was chosen; others share it through data movement.
  std::string owner;
  /// The user's model already has a Q/DQ pair here.
  bool preexisting = false;
  /// How far the codes read below the real values, where a shift was rounded to whole codes.
  float shortfall = 0;
};

struct Plan {
  NameMap<NodePlan> nodes;              ///< By node name.
  NameMap<ActivationPlan> activations;  ///< The tensors that exist as codes.

  Execution execution(const Node& node) const { return nodes.at(node.name).execution; }
};

/// A layer that a search returned to float.
struct FloatLayer {
  std::string reason;
  bool float_weights = false;
};

struct PlanOptions {
  Target target = kPortableCpu;
  /// Substrings of the user's node names. Those nodes stay wholly float.
  std::vector<std::string> keep_fp32;
  /// Go beyond the usual QDQ layout: shifts become zero points, attention stays float, and float
  /// layers restore their weights at load.
  bool long_regions = false;
  NameMap<FloatLayer> float_layers;  ///< By node name.
};

/// The tensors whose statistics a plan for this model may need, in topological order.
std::vector<std::string> tensors_to_observe(const Model& model);

Plan make_plan(const Model& model, const Calibration& calibration, const PlanOptions& options);

/// Whether one of the user's nodes that `node` stands for has `pattern` in its name.
bool matches(const Node& node, std::string_view pattern);

}  // namespace onnxq
