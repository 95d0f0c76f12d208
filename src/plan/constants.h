// Encodings for weights, biases and other constants.
#pragma once

#include "plan/objections.h"

namespace onnxq {

/// The user's override of a constant, under its own name or the one that it had before folding.
const TensorOverride* constant_override(const Model& model, const Scheme& scheme,
                                        const std::string& name);

/// The axis that the user chose for the scales of a node's constant input.
std::optional<int> chosen_axis(const Survey& survey, const Node& node, size_t slot);

/// The constants of an integer node, whose activations `plan` already has.
std::map<size_t, Encoding> encode_constants(const Survey& survey, const Node& node,
                                            const Plan& plan);

/// The weights of a node that gets a dynamic kernel.
std::map<size_t, Encoding> encode_dynamic_weights(const Survey& survey, const Node& node);

/// The node's form if it is one with blocks that the target can run, and otherwise `stored`.
Form block_form(const Survey& survey, const Node& node);

/// The decision for a node that runs in float, where nothing can saturate.
NodePlan store_weights(const Survey& survey, const Node& node, const Objection& objection);

}  // namespace onnxq
