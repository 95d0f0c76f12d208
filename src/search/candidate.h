// Building and scoring the candidates among which refining chooses.
#pragma once

#include "fit/sweep.h"
#include "measure/evaluator.h"

namespace onnxq {

/// A float model, and what calibration saw in it.
struct Variant {
  Model model;
  Calibration calibration;
  Method method = Method::minmax;
  bool is_equalized = false;
};

/// Everything that makes one candidate. Copies are cheap.
struct Recipe {
  std::shared_ptr<const Variant> variant;
  PlanOptions plan;
  /// What its layers are fitted to; null for nearest rounding.
  Samples fitted_to;
  FitEffort effort;
};

struct Candidate {
  Recipe recipe;
  Draft draft;
  Evaluation score;
};

/// The recipe with these layers in float, unless they have been assigned a form already.
Recipe with_stored_weights(Recipe recipe, std::span<const std::string> layers,
                           const std::string& reason);

/// The draft as far as its speed goes: without fitting, which only changes constants.
Draft sketch(const Recipe& recipe);

Candidate build(Recipe recipe, const Evaluator& judge);

}  // namespace onnxq
