#include "choose/budget.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "core/text.h"
#include "measure/verify.h"
#include "policy/policy.h"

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

/// Collects the limits that are missed, and the least headroom of any.
struct Tally {
  std::vector<std::string> missed;
  double headroom = std::numeric_limits<double>::infinity();

  void add(bool holds, double room, std::string reached) {
    if (!holds) missed.push_back(std::move(reached));
    headroom = std::min(headroom, holds ? std::fmax(room, 1) : std::fmin(room, 1));
  }

  /// The share of cases that change goes with the root of the noise, but few cases tell it roughly.
  void add_count(double error, double allowed, std::string reached) {
    add(error <= allowed,
        std::clamp(std::pow((allowed + 1e-9) / (error + 1e-9), 2), 1 / kPolicy.most_room_by_count,
                   kPolicy.most_room_by_count),
        std::move(reached));
  }
};

void check_task(const Budget& budget, const std::optional<TaskScore>& task, Tally& tally) {
  if (!budget.min_score && !budget.max_kl) return;
  if (!task) {
    throw BudgetError(
        "the budget cannot be checked: the samples gave the task nothing to score; nothing was "
        "written; "
        "give samples on which the float model finds something");
  }
  if (budget.max_kl) {
    tally.add(
        task->score <= *budget.max_kl, *budget.max_kl / task->score,
        fmt::format("a KL divergence of {:.3g} against --max-kl {}", task->score, *budget.max_kl));
  }
  if (!budget.min_score) return;
  const double score = task->top1_agreement.value_or(task->score);
  const bool is_distance = task->lower_is_better && !task->top1_agreement;
  tally.add_count(
      is_distance ? score : 1 - score, is_distance ? *budget.min_score : 1 - *budget.min_score,
      fmt::format("a score of {:.4f} against --min-score {}", score, *budget.min_score));
}

}  // namespace

double Budget::most_noise() const {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  return std::min(min_sqnr_db ? std::pow(10, -*min_sqnr_db / 10) : kAny, max_kl.value_or(kAny));
}

std::vector<std::string> Budget::unchecked_layers(const Model& model, const Plan& plan,
                                                  const Evaluation& score) const {
  if (!min_sqnr_db && !min_agreement && !min_score && !max_kl) return {};
  return unchecked_among(
      nodes_in_forms(model, plan, [](Form form) { return !row_of(form).is_safe(); }), score);
}

Standing Budget::check(const Model& model, const Plan& plan, const Evaluation& score) const {
  const std::optional<double> sqnr = worst_sqnr_db(score.outputs);
  const std::optional<double> agreement = worst_agreement(score);
  if (min_sqnr_db && !sqnr)
    fail_usage("--min-sqnr needs a float output that is not all zero; use --min-agreement");
  if (min_agreement && !agreement)
    fail_usage(
        "--min-agreement needs an output of class scores or labels, and the model has none; use "
        "--min-sqnr");
  Tally tally;
  if (min_sqnr_db) {
    tally.add(*sqnr >= *min_sqnr_db, std::pow(10, (*sqnr - *min_sqnr_db) / 10),
              fmt::format("{:.1f} dB against --min-sqnr {}", *sqnr, *min_sqnr_db));
  }
  if (min_agreement) {
    tally.add_count(
        1 - *agreement, 1 - *min_agreement,
        fmt::format("agreement {:.4f} against --min-agreement {}", *agreement, *min_agreement));
  }
  check_task(*this, score.task, tally);
  if (label_drop && tally.missed.empty()) {
    const double drop = label_drop(model, plan);
    tally.add_count(
        std::max(drop, 0.0), max_label_drop,
        fmt::format("a drop of {:.4f} against --max-label-drop {}", drop, max_label_drop));
  }
  // The user's metric may take long, so it is only asked when it decides.
  if (metric && tally.missed.empty()) {
    const double own = metric(model, plan);
    tally.add(own >= min_metric, own >= min_metric ? 2 : 0.5,
              fmt::format("a metric of {:.6g} against the {:.6g} needed", own, min_metric));
  }
  return {fmt::to_string(fmt::join(tally.missed, " and ")), tally.headroom};
}

void require_size(const Budget& budget, uint64_t bytes, std::string_view state) {
  if (!budget.max_bytes || bytes <= *budget.max_bytes) return;
  throw BudgetError(fmt::format(
      "the budget cannot hold: {}, the model takes {:.4g} MB against --max-size {:.4g}; nothing "
      "was written; allow more",
      state, static_cast<double>(bytes) / 1e6, static_cast<double>(*budget.max_bytes) / 1e6));
}

}  // namespace onnxq
