#include "search/budget.h"

#include <fmt/ranges.h>

#include <ranges>

#include "core/text.h"
#include "measure/verify.h"

namespace onnxq {
namespace {

/// Class scores agree by their best class, and integer outputs element by element.
std::optional<double> worst_agreement(const Evaluation& score) {
  std::optional<double> worst = worst_top1_agreement(score.outputs);
  for (const OutputError& output : score.outputs) {
    if (output.exact_agreement) worst = std::min(worst.value_or(1), *output.exact_agreement);
  }
  if (worst) return worst;
  for (const ChoiceAgreement& choice : score.choices)
    worst = std::min(worst.value_or(1), choice.agreement);
  return worst;
}

/// A budget that is measured on the outputs says nothing about a layer that they do not depend on.
void require_evidence(const Candidate& candidate) {
  const std::vector<std::string> unchecked =
      unchecked_among(quantized_nodes(candidate.draft), candidate.score);
  if (unchecked.empty()) return;
  throw BudgetError(
      fmt::format("the budget cannot be checked: on these samples nothing that is compared depends "
                  "on {}; nothing was written; "
                  "give samples that reach every layer, or leave those out with --exclude-nodes",
                  quote_list(unchecked)));
}

void add_task_shortfalls(const Budget& budget, const std::optional<TaskScore>& task,
                         std::vector<std::string>& reached) {
  if (!budget.min_score && !budget.max_kl) return;
  if (!task) {
    throw BudgetError(
        "the budget cannot be checked: the samples gave the task nothing to score; nothing was "
        "written; "
        "give samples on which the float model finds something");
  }
  if (budget.max_kl && !(task->score <= *budget.max_kl))
    reached.push_back(
        fmt::format("a KL divergence of {:.3g} against --max-kl {}", task->score, *budget.max_kl));
  if (!budget.min_score) return;
  const double score = task->top1_agreement.value_or(task->score);
  const bool is_distance = task->lower_is_better && !task->top1_agreement;
  if (!(is_distance ? score <= *budget.min_score : score >= *budget.min_score))
    reached.push_back(
        fmt::format("a score of {:.4f} against --min-score {}", score, *budget.min_score));
}

Recipe with_steps(Recipe recipe, std::span<const Assignments> rungs) {
  recipe.plan.assigned = climb(std::move(recipe.plan.assigned), rungs);
  return recipe;
}

}  // namespace

std::string Budget::shortfall(const Candidate& candidate) const {
  const Evaluation& score = candidate.score;
  const std::optional<double> sqnr = worst_sqnr_db(score.outputs);
  const std::optional<double> agreement = worst_agreement(score);
  if (min_sqnr_db || min_agreement || min_score || max_kl) require_evidence(candidate);
  if (min_sqnr_db && !sqnr)
    fail_usage("--min-sqnr needs a float output that is not all zero; use --min-agreement");
  if (min_agreement && !agreement)
    fail_usage(
        "--min-agreement needs an output of class scores or labels, and the model has none; use "
        "--min-sqnr");
  std::vector<std::string> reached;
  if (min_sqnr_db && !(*sqnr >= *min_sqnr_db))
    reached.push_back(fmt::format("{:.1f} dB against --min-sqnr {}", *sqnr, *min_sqnr_db));
  if (min_agreement && !(*agreement >= *min_agreement)) {
    reached.push_back(
        fmt::format("agreement {:.4f} against --min-agreement {}", *agreement, *min_agreement));
  }
  add_task_shortfalls(*this, score.task, reached);
  // The user's metric may take long, so it is only asked when it decides.
  const double own = metric && reached.empty() ? metric(candidate.draft) : min_metric;
  if (!(own >= min_metric))
    reached.push_back(fmt::format("a metric of {:.6g} against the {:.6g} needed", own, min_metric));
  return fmt::to_string(fmt::join(reached, " and "));
}

Candidate meet_budget(const Recipe& start, Ladder steps, const Budget& budget,
                      const Evaluator& judge) {
  const auto attempt = [&](size_t count) {
    return build(with_steps(start, std::span(steps).first(count)), judge);
  };
  // Doubling, then halving: most budgets need only the first few steps.
  size_t too_few = 0;
  size_t enough = std::min<size_t>(1, steps.size());
  Candidate best = attempt(enough);
  for (std::string reached; !(reached = budget.shortfall(best)).empty();) {
    if (enough == steps.size()) {
      throw BudgetError(
          fmt::format("the budget cannot hold: with all but one weight back in float, the model "
                      "reached {}; nothing was written; lower the budget or keep the float model",
                      reached));
    }
    too_few = std::exchange(enough, std::min(2 * enough, steps.size()));
    best = attempt(enough);
  }
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    Candidate candidate = attempt(middle);
    const bool holds = budget.holds(candidate);
    (holds ? enough : too_few) = middle;
    if (holds) best = std::move(candidate);
  }
  // The last step was needed. With it in, some of those just before it may no longer be.
  constexpr size_t kRetrials = 4;
  steps.resize(enough);
  for (size_t back = 2; back <= std::min(enough, kRetrials + 1); ++back) {
    Ladder fewer = steps;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(enough - back));
    Candidate candidate = build(with_steps(start, fewer), judge);
    if (!budget.holds(candidate)) continue;
    best = std::move(candidate);
    steps = std::move(fewer);
  }
  return best;
}

void require_size(const Budget& budget, uint64_t bytes, std::string_view state) {
  if (!budget.max_bytes || bytes <= *budget.max_bytes) return;
  throw BudgetError(fmt::format(
      "the budget cannot hold: {}, the model takes {:.4g} MB against --max-size {:.4g}; nothing "
      "was written; allow more",
      state, static_cast<double>(bytes) / 1e6, static_cast<double>(*budget.max_bytes) / 1e6));
}

Recipe climb_until(const Recipe& start, const Ladder& ladder,
                   const std::function<bool(const Recipe&)>& suffices) {
  const auto climbed = [&](size_t count) {
    return with_steps(start, std::span(ladder).first(count));
  };
  const auto counts = std::views::iota(size_t{0}, ladder.size());
  const auto enough =
      std::ranges::partition_point(counts, [&](size_t count) { return !suffices(climbed(count)); });
  return climbed(enough - counts.begin());
}

}  // namespace onnxq
