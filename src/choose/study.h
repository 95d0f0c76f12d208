// What the stages of choosing share.
#pragma once

#include "calibrate/calibrate.h"
#include "calibrate/holdout.h"
#include "choose/constraints.h"
#include "choose/workload.h"
#include "compute/device.h"
#include "policy/policy.h"

namespace onnxq {

/// A model, and what there is to measure it with.
struct Subject {
  const Model& prepared;
  const Model& original;  ///< The user's, which finalists are compared with.
  Samples samples;        ///< May be null.
  Samples eval;           ///< If not null, a budget is judged on these.
  Statistics saved;  ///< From more samples than there are here, by the prepared model's tensors.
  Task task;
};

struct Variant;

struct Study {
  Runtime runtime;
  std::shared_ptr<const Device> device;
  const Policy& policy;
  const Subject& subject;
  Constraints constraints;
  Split split;

  /// The rest is known only where there is a choice to make.
  Statistics sizes;
  Costs costs;
  double float_time = 1;  ///< In nanoseconds.
  double float_bytes = 1;

  /// For a decoder that could be rotated: where the forms that are not calibrated start from.
  std::shared_ptr<const Variant> rotated;

  /// What a unit of measured noise counts for.
  double weight_of_noise() const {
    return subject.task.name == TaskName::language_model ? policy.noise_of_divergence : 1;
  }

  /// Whether the options ask for a form against measured costs.
  bool overrules_costs = false;
  /// How many samples the model's time allows, if that is known.
  size_t sensitivity_samples = policy.fewest_sensitivity_samples;
  std::optional<size_t> fit_samples =
      constraints.replay ? constraints.replay->fit_samples : std::nullopt;
};

}  // namespace onnxq
