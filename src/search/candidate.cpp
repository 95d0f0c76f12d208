#include "search/candidate.h"

namespace onnxq {

Recipe with_stored_weights(Recipe recipe, std::span<const std::string> layers,
                           const std::string& reason) {
  for (const std::string& name : layers)
    recipe.plan.assigned.try_emplace(name, Form::stored, reason);
  return recipe;
}

Draft sketch(const Recipe& recipe) {
  return make_draft(recipe.variant->model, recipe.variant->calibration, recipe.plan);
}

Candidate build(Recipe recipe, const Evaluator& judge) {
  Draft draft = sketch(recipe);
  if (recipe.fitted_to)
    fit_layers(judge.runtime(), recipe.variant->model, *recipe.fitted_to, recipe.effort, draft);
  Evaluation score = judge.evaluate(emit_to_measure(judge.runtime(), draft));
  return {std::move(recipe), std::move(draft), std::move(score)};
}

}  // namespace onnxq
