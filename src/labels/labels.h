// `--labels`: scoring both models on the user's true answers.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"
#include "runtime/runtime.h"
#include "task/task.h"

namespace onnxq {

/// Runs a quantized model, on the runtime given, beside the float one. The first score is the main
/// one.
using LabelScorer = std::function<std::vector<LabelScore>(const Runtime&, const Model& quantized)>;

/// Throws for options on labels that no model would make right.
void validate_label_options(const QuantizeOptions& options);

/// Reads the labels and matches them to the `eval` samples, so that a fault in them shows before
/// the long work. Empty without `--labels`.
LabelScorer open_labels(const Runtime& runtime, const QuantizeOptions& options, const Model& model,
                        const Samples& eval, Task task);

}  // namespace onnxq
