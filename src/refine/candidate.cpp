#include "refine/candidate.h"

namespace onnxq {

Draft sketch(const Recipe& recipe) {
  return make_draft(recipe.variant->model, recipe.variant->calibration, recipe.plan);
}

Candidate build(Recipe recipe, const Evaluator& judge) {
  Draft draft = sketch(recipe);
  if (recipe.rounded) use_rounded_weights(draft, *recipe.rounded);
  if (recipe.corrector) recipe.corrector->correct(draft);
  Evaluation score = judge.evaluate(emit_to_measure(judge.runtime(), draft));
  return {std::move(recipe), std::move(draft), std::move(score)};
}

}  // namespace onnxq
