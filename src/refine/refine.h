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
  std::vector<std::string> keep_fp32;
  Budget budget;
  bool tune = false;
  /// Statistics from more samples than there are here, by the prepared model's tensors.
  Statistics saved;
};

struct Refined {
  Draft draft;
  /// The float model that the draft approximates, tensor for tensor.
  Model float_model;
  Method method = Method::minmax;
  size_t held_out = 0;
  std::vector<StepReport> steps;
};

/// `original` is the user's model, which a tuned one must not be slower than. A budget is judged on
/// `eval` if there is one, else like the steps on a share of `samples` that is held out.
Refined refine(const Runtime& runtime, const Model& original, const Model& prepared,
               const Samples& samples, const Samples& eval, const RefineOptions& options);

}  // namespace onnxq
