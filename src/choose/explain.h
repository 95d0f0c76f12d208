// The choice as the summary tells it.
#pragma once

#include "choose/finals.h"

namespace onnxq {

/// Why the winner is not calibrated, if no option asked for that.
std::string explain_form(const Study& study, const Finals& finals, const Finalist& winner);

/// Each is named by all that was done to make it, and only the winner is kept.
std::vector<StepReport> list_finalists(const Study& study, const Finals& finals,
                                       const Finalist& winner);

/// `integer_speedup` is that of calibrated integers, if they were ruled out by their time alone.
std::vector<Alternative> list_alternatives(const Study& study, const Finals& finals,
                                           const Finalist& winner,
                                           std::optional<double> integer_speedup);

}  // namespace onnxq
