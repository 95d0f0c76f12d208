// From a prepared model to its plan: observe, allocate, fit and judge.
#pragma once

#include "choose/variants.h"
#include "runtime/job.h"

namespace onnxq {

struct Quantization {
  std::shared_ptr<const Variant> variant;  ///< The float model that the plan is for.
  PlanOptions options;
  Plan plan;
  bool is_fitted = false;
  std::optional<size_t> fit_samples;
  bool overruled_costs = false;  ///< The options asked for integers that the costs advise against.
  Samples held_out;              ///< Those that nothing was fitted to; null if there were too few.
  bool held_out_chose = false;   ///< They, or the `--eval` samples, picked this among several.
  bool eval_chose = false;
  std::string form_reason;  ///< Why it is not calibrated, if no option asked for that.
  std::vector<StepReport> steps;
  std::vector<Alternative> alternatives;

  const Model& model() const { return variant->model; }
};

Quantization choose(Job& job, const Subject& subject, Constraints constraints,
                    const Policy& policy);

}  // namespace onnxq
