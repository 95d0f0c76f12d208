// The way in which a model is quantized, if it is.
#pragma once

#include "graph/index.h"
#include "onnxq/option.h"

namespace onnxq {

enum class ModelForm { floating, qdq, qlinear, dynamic, weights_only };

constexpr auto choices(ModelForm /*tag*/) {
  return std::to_array<Choice<ModelForm>>({{"float", ModelForm::floating},
                                           {"qdq", ModelForm::qdq},
                                           {"qlinear", ModelForm::qlinear},
                                           {"dynamic", ModelForm::dynamic},
                                           {"weights-only", ModelForm::weights_only}});
}

/// Whether the node gives the codes of a product's input that has a scale for each row.
bool rounds_rows(const Index& index, const Node& node);

ModelForm form_of(const Model& model);

/// Whether the operator computes on codes, in a model's file or in the runtime's optimized graph.
bool is_integer_operator(const Node& node);

}  // namespace onnxq
