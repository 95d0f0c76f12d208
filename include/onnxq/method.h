#pragma once

#include "onnxq/option.h"

namespace onnxq {

/// How an activation's range is chosen from the values that calibration saw.
enum class Method { minmax, percentile, entropy, mse };

constexpr auto choices(Method /*tag*/) {
  return std::to_array<Choice<Method>>({{"minmax", Method::minmax},
                                        {"percentile", Method::percentile},
                                        {"entropy", Method::entropy},
                                        {"mse", Method::mse}});
}

constexpr double kDefaultPercentile = 99.999;

}  // namespace onnxq
