#include "task/closeness.h"

#include <limits>

#include "core/text.h"
#include "task/task.h"

namespace onnxq {
namespace {

/// An output with this much noise is lost, whatever a task makes of it.
constexpr double kRuinedDb = 6;

/// A model that changes more of its answers than this is not close, however small the changes.
constexpr double kLeastAgreement = 0.95;

std::optional<double> lowest(const std::vector<OutputError>& outputs,
                             std::optional<double> OutputError::* figure) {
  std::optional<double> result;
  for (const OutputError& output : outputs) {
    if (output.*figure && (!result || output.*figure < result)) result = output.*figure;
  }
  return result;
}

Closeness closeness_by(const TaskRow& row, double score) {
  if (row.is_worse(score, row.far_off)) return Closeness::far_off;
  return row.is_worse(score, row.close) ? Closeness::near : Closeness::close;
}

/// False if no output would be far off in a model that ignores its input.
bool sqnr_can_fail(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::constant_sqnr_db).value_or(0) < kFarOffDb;
}

/// The SQNR of only what differs from sample to sample, in the worst output.
double varying_sqnr_db(const std::vector<OutputError>& outputs) {
  // The difference of two samples has twice the variance of one.
  constexpr double kTwiceDb = 3;
  double worst = std::numeric_limits<double>::infinity();
  for (const OutputError& output : outputs) {
    if (output.sqnr_db && output.constant_sqnr_db)
      worst = std::min(worst, *output.sqnr_db - *output.constant_sqnr_db - kTwiceDb);
  }
  return worst;
}

/// Nothing if no output was compared.
std::optional<Assessment> assess_outputs(const std::vector<OutputError>& outputs,
                                         bool chose_the_model) {
  const OutputError* worst = noisiest(outputs);
  if (!worst) {
    return worst_exact_agreement(outputs).transform([](double equal) {
      return Assessment{closeness_by(task_row(TaskName::classification), equal)};
    });
  }
  const double sqnr = worst->sqnr_db.value_or(0);
  if (sqnr < kCloseDb) return Assessment{sqnr < kFarOffDb ? Closeness::far_off : Closeness::near};
  if (!sqnr_can_fail(outputs) && varying_sqnr_db(outputs) < kFarOffDb) {
    return Assessment{Closeness::near,
                      fmt::format("one answer for all samples would keep {:.1f} dB",
                                  lowest(outputs, &OutputError::constant_sqnr_db).value_or(0))};
  }
  const double luck = chose_the_model ? worst->sqnr_uncertainty_db.value_or(0) : 0;
  return Assessment{sqnr - luck < kCloseDb ? Closeness::near : Closeness::close};
}

Assessment assess_task(const TaskScore& task, const std::vector<OutputError>& outputs,
                       const std::optional<Assessment>& by_outputs) {
  const Closeness closeness = closeness_by(task_row(task.name), task.score);
  if (task.is_decisive) return {closeness};
  if (!by_outputs) return {Closeness::near};
  // Where only one of the two measures can show a ruined model, it needs no second opinion.
  const bool sqnr_suits = task.name != TaskName::audio;
  if (!can_fail(task) && sqnr_suits && by_outputs->closeness == Closeness::far_off)
    return *by_outputs;
  if (!sqnr_can_fail(outputs) && closeness == Closeness::far_off) return {closeness};
  // One near tie can lower both measures, so the second opinion must be clear of its own doubt.
  const OutputError* worst = noisiest(outputs);
  if (closeness == Closeness::far_off && worst &&
      worst->sqnr_db.value_or(0) + worst->sqnr_uncertainty_db.value_or(0) >= kFarOffDb)
    return {Closeness::near};
  return {by_outputs->closeness == closeness ? closeness : Closeness::near,
          by_outputs->reservation};
}

/// Why a model that is close on the whole must not be called so. Empty if it may.
std::string objection_to_close(const std::vector<OutputError>& outputs,
                               const std::optional<TaskScore>& task) {
  if (task && task->top1_agreement.value_or(1) < kLeastAgreement)
    return "its best token differs too often";
  if (task && task->worst_case && task_row(task->name).worst_case == WorstCase::lowest_score &&
      closeness_by(task_row(task->name), *task->worst_case) == Closeness::far_off)
    return "its worst case is far off";
  for (const OutputError& output : outputs) {
    if (task && output.is_scored) continue;
    const double agreement = output.top1_agreement.value_or(output.exact_agreement.value_or(1));
    if (agreement < kLeastAgreement)
      return fmt::format("{} gives the same answer in only {:.1f}% of cases", quote(output.name),
                         100 * agreement);
    if (output.sqnr_db.value_or(kFarOffDb) < kFarOffDb)
      return fmt::format("{}, which the task does not read, keeps only {:.1f} dB",
                         quote(output.name), output.sqnr_db.value_or(0));
  }
  return "";
}

}  // namespace

Assessment assess(const std::vector<OutputError>& outputs, const std::optional<TaskScore>& task,
                  bool chose_the_model) {
  const std::optional<Assessment> by_outputs = assess_outputs(outputs, chose_the_model);
  Assessment result = by_outputs.value_or(Assessment());
  if (task) {
    result = assess_task(chose_the_model ? widened(*task, kWideningForChoice) : *task, outputs,
                         by_outputs);
    for (const OutputError& output : outputs) {
      // A vocoder's phase drifts at the least change, which SQNR counts and nobody hears.
      const bool drifts = task->name == TaskName::audio && output.is_scored;
      if (!drifts && output.sqnr_db.value_or(kRuinedDb) < kRuinedDb) return {Closeness::far_off};
    }
  }
  if (result.closeness != Closeness::close) return result;
  std::string objection = objection_to_close(outputs, task);
  return {objection.empty() ? Closeness::close : Closeness::near, std::move(objection)};
}

const OutputError* noisiest(const std::vector<OutputError>& outputs) {
  const std::optional<double> worst = worst_sqnr_db(outputs);
  return worst ? &*std::ranges::find(outputs, worst, &OutputError::sqnr_db) : nullptr;
}

std::optional<double> worst_sqnr_db(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::sqnr_db);
}

std::optional<double> worst_top1_agreement(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::top1_agreement);
}

std::optional<double> worst_exact_agreement(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::exact_agreement);
}

}  // namespace onnxq
