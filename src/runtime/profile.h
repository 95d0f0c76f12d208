// Where a model's time goes, by the runtime's own profiler.
#pragma once

#include "runtime/session.h"

namespace onnxq {

/// The fewest milliseconds of each kernel, by its node's name in the optimized graph, over a few
/// runs of `session`, which must be profiling. The runtime does not escape the names that it
/// writes, so they must be plain.
NameMap<double> profile_kernels(const Session& session, const Sample& sample);

}  // namespace onnxq
