// Timing models against each other.
#pragma once

#include "runtime/session.h"

namespace onnxq {

/// The milliseconds of each session's runs on one sample, from the least up. They take turns, so
/// that a busy or throttled machine slows all alike, for at least `seconds` in all.
std::vector<std::vector<double>> time_in_turns(const Runtime& runtime,
                                               std::span<const Session> sessions,
                                               const Sample& sample, double seconds,
                                               int fewest_rounds);

/// The median of those for each session.
std::vector<double> time_sessions(const Runtime& runtime, std::span<const Session> sessions,
                                  const Sample& sample, double seconds = 0.3);

}  // namespace onnxq
