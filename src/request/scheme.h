// From the user's options to a scheme, refusing what the target cannot run.
#pragma once

#include "plan/scheme.h"
#include "runtime/job.h"

namespace onnxq {

/// All that does not depend on the model, with `form` for the layers.
Scheme resolve_scheme(const Job& job, const SchemeOptions& given, const Overrides& overrides,
                      Form form);

/// Adds the options that name operators and nodes of the user's model.
void select_nodes(const Job& job, const SchemeOptions& options, const Model& original,
                  Scheme& scheme);

/// A prepared model as the scheme needs it at any effort. Saved statistics are of this model.
Model with_needed_rewrites(const Scheme& scheme, Model prepared);

/// How this machine can best give the numbers that the target will.
Integers integers_for(const Target& target, const Runtime& runtime);

}  // namespace onnxq
