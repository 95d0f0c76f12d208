// Fixing the sizes of a model's inputs, which an NPU needs in order to compile it.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/job.h"

namespace onnxq {

/// Each of `entries` is as in `--input-shape NAME=1x3x48x320`.
void fix_named_shapes(const std::vector<std::string>& entries, Model& model);

/// Fixes the inputs that have one shape in all of these samples.
void fix_shapes_as_seen(const Job& job, const std::vector<Samples>& sets, Model& model);

}  // namespace onnxq
