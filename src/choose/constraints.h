// What the options pin or forbid. None of them changes how the rest is chosen.
#pragma once

#include "choose/budget.h"
#include "plan/plan.h"

namespace onnxq {

/// For a target whose rules tie the encodings of several nodes together, as NNAPI's do.
struct OwnRules {
  Model calibrated;  ///< What runs while the ranges of `tensors` are measured.
  std::vector<std::string> tensors;
  std::function<Plan(const Calibration&)> plan;
};

struct Constraints {
  /// Its form is the one that layers get where nothing is measured.
  Scheme scheme;
  std::vector<Form> forms{scheme.form};  ///< Those that a layer may get.
  std::vector<Form> reserve;             ///< Further ones, for a budget that those cannot meet.
  bool requires_form = false;            ///< Some layer must have the scheme's form.
  bool ignores_costs = false;            ///< The model is for other hardware than the target's.
  bool tunes = false;                    ///< Times are this machine's, by the clock.
  bool owns_cache = false;               ///< Only the result will read what it writes to its cache.
  std::string form_reason;               ///< Why the scheme's form is not calibrated, if unasked.

  /// If the user chose none, each tensor gets the better of `mse` and `minmax`.
  std::optional<Method> method;
  double percentile = kDefaultPercentile;
  std::map<std::string, Form> nodes;  ///< As the overrides name them.
  NameSet unscaled;                   ///< Tensors whose overrides would not fit once equalized.
  std::optional<Replay> replay;       ///< Pins what is done to the float model.
  Budget budget;
  std::optional<OwnRules> own_rules;
};

}  // namespace onnxq
