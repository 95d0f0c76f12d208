// The model that a plan describes.
#pragma once

#include "plan/plan.h"

namespace onnxq {

Model emit(const Model& prepared, const Plan& plan);

/// The same in the QDQ format, in which every planned node keeps its name and can run in float.
Model emit_qdq(const Model& prepared, Plan plan);

/// Whether the target's numbers are simulated by another model than the one that ships: one in the
/// QDQ format, and without the pairs that the target fuses away.
bool has_twin(const Plan& plan);

/// The model as it will ship, or its twin where the runtime only simulates the target.
Model emit_to_measure(const Runtime& runtime, const Model& prepared, const Plan& plan);

}  // namespace onnxq
