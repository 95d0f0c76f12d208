// From the user's options to a scheme, refusing what the target cannot run.
#pragma once

#include "pipeline/job.h"
#include "plan/scheme.h"

namespace onnxq {

/// All that does not depend on the model. `has_ranges` is whether anything was given to calibrate
/// with, and `prefers_integers` whether another option than these asks for a quantized model.
Scheme resolve_scheme(const Job& job, const SchemeOptions& given, const Overrides& overrides,
                      bool has_ranges, bool prefers_integers);

/// Whether an option asks for a form, a type or a layout.
bool names_a_form(SchemeOptions options);

/// Adds the options that name operators and nodes of the user's model.
void select_nodes(const Job& job, const SchemeOptions& options, const Model& original,
                  Scheme& scheme);

/// How this machine can best give the numbers that the target will.
Integers integers_for(const Target& target, const Runtime& runtime);

}  // namespace onnxq
