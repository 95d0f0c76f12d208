#include "refine/tune.h"

#include <array>

#include "emit/emit.h"
#include "refine/float_layers.h"
#include "runtime/timing.h"

namespace onnxq {
namespace {

using Stretch = std::vector<std::string>;

Recipe with_float(Recipe recipe, const Stretch& layers) {
  for (const std::string& name : layers)
    recipe.plan.float_layers.try_emplace(name, "it is faster in float on this machine (--tune)");
  return recipe;
}

/// Consecutive layers of about equal cost. A single layer in float would mostly time its
/// conversions.
std::vector<Stretch> split_into_stretches(const Recipe& recipe, size_t count) {
  std::vector<Stretch> stretches(count);
  double before = 0;
  const Draft draft = sketch(recipe);
  const auto shares = time_shares(draft, recipe.variant->calibration.statistics);
  NameSet tables;
  for_each_node(draft.model.graph, [&](const Node& node) {
    if (node.op.starts_with("Gather")) tables.insert(node.name);
  });
  for (const auto& [name, share] : shares) {
    // A table in 8 bits costs no time, and is most of some models' size.
    if (!tables.contains(name))
      stretches[std::min(static_cast<size_t>((before + share / 2) * static_cast<double>(count)),
                         count - 1)]
          .push_back(name);
    before += share;
  }
  std::erase(stretches, Stretch());
  return stretches;
}

Session load(const Runtime& runtime, const Draft& draft) {
  return {runtime, emit(draft.model, draft.plan)};
}

}  // namespace

Recipe without_integers(Recipe recipe) {
  for (const Stretch& stretch : split_into_stretches(recipe, 1))
    recipe = with_float(std::move(recipe), stretch);
  return recipe;
}

double measure_speedup(const Runtime& runtime, const Model& baseline, const Draft& draft,
                       const Sample& sample) {
  const std::vector<double> times = time_sessions(
      runtime, std::array{Session(runtime, baseline), load(runtime, draft)}, sample, 1);
  return times[0] / times[1];
}

Recipe tune(const Runtime& runtime, Recipe recipe, const Sample& sample) {
  constexpr size_t kStretches = 8;
  constexpr double kClearGain = 1.02;
  const std::vector<Stretch> stretches = split_into_stretches(recipe, kStretches);
  Recipe best = recipe;
  std::vector<bool> best_in_float(stretches.size());
  Session best_session = load(runtime, sketch(best));
  const auto challenge = [&](const std::vector<bool>& in_float) {
    Recipe candidate = recipe;
    for (size_t i = 0; i < stretches.size(); ++i) {
      if (in_float[i]) candidate = with_float(std::move(candidate), stretches[i]);
    }
    const Session session = load(runtime, sketch(candidate));
    const std::vector<double> times =
        time_sessions(runtime, std::array{best_session, session}, sample);
    if (times[0] < kClearGain * times[1]) return;
    best = std::move(candidate);
    best_in_float = in_float;
    best_session = session;
  };
  // Start from the better extreme, since each border between float and integers costs conversions.
  challenge(std::vector(stretches.size(), true));
  for (size_t i = 0; i < stretches.size(); ++i) {
    std::vector<bool> flipped = best_in_float;
    flipped[i].flip();
    challenge(flipped);
  }
  return best;
}

}  // namespace onnxq
