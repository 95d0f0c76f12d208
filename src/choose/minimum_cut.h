// Yes-or-no choices where every cost is a charge on one answer, and every rule says that one yes
// implies another. The cheapest answers are a minimum cut (Picard, 1976).
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace onnxq {

struct YesOrNo {
  std::vector<double> extra_cost_of_yes;  ///< By choice. Of about the size of 1; may be infinite.
  std::vector<std::pair<size_t, size_t>> implications;

  size_t add(double cost_of_yes, double cost_of_no) {
    extra_cost_of_yes.push_back(cost_of_yes - cost_of_no);
    return extra_cost_of_yes.size() - 1;
  }
  void require(size_t if_yes, size_t then_yes) { implications.emplace_back(if_yes, then_yes); }
};

/// A tie goes to yes.
std::vector<bool> cheapest_answers(const YesOrNo& choices);

}  // namespace onnxq
