// Giving a sample the names, types and shapes that a model takes.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// The input that the tensor `name` feeds, or null. A tensor without a name, or with the one that
/// numpy.savez makes up, feeds the model's only required input.
const InputSpec* find_input(std::string_view name, const InputSpecs& inputs);

/// Whether `name` is worth decoding. A reader lists other tensors by name alone, for messages.
bool is_wanted(std::string_view name, const InputSpecs& inputs);

std::vector<std::string> required_names(const InputSpecs& inputs);

bool shape_fits(const Shape& shape, const Shape& wanted);

/// The tensor of `sample` that feeds `input`, which is one of `inputs`. Null only if it is missing
/// and the model has a default.
const Tensor* pick_tensor(const Sample& sample, const InputSpec& input, const InputSpecs& inputs);

/// Throws an error that names every required input that `sample` has no tensor for.
void require_inputs(const Sample& sample, const InputSpecs& inputs);

/// The tensors that `inputs` name, in their order, converted and with a missing batch axis added.
/// Without `inputs`, the sample as it is.
Sample fit_sample(const Sample& sample, const InputSpecs& inputs);

}  // namespace onnxq
