// One `quantize` run's model, samples and constraints, read and checked before the long work.
#pragma once

#include "bundle/quantize_files.h"
#include "calibrate/statistics_file.h"
#include "labels/labels.h"
#include "request/constraints.h"

namespace onnxq {

struct Request {
  Model original;
  Overrides overrides;
  Constraints constraints;
  Effort effort = Effort::plain;  ///< The one that can be given.
  Samples samples;                ///< Those of `--calibration`; may be null.
  Samples eval;                   ///< Those of `--eval`; may be null.
  std::optional<SavedStatistics> saved;
  Task task;
  NameSet window_caches;        ///< As `open_window_caches` gave them for `original`.
  bool is_fused = false;        ///< The attention was.
  LabelScorer score_on_labels;  ///< Empty without `--labels`.
};

/// Throws for values that no model would make right.
void validate(const QuantizeOptions& options);

/// Also sets how the job's runtime stands in for the target, and opens the files to write.
Request load_request(Job& job, QuantizeFiles& files, const QuantizeOptions& options);

/// The ranges that were saved in statistics or overrides, by the tensors of the `prepared` model.
Statistics saved_statistics(const Job& job, const Request& request, const Model& prepared);

}  // namespace onnxq
