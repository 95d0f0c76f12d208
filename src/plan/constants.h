// Encodings for weights, biases and other constants.
#pragma once

#include "plan/objections.h"

namespace onnxq {

/// The constants of an integer node, whose activations `plan` already has.
std::map<size_t, Encoding> encode_constants(const Survey& survey, const Node& node,
                                            const Plan& plan);

/// The weight of a layer that runs in float, where nothing can saturate.
std::map<size_t, Encoding> encode_stored_weight(const Survey& survey, const Node& node,
                                                Storage storage);

}  // namespace onnxq
