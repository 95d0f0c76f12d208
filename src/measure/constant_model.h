// A control for every measure: a model that ignores its input, and gives the first sample's answer
// to every sample. A measure that does not call this model far off cannot fail on these samples, as
// with top-1 agreement on samples of one class, or the SQNR of values around a large mean.
#pragma once

#include "measure/output_error.h"
#include "measure/reference.h"

namespace onnxq {

/// Scores the model's outputs, which come in order. An inferred task that turns out not to fit them
/// scores nothing; a named one is an error.
TaskTally score_answers(const Task& task, const Criteria& criteria, const Sample& sample,
                        std::span<const Tensor> expected, std::span<const Tensor> actual,
                        NameSet& read);

class ConstantModel {
 public:
  /// Takes the samples in order. It does no more work once every measure has clearly failed.
  void add(const Task& task, const Criteria& criteria, const Sample& sample, const FloatRun& run);

  std::optional<double> score(const Task& task) const;

  /// Sets `constant_sqnr_db` in the summary of another model on the same criteria.
  void annotate(const Criteria& criteria, std::vector<OutputError>& outputs) const;

 private:
  std::optional<FloatRun> first_;
  std::vector<SampleTally> tallies_;
  std::vector<TaskTally> task_tallies_;
  bool output_failed_ = false;
  bool task_failed_ = false;
};

}  // namespace onnxq
