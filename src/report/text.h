// Pieces that the text reports share.
#pragma once

#include <string>

#include "onnxq/verification.h"

namespace onnxq {

/// An indented line with its label in a column.
std::string labelled(std::string_view label, std::string_view text);

/// A line for each output and for each of its parts; of many, the worst.
std::string output_lines(const std::vector<OutputError>& outputs, size_t most_parts = 3);

/// The choices that agree least, and the layers that nothing was learned about.
std::string coverage_lines(std::vector<ChoiceAgreement> choices,
                           const std::vector<std::string>& unchecked_layers);

}  // namespace onnxq
