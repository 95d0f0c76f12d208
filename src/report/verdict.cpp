#include "report/verdict.h"

#include <fmt/ranges.h>

#include <cmath>

#include "core/text.h"
#include "task/closeness.h"
#include "task/task.h"

namespace onnxq {
namespace {

std::string describe_noisiest(const OutputError& output, bool with_uncertainty) {
  const std::string error = with_uncertainty && output.sqnr_uncertainty_db
                                ? fmt::format(" ± {:.1f}", *output.sqnr_uncertainty_db)
                                : "";
  return fmt::format("its worst output keeps {:.1f}{} dB", output.sqnr_db.value_or(0), error);
}

std::string evidence_of(const Verification& reported, const Assessment& assessment) {
  const std::optional<TaskScore>& task = reported.task;
  const OutputError* worst = noisiest(reported.outputs);
  std::vector<std::string> clauses;
  if (task) clauses.push_back(describe(*task));
  if (worst && (!task || !task->is_decisive || assessment.closeness == Closeness::far_off))
    clauses.push_back(describe_noisiest(*worst, reported.chose_the_model));
  if (clauses.empty())
    clauses.push_back(fmt::format("its worst output is {:.1f}% equal",
                                  100 * worst_exact_agreement(reported.outputs).value_or(0)));
  return fmt::to_string(fmt::join(clauses, "; "));
}

}  // namespace

std::string describe(const TaskScore& task) {
  const TaskRow& row = task_row(task.name);
  const int decimals =
      std::clamp(static_cast<int>(std::ceil(-std::log10(task.uncertainty + 1e-9))), 2, 4);
  // A ruined model's R² has no lower bound.
  const char* pattern =
      std::abs(task.score) < 1e4 ? "{0} {1:.{3}f} ± {2:.{3}f}" : "{0} {1:.2g} ± {2:.2g}";
  std::string text =
      fmt::format(fmt::runtime(pattern), row.label, task.score, task.uncertainty, decimals);
  if (task.top1_agreement) text += fmt::format(", top-1 agreement {:.3f}", *task.top1_agreement);
  if (task.worst_case) {
    text += row.worst_case == WorstCase::lowest_score
                ? fmt::format(" (worst {:.{}f})", *task.worst_case, decimals)
                : fmt::format(" (largest error {:.2g})", *task.worst_case);
  }
  text += " on " + count_of(task.samples, "sample");
  if (!row.case_noun.empty() && (task.cases != task.samples || task.name == TaskName::detection))
    text += " with " + count_of(task.cases, row.case_noun);
  if (!task.also_matched.empty()) text += " and their " + task.also_matched;
  if (task.is_decisive) return text;
  if (can_fail(task) || task.samples < kFewestSamples) return text + ", too few to tell";
  return fmt::format("{}, too much alike to tell, as one answer for all would score {:.{}f}", text,
                     task.constant_score.value_or(0), decimals);
}

std::string Verdict::sentence() const {
  return fmt::format("The quantized model is {}: {}.", judgement, evidence);
}

Verification as_reported(Verification checked) {
  if (!checked.chose_the_model) return checked;
  if (checked.task) checked.task = widened(*checked.task, kWideningForChoice);
  for (LabelScore& score : checked.label_scores) score.uncertainty *= kWideningForChoice;
  for (OutputError& output : checked.outputs) {
    if (output.sqnr_uncertainty_db) *output.sqnr_uncertainty_db *= kWideningForChoice;
  }
  return checked;
}

Verdict verdict_of(const std::vector<OutputError>& outputs, const std::optional<TaskScore>& task,
                   size_t unchecked_layers) {
  return verdict_of(Verification{.outputs = outputs,
                                 .task = task,
                                 .unchecked_layers = std::vector<std::string>(unchecked_layers)});
}

Verdict verdict_of(const Verification& checked) {
  const std::vector<OutputError>& outputs = checked.outputs;
  if (!worst_sqnr_db(outputs) && !worst_exact_agreement(outputs) && !checked.task) {
    return {"unknown", "not checked",
            outputs.empty() ? "the outputs were not compared"
                            : "every output is zero or empty in both models"};
  }
  const Assessment assessment = assess(outputs, checked.task, checked.chose_the_model);
  Verdict verdict{"good", "close to the float one", evidence_of(as_reported(checked), assessment)};
  if (assessment.closeness == Closeness::far_off) {
    verdict = {"poor", "far off the float one", verdict.evidence};
  } else if (!checked.unchecked_layers.empty()) {
    verdict = {"unknown", "only partly checked",
               fmt::format("{}, which says nothing of {}", verdict.evidence,
                           count_of(checked.unchecked_layers.size(), "layer"))};
  } else if (assessment.closeness == Closeness::near) {
    verdict = {
        "fair",
        checked.task ? "near the float one" : "near the float one, but check it on your task",
        verdict.evidence};
  }
  if (!assessment.reservation.empty()) verdict.evidence += "; " + assessment.reservation;
  if (checked.chose_the_model)
    verdict.evidence += "; these samples also chose the model, so the uncertainty is doubled";
  if (checked.rewrites_unchecked)
    verdict.evidence += "; the runtime cannot load your model, so onnxq's float rewrite stood in";
  return verdict;
}

}  // namespace onnxq
