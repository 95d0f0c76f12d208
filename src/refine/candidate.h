// Building and scoring the candidates among which refining chooses.
#pragma once

#include "measure/evaluator.h"
#include "refine/bias_correction.h"
#include "refine/rounding.h"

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
  std::shared_ptr<const RoundedWeights> rounded;
  std::shared_ptr<const BiasCorrector> corrector;
};

struct Candidate {
  Recipe recipe;
  Draft draft;
  Evaluation score;
};

/// The draft as far as its speed goes: without the steps that only change constants.
Draft sketch(const Recipe& recipe);

Candidate build(Recipe recipe, const Evaluator& judge);

}  // namespace onnxq
