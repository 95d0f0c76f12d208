#include "numerics/error.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onnxq {

ErrorSums& operator+=(ErrorSums& total, const ErrorSums& part) {
  total.signal += part.signal;
  total.noise += part.noise;
  total.energy += part.energy;
  return total;
}

double sqnr_db(const ErrorSums& sums) {
  const auto norm = [](double squares) {
    return std::clamp<double>(std::sqrt(squares), std::numeric_limits<double>::epsilon(),
                              std::numeric_limits<float>::max());
  };
  return 20 * std::log10(norm(sums.signal) / norm(sums.noise));
}

double cosine(const ErrorSums& sums) {
  if (sums.noise == 0) return 1;
  const double norms = std::sqrt(sums.signal * sums.energy);
  if (norms == 0 || !std::isfinite(norms)) return 0;
  return std::clamp((sums.signal + sums.energy - sums.noise) / (2 * norms), -1.0, 1.0);
}

}  // namespace onnxq
