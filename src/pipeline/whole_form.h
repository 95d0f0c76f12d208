// The form of a model as a whole, where no option names one.
#pragma once

#include "plan/scheme.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Whether the options ask for calibrated integers: outright, or by saying how to make them.
bool asks_for_integers(const QuantizeOptions& options);

/// Changes the form of `scheme` if the overrides or the kind of model call for another, and returns
/// why. Whether integers pay is found later, from the samples.
std::string choose_whole_form(const QuantizeOptions& options, const Overrides& overrides,
                              const Model& model, const Runtime& runtime, Scheme& scheme);

}  // namespace onnxq
