// Timing models against each other.
#pragma once

#include "runtime/session.h"

namespace onnxq {

/// The median milliseconds of each session on one sample. They take turns, so that a busy or
/// throttled machine slows all alike, for at least `seconds` in all.
std::vector<double> time_sessions(const Runtime& runtime, std::span<const Session> sessions,
                                  const Sample& sample, double seconds = 0.3);

}  // namespace onnxq
