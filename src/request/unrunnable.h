// Models that are valid, but for which the runtime here lacks a kernel.
#pragma once

#include "onnxq/quantize.h"
#include "runtime/job.h"
#include "runtime/session.h"

namespace onnxq {

/// The CPU has no layers in bfloat16. So a model that has some is replaced by the same in float32,
/// behind the same inputs and outputs, with a warning that this is what results are compared with.
void widen_bfloat16_layers(const Job& job, Model& model);

/// Changes `options` to ask for what needs no run of the model, and warns of that. Throws if they
/// insist on more.
void do_without_running(const Job& job, const MissingKernel& missing, QuantizeOptions& options);

/// Calls `quantize`, which reads `options`, and once more without runs if a kernel is missing.
QuantizeReport even_if_unrunnable(const Job& job, QuantizeOptions& options, const auto& quantize) {
  try {
    return quantize();
  } catch (const MissingKernel& missing) {
    do_without_running(job, missing, options);
    QuantizeReport report = quantize();
    report.is_unrunnable = true;
    return report;
  }
}

}  // namespace onnxq
