// What to compare in order to judge a model honestly.
#pragma once

#include "graph/model.h"

namespace onnxq {

struct Criterion {
  std::string tensor;
  DataType type = DataType::undefined;
  std::vector<std::string> stands_for;
  std::optional<int> class_axis;
  bool holds_probabilities = false;
  std::vector<std::string> part_names;
  /// The position of the part labels among the reference's outputs.
  std::optional<size_t> labels;
};

struct Criteria {
  std::vector<Criterion> judged;
  /// The float model whose outputs are the judged tensors, in order, and then any part labels.
  Model reference;
  /// Whether those are simply the model's own outputs.
  bool are_plain_outputs = true;
};

/// An output whose shape or order depends on the data (after NonMaxSuppression or NonZero) is
/// judged at the float tensors before that operator.
Criteria choose_criteria(const Model& prepared);

/// A model made from the prepared one, with the judged tensors as its outputs.
Model with_judged_outputs(Model model, const std::vector<Criterion>& judged);

}  // namespace onnxq
