// A quantized model in the making.
#pragma once

#include "plan/plan.h"
#include "runtime/runtime.h"

namespace onnxq {

/// A float model and its plan. Refining changes the values of the model's constants, never its
/// structure, so the plan stays valid.
struct Draft {
  Model model;
  Plan plan;
};

/// Plans the model, and lets the biases make up for shifts that the plan rounds to whole codes.
Draft make_draft(const Model& model, const Calibration& calibration, const PlanOptions& options);

/// The user's names of the layers, tables and other weights that are quantized, in graph order.
std::vector<std::string> quantized_nodes(const Draft& draft);

/// The model as it will ship, or its QDQ twin where the runtime only simulates the target.
Model emit_to_measure(const Runtime& runtime, const Draft& draft);

}  // namespace onnxq
