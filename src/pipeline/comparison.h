// The analysis behind `debug`, and behind the web page of `quantize`.
#pragma once

#include "graph/model.h"
#include "onnxq/debug.h"
#include "onnxq/quantize.h"
#include "runtime/job.h"
#include "task/task.h"

namespace onnxq {

/// Fills in `report`, which names the two files. `samples` is null if activations are skipped.
void compare_models(const Job& job, Model original, Model shipped, const Samples& samples,
                    const Task& task, const DebugOptions& options, DebugReport& report);

/// The web page for a finished run, from the first few of `samples`.
std::string quantization_page(const Job& job, const Model& original, const Model& quantized,
                              const SampleSource& samples, const QuantizeOptions& given,
                              const QuantizeReport& run);

}  // namespace onnxq
