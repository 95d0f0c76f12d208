// What `--effort standard` and `max` add to a plain plan: the choice of ranges and of each layer's
// form, and fitted weights. Finalists are judged on samples that they were not fitted to.
#pragma once

#include "search/options.h"

namespace onnxq {

struct Refined {
  Draft draft;
  /// The float model that the draft approximates, tensor for tensor.
  Model float_model;
  Method method = Method::minmax;
  Scheme scheme;
  std::string form_reason;  ///< Why its form is not the one that the options had; else empty.
  bool is_equalized = false;
  bool is_fitted = false;
  Samples held_out;  ///< Those that nothing was fitted to; null if there were too few.
  std::vector<StepReport> steps;
  NameSet wide_nodes;  ///< Those that were assigned 16-bit activations.
};

/// `original` is the user's model, which a tuned one must not be slower than. A budget is judged on
/// `eval` if there is one, else like the steps on a share of `samples` that is held out.
Refined refine(const Runtime& runtime, const Model& original, const Model& prepared,
               const Samples& samples, const Samples& eval, const RefineOptions& options);

}  // namespace onnxq
