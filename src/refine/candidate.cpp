#include "refine/candidate.h"

namespace onnxq {

Draft sketch(const Recipe& recipe) {
  return make_draft(recipe.variant->model, recipe.variant->calibration, recipe.plan);
}

Candidate build(Recipe recipe, const Judge& judge) {
  Draft draft = sketch(recipe);
  if (recipe.rounded) use_rounded_weights(draft, *recipe.rounded);
  if (recipe.corrector) recipe.corrector->correct(draft);
  Score score = judge.score(draft);
  return {std::move(recipe), std::move(draft), std::move(score)};
}

}  // namespace onnxq
