// A few points of the frontier are fitted and run on samples that they were not fitted to, all in
// the same way. Each result corrects the noise that is expected of the others.
#pragma once

#include <list>

#include "choose/menus.h"

namespace onnxq {

struct Finalist {
  Allocation allocation;
  std::shared_ptr<const Variant> variant;
  PlanOptions options;
  Plan plan;  ///< Kept only while it may win.
  bool is_fitted = false;
  std::optional<Evaluation> score;  ///< Nothing if there was no choice.
  Figures measured;                 ///< The allocation's, with what was measured in their place.
  Standing standing;                ///< Against the limits of its round.
  bool is_for_budget = false;
};

class Finals {
 public:
  Finals(const Study& study, std::deque<Menu> menus) : study_(study), menus_(std::move(menus)) {}

  /// The finalist with the least loss among those that are not far off the float model. If that
  /// misses a budget, the one with the least time and size that meets it. Throws `BudgetError`.
  Finalist& run();

  const std::list<Finalist>& finalists() const { return finalists_; }
  /// The frontier of the free forms.
  const std::vector<Allocation>& points() const { return points_; }
  /// With the noise that the finalists so far make likely.
  Figures expected(const Allocation& point) const;

 private:
  Finalist& compare_variants();
  Finalist* run_round(bool is_for_budget);
  void draw_frontier(bool is_for_budget, std::vector<Allocation>& points) const;
  bool add_weights_menu();
  bool add_scaled_menu(const Finalist& far_off);
  double merit(const Allocation& point, Figures figures, bool is_for_budget) const;
  double noise_ceiling(bool is_for_budget) const;
  Finalist sketch(const Allocation& point, bool is_for_budget);
  bool is_too_large(const Finalist& finalist);
  void fit(Finalist& finalist) const;
  void judge(Finalist& finalist);
  void keep_safe(const std::vector<std::string>& layers);
  Standing check_budget(Finalist& finalist);

  const Study& study_;
  std::deque<Menu> menus_;  // Allocations point into these.
  bool has_weights_menu_ = false;
  bool has_scaled_menu_ = false;
  std::vector<Allocation> points_;
  std::list<Finalist> finalists_;
  std::shared_ptr<const Variant> scaled_;
  std::optional<Evaluator> judge_;
  std::optional<Evaluator> on_eval_;
  double size_overhead_ = 0;  // What a file holds besides the weights on the menu.
};

}  // namespace onnxq
