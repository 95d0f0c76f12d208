// A comparison's result in one sentence.
#pragma once

#include "onnxq/debug.h"

namespace onnxq {

struct Verdict {
  std::string level;      ///< "good", "fair", "poor" or "unknown".
  std::string judgement;  ///< Such as "close to the float model".
  std::string evidence;   ///< The figure behind it.

  std::string sentence() const;
};

/// By the task's score where there is one, else by the worst output.
Verdict verdict_of(const std::vector<OutputError>& outputs, const std::optional<TaskScore>& task,
                   size_t unchecked_layers);

Verdict verdict_of(const Verification& checked);
inline Verdict verdict_of(const DebugReport& report) {
  return verdict_of(report.outputs, report.task, report.unchecked_layers.size());
}

/// With the wider uncertainties that are reported where the samples chose the model.
Verification as_reported(Verification checked);

/// "F1 0.98 ± 0.01 on 64 samples with 210 detections".
std::string describe(const TaskScore& task);

}  // namespace onnxq
