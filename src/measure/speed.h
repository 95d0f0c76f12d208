// The quantized model's speed over the float one's.
#pragma once

#include <array>

#include "onnxq/verification.h"
#include "runtime/session.h"

namespace onnxq {

/// The first sample and, for a decoder's prompt, a step of decoding. `session` is `model`'s.
std::vector<Sample> samples_to_time(const Model& model, const Session& session,
                                    const SampleSource& samples);

/// The float model's milliseconds for each of those, and the quantized one's.
using Times = std::array<std::vector<double>, 2>;

Times time_together(const Runtime& runtime, const std::array<Session, 2>& sessions,
                    std::span<const Sample> timed);

/// For models that are too large to hold with their packed weights.
Times time_apart(const Runtime& runtime, const Model& original, const Model& quantized,
                 std::span<const Sample> timed);

void record_speeds(const Model& model, std::span<const Sample> timed, const Times& times,
                   Verification& result);

}  // namespace onnxq
