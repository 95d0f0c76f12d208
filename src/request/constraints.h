// From the user's options to what they pin or forbid.
#pragma once

#include "choose/constraints.h"
#include "runtime/job.h"

namespace onnxq {

/// What there is to go by besides the options.
struct Evidence {
  bool has_samples = false;
  bool has_ranges = false;  ///< From samples, statistics or overrides.
};

/// All but the budget, which needs the task. `effort` is the one that was asked for.
Constraints resolve_constraints(const Job& job, const QuantizeOptions& options,
                                const Overrides& overrides, const Model& model, Effort effort,
                                Evidence evidence);

/// What is not quantized becomes float16 in these tensors, unless a budget needs float32.
void use_float16(Constraints& constraints, std::shared_ptr<const NameSet> tensors);

bool sets_a_budget(const QuantizeOptions& options);

Budget make_budget(const std::filesystem::path& model, const QuantizeOptions& options,
                   const Task& task);

}  // namespace onnxq
