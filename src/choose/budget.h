// Limits on accuracy and size.
#pragma once

#include "measure/evaluator.h"
#include "plan/plan.h"

namespace onnxq {

/// How a model stands against the limits on its error.
struct Standing {
  std::string shortfall;  ///< What it reached where it falls short; empty if they hold.
  double headroom = 1;    ///< About how many times its noise would just meet them.
};

struct Budget {
  std::optional<double> min_sqnr_db;
  std::optional<double> min_agreement;
  std::optional<double> min_score;
  std::optional<double> max_kl;

  /// The user's own score, and the least that will do.
  std::function<double(const Model&, const Plan&)> metric;
  double min_metric = 0;

  /// How much worse than the float model a plan scores on the user's labels.
  std::function<double(const Model&, const Plan&)> label_drop;
  double max_label_drop = 0;

  std::optional<uint64_t> max_bytes;
  /// The size of the files that a plan would be written to.
  std::function<uint64_t(const Model&, const Plan&)> size_of;

  bool limits_error() const {
    return min_sqnr_db || min_agreement || min_score || max_kl || metric || label_drop;
  }
  bool is_set() const { return limits_error() || max_bytes; }

  /// The most noise that they allow, as far as that is known before a model is run.
  double most_noise() const;
  /// The layers in lossy forms that nothing compared depends on, so that the limits say nothing
  /// about them.
  std::vector<std::string> unchecked_layers(const Model& model, const Plan& plan,
                                            const Evaluation& score) const;
  Standing check(const Model& model, const Plan& plan, const Evaluation& score) const;
};

/// Throws `BudgetError` if a model of this size is too large. `state` says what was tried.
void require_size(const Budget& budget, uint64_t bytes, std::string_view state);

}  // namespace onnxq
