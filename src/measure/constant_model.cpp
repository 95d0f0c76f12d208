#include "measure/constant_model.h"

#include <bit>

#include "onnxq/error.h"
#include "task/closeness.h"

namespace onnxq {

TaskTally score_answers(const Task& task, const Criteria& criteria, const Sample& sample,
                        std::span<const Tensor> expected, std::span<const Tensor> actual,
                        NameSet& read) {
  Sample wanted;
  Sample got;
  for (size_t i = 0; i < criteria.model_outputs.size(); ++i) {
    wanted.push_back({criteria.model_outputs[i], expected[i]});
    got.push_back({criteria.model_outputs[i], actual[i]});
  }
  try {
    return task_row(task.name).score(task, {sample, wanted, got, read});
  } catch (const UsageError&) {
    if (task.inferred_from.empty()) throw;
    return {};
  }
}

void ConstantModel::add(const Task& task, const Criteria& criteria, const Sample& sample,
                        const FloatRun& run) {
  if (!first_) {
    first_ = detached_copy(run);
    return;
  }
  // Looking at the totals only as the samples double keeps the time linear.
  const auto is_due = [](size_t count) { return count >= 4 && std::has_single_bit(count); };
  if (!output_failed_) {
    tallies_.push_back(compare_outputs(criteria.judged, sample, run.outputs, first_->outputs));
    output_failed_ = is_due(tallies_.size()) &&
                     worst_sqnr_db(summarize(criteria.judged, tallies_)).value_or(0) < kFarOffDb;
  }
  if (task.name == TaskName::none || task_failed_) return;
  NameSet read;
  task_tallies_.push_back(
      score_answers(task, criteria, sample, run.answers, first_->answers, read));
  if (!is_due(task_tallies_.size())) return;
  const TaskRow& row = task_row(task.name);
  const std::optional<TaskScore> total = total_score(task, task_tallies_);
  task_failed_ = total && total->is_decisive && row.is_worse(total->score, row.far_off);
}

std::optional<double> ConstantModel::score(const Task& task) const {
  const std::optional<TaskScore> total = total_score(task, task_tallies_);
  return total ? std::optional(total->score) : std::nullopt;
}

void ConstantModel::annotate(const Criteria& criteria, std::vector<OutputError>& outputs) const {
  if (tallies_.empty()) return;
  // An output that is the same in all samples has no variation to measure noise against.
  constexpr double kIdenticalDb = 200;
  const std::vector<OutputError> own = summarize(criteria.judged, tallies_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (own[i].sqnr_db < kIdenticalDb) outputs[i].constant_sqnr_db = own[i].sqnr_db;
  }
}

}  // namespace onnxq
