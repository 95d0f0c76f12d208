// The one rule that says how close a quantized model is to the float one.
#pragma once

#include "onnxq/verification.h"

namespace onnxq {

enum class Closeness { far_off, near, close };

/// The SQNR from which an output is close, and the one under which it is far off.
constexpr double kCloseDb = 30;
constexpr double kFarOffDb = 20;

/// The best of several models on some samples was also lucky on them, by about a standard error.
/// That adds to the error itself.
constexpr double kWideningForChoice = 2;

struct Assessment {
  Closeness closeness = Closeness::near;
  /// What holds the model back, where the task's score or the worst SQNR does not show it.
  std::string reservation;
};

/// By the task's score where that can tell, else by the worst output. If nothing was compared, the
/// model is near. `chose_the_model` is as in `Verification`.
Assessment assess(const std::vector<OutputError>& outputs, const std::optional<TaskScore>& task,
                  bool chose_the_model = false);

/// For an `Evaluation`, a `Verification` or a `DebugReport`.
template <class Scored>
Closeness closeness_of(const Scored& scored) {
  return assess(scored.outputs, scored.task).closeness;
}

/// The output with the lowest SQNR; null if none has one.
const OutputError* noisiest(const std::vector<OutputError>& outputs);

std::optional<double> worst_exact_agreement(const std::vector<OutputError>& outputs);

}  // namespace onnxq
