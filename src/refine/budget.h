// Returning layers to float until an accuracy budget holds.
#pragma once

#include "refine/candidate.h"
#include "refine/float_layers.h"

namespace onnxq {

struct Budget {
  std::optional<double> min_sqnr_db;
  std::optional<double> min_agreement;
  std::optional<double> min_score;
  std::optional<double> max_kl;

  /// The user's own score, and the least that will do.
  std::function<double(const Draft&)> metric;
  double min_metric = 0;

  bool is_set() const { return min_sqnr_db || min_agreement || min_score || max_kl || metric; }
  /// What the candidate reached where it falls short; empty if the budget holds.
  std::string shortfall(const Candidate& candidate) const;
  bool holds(const Candidate& candidate) const { return shortfall(candidate).empty(); }
};

/// Applies as few of the remedies, in their order, as make the budget hold, and then gives layers
/// their float weights back if that is not enough. Throws `BudgetError` if it only holds with no
/// weight left in 8 bits.
Candidate meet_budget(const Recipe& start, const Remedies& remedies, const Budget& budget,
                      const Evaluator& judge);

}  // namespace onnxq
