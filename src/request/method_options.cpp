#include "request/method_options.h"

#include "core/text.h"

namespace onnxq {

void check_percentile(double percentile) {
  if (!(percentile > 50 && percentile <= 100)) {
    fail_usage("--percentile is {}; it must be above 50 and at most 100", percentile);
  }
}

std::optional<Method> choose_method(const Job& job, std::optional<Method> method,
                                    double percentile) {
  if (percentile == kDefaultPercentile) return method;
  if (method && method != Method::percentile)
    job.note(fmt::format("--percentile has no effect with --method {}", choice_name(*method)));
  return method.value_or(Method::percentile);
}

}  // namespace onnxq
