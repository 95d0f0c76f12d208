// A comparison's result in one sentence.
#pragma once

#include <fmt/format.h>

#include "onnxq/debug.h"

namespace onnxq {

struct Verdict {
  std::string level;  ///< "good", "fair", "poor" or "unknown".
  std::string text;
};

inline Verdict verdict_of(const DebugReport& report) {
  const std::optional<double> sqnr = worst_sqnr_db(report.outputs);
  if (!sqnr) {
    return {"unknown", report.outputs.empty()
                           ? "The outputs were not compared."
                           : "No output has a float signal to measure noise by."};
  }
  const auto say = [&](const char* level, std::string_view judgement) {
    return Verdict{level,
                   fmt::format("The quantized model is {}: its worst output keeps {:.1f} dB.",
                               judgement, *sqnr)};
  };
  if (*sqnr >= 30) return say("good", "close to the float one");
  if (*sqnr >= 20) return say("fair", "near the float one, but check it on your task");
  return say("poor", "far off the float one");
}

}  // namespace onnxq
