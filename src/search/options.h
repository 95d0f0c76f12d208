// What a search is told.
#pragma once

#include "search/budget.h"
#include "search/holdout.h"

namespace onnxq {

struct RefineOptions {
  Effort effort = Effort::standard;
  /// If the user chose no method, the better of `mse` and `minmax` is used.
  std::optional<Method> method;
  double percentile = 0;
  Scheme scheme;
  /// Keep layers in integers even where the target's costs say that float is as fast.
  bool prefers_integers = false;
  std::map<std::string, NodeOverride> overridden_nodes;
  NameSet unscaled;  ///< Tensors whose overrides would not fit once equalized.
  /// If set, these decisions are taken whether they help or not, and no others.
  std::optional<Replay> replay;
  Budget budget;
  Task task;
  bool tune = false;
  /// Statistics from more samples than there are here, by the prepared model's tensors.
  Statistics saved;
};

/// The rule for activations of the scheme's type.
RangeRule range_rule(const RefineOptions& options, Method method);

/// The samples to fit on and those to judge on.
Split split_for(const RefineOptions& options, const Samples& samples);

/// The user's forms, for the nodes of `model` that stand for those which the overrides name.
Assignments overridden_forms(const Model& model, const RefineOptions& options);

}  // namespace onnxq
