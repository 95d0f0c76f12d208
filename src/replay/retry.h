// The command to try after a result that is not good enough.
#pragma once

#include "choose/choose.h"
#include "onnxq/debug.h"

namespace onnxq {

/// What a model remembers of its run. It names no file, and is the same for the same decisions.
RunRecord record_run(const QuantizeOptions& options, Effort effort, const Quantization& result,
                     const SampleSource* samples);

/// Sets the report's command: the run's own, without the flags that the findings blame, and with a
/// budget.
void suggest_retry(QuantizeOptions options, DebugReport& report);

/// The same as far as `debug` can know it, from the quantized model and its own options. `samples`
/// is null if it ran none.
void suggest_retry(const Model& quantized, const DebugOptions& options, const SampleSource* samples,
                   DebugReport& report);

}  // namespace onnxq
