// What to compare in order to judge the whole of a model.
#pragma once

#include "measure/choices.h"
#include "onnxq/samples.h"
#include "task/task.h"

namespace onnxq {

struct Criterion {
  std::string tensor;
  /// If this is what a choice is made from: the outputs that depend on choices, and that choice.
  std::vector<std::string> stands_for;
  std::optional<size_t> read_by;
  std::optional<int> class_axis;
  bool holds_probabilities = false;
  bool is_waveform = false;
  bool is_ignored = false;  ///< A language model's cache, whose effect shows in later logits.
  std::vector<std::string> part_names;
  /// The position of the part labels among the reference's outputs.
  std::optional<size_t> labels;
};

struct Criteria {
  /// The outputs that rounding can change, and the tensors from which choices are made.
  std::vector<Criterion> judged;
  std::vector<DiscreteChoice> choices;
  std::vector<std::string> model_outputs;
  /// The float model. Its outputs are the judged tensors, in order, then any part labels, the
  /// choices and the model's other outputs.
  Model reference;
  /// Whether those are simply the model's own outputs.
  bool are_plain_outputs = true;

  /// Of a tensor among the reference's outputs.
  size_t position_of(const std::string& tensor) const;
};

Criteria choose_criteria(const Model& prepared, TaskName task = TaskName::none);

/// A model made from the prepared one, which takes the choices as further inputs. Its outputs are
/// the judged tensors, and then its own choices.
Model with_judged_outputs(Model model, const Criteria& criteria);

/// What to feed that model: `sample`, and the choices among the `reference` model's outputs for it.
Sample with_choices(Sample sample, const Criteria& criteria, std::span<const Tensor> reference);

}  // namespace onnxq
