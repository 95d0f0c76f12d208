// What `--effort standard` and `max` add: steps that are each kept only if they help on samples
// that they were not fitted to.
#pragma once

#include "onnxq/quantize.h"
#include "refine/budget.h"

namespace onnxq {

struct RefineOptions {
  Effort effort = Effort::standard;
  /// If the user chose no method, the better of `mse` and `minmax` is used.
  std::optional<Method> method;
  double percentile = 0;
  Scheme scheme;
  /// The user's. They are applied last, as the layers that a search finds are.
  std::map<std::string, NodeOverride> float_nodes;
  NameSet unscaled;  ///< Tensors whose overrides would not fit once equalized.
  /// If set, exactly these steps are kept, whether they help or not.
  std::optional<std::vector<std::string>> replayed_steps;
  Budget budget;
  Task task;
  bool tune = false;
  /// Statistics from more samples than there are here, by the prepared model's tensors.
  Statistics saved;
};

struct Refined {
  Draft draft;
  /// The float model that the draft approximates, tensor for tensor.
  Model float_model;
  Method method = Method::minmax;
  Samples held_out;  ///< Those that nothing was fitted to; null if there were too few.
  std::vector<StepReport> steps;
};

/// The rule for activations of the scheme's type.
RangeRule range_rule(const RefineOptions& options, Method method);

/// Adds the nodes of `model` that stand for the user's `float_nodes`.
void add_float_nodes(PlanOptions& plan, const Model& model, const RefineOptions& options);

/// `original` is the user's model, which a tuned one must not be slower than. A budget is judged on
/// `eval` if there is one, else like the steps on a share of `samples` that is held out.
Refined refine(const Runtime& runtime, const Model& original, const Model& prepared,
               const Samples& samples, const Samples& eval, const RefineOptions& options);

}  // namespace onnxq
