// Limits on accuracy and size, and the least change of forms that meets them.
#pragma once

#include "search/candidate.h"
#include "search/ladder.h"

namespace onnxq {

struct Budget {
  std::optional<double> min_sqnr_db;
  std::optional<double> min_agreement;
  std::optional<double> min_score;
  std::optional<double> max_kl;

  /// The user's own score, and the least that will do.
  std::function<double(const Draft&)> metric;
  double min_metric = 0;

  std::optional<uint64_t> max_bytes;
  /// The size of the files that a draft would be written to.
  std::function<uint64_t(const Draft&)> size_of;

  bool limits_error() const {
    return min_sqnr_db || min_agreement || min_score || max_kl || metric;
  }
  /// What the candidate reached where it falls short; empty if the budget holds.
  std::string shortfall(const Candidate& candidate) const;
  bool holds(const Candidate& candidate) const { return shortfall(candidate).empty(); }
};

/// Climbs as few rungs as make the limits on error hold. Throws `BudgetError` if all are too few.
Candidate meet_budget(const Recipe& start, Ladder steps, const Budget& budget,
                      const Evaluator& judge);

/// The recipe on the lowest rung that suffices, by bisection, or else at the top of the ladder.
Recipe climb_until(const Recipe& start, const Ladder& ladder,
                   const std::function<bool(const Recipe&)>& suffices);

/// Throws `BudgetError` if a model of this size is too large. `state` says what was tried.
void require_size(const Budget& budget, uint64_t bytes, std::string_view state);

}  // namespace onnxq
