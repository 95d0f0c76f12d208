// Running the quantized model as its user will, beside the float one.
#pragma once

#include "measure/evaluator.h"

namespace onnxq {

struct VerificationInputs {
  const Model& original;  ///< The user's model, which `prepared` was rewritten from.
  const Model& prepared;
  const Model& quantized;
  Samples samples;
  Task task;
  /// The user's names of the nodes that were quantized.
  std::vector<std::string> quantized_nodes;
  /// The samples as the quantized model gets them, if it carries state from one to the next.
  Samples own_state;
  /// What is timed, if a bundle gave the written model other inputs or outputs than `quantized`.
  const Model* shipped = nullptr;
};

Verification verify(const Runtime& runtime, const VerificationInputs& inputs);

/// Those of `quantized_nodes` that the evaluation says nothing about.
std::vector<std::string> unchecked_among(std::vector<std::string> quantized_nodes,
                                         const Evaluation& evaluation);

}  // namespace onnxq
