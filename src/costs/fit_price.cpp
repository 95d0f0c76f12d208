#include "costs/fit_price.h"

#include <Eigen/QR>
#include <unsupported/Eigen/NNLS>

namespace onnxq {
namespace {

/// Each row counts in units of its scale.
Eigen::VectorXd solve_nonnegative(const Eigen::MatrixXd& terms, const Eigen::VectorXd& times,
                                  const Eigen::VectorXd& scales) {
  Eigen::MatrixXd scaled = scales.cwiseInverse().asDiagonal() * terms;
  // Products outnumber calls a millionfold, and the solver has one tolerance for all terms.
  const Eigen::VectorXd norms = scaled.colwise().norm().cwiseMax(1e-30);
  scaled *= norms.cwiseInverse().asDiagonal();
  return Eigen::NNLS<Eigen::MatrixXd>(scaled)
      .solve(times.cwiseQuotient(scales))
      .cwiseQuotient(norms);
}

double to_three_digits(double value) {
  const double unit = std::pow(10, 2 - std::floor(std::log10(value)));
  return value > 1e-9 ? std::round(value * unit) / unit : 0;
}

}  // namespace

Price fit_price(std::span<const TimedLoad> timed) {
  Eigen::MatrixXd terms(timed.size(), 4);
  Eigen::VectorXd times(timed.size());
  for (Eigen::Index i = 0; i < times.size(); ++i) {
    const auto& [load, nanoseconds] = timed[i];
    terms.row(i) << load.products, load.elements, load.calls, load.weights;
    times[i] = std::max(nanoseconds, 0.0);
  }
  Eigen::VectorXd price = solve_nonnegative(terms, times, Eigen::VectorXd::Ones(times.size()));
  // Relative to the measured time alone, one that noise made too short would outweigh all others.
  constexpr int kRounds = 4;
  constexpr double kClockNoise = 200;
  for (int round = 0; round < kRounds; ++round)
    price = solve_nonnegative(terms, times, times.cwiseMax(terms * price).cwiseMax(kClockNoise));
  price = price.unaryExpr(&to_three_digits);
  return {price[0], price[1], price[2], price[3]};
}

}  // namespace onnxq
