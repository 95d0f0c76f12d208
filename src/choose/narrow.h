// The first look at a model: how long each form would take, which rules some out before any costly
// measurement is spent on them.
#pragma once

#include "choose/variants.h"

namespace onnxq {

/// Sets the study's sizes and costs, and removes the forms that round activations for too little
/// gain over the more exact ones. If that removes calibrated integers, returns their speed-up.
std::optional<double> narrow_forms(Study& study, const Observed& observed);

}  // namespace onnxq
