#include "fit/solve_layer.h"

#include <Eigen/Cholesky>
#include <numeric>

#include "core/parallel.h"
#include "fit/block_ranges.h"

namespace onnxq {
namespace {

using Eigen::MatrixXd;
using Eigen::MatrixXf;
using Eigen::VectorXd;

/// Adds a share of each diagonal entry, so that an input keeps its own scale however faint it is.
MatrixXd damped(MatrixXd covariance, double share) {
  const VectorXd variances = covariance.diagonal().cwiseMax(0);
  covariance.diagonal() =
      variances + share * (variances.array() + 1e-3 * variances.mean() + 1e-20).matrix();
  return covariance;
}

BlockSolution solve_block(const InputBlock& block, const VectorXd& mean, const VectorXd& mean_drift,
                          double rows) {
  const auto width = static_cast<Eigen::Index>(block.width);
  BlockSolution solution{.order = std::vector<Eigen::Index>(block.width),
                         .lower = MatrixXf::Identity(width, width)};
  std::iota(solution.order.begin(), solution.order.end(), 0);  // NOLINT: libc++ lacks ranges::iota.
  const MatrixXd covariance = block.products / rows - mean * mean.transpose();
  if (!covariance.allFinite()) return solution;
  // The fewer rows there are for each input, the more of what they show is chance.
  const double damping = 0.01 + static_cast<double>(width) / rows;
  if (block.drift.size() > 0 && suffices_to_refit(rows, block.width)) {
    const Eigen::LLT<MatrixXd> ridge(damped(covariance, damping));
    if (ridge.info() == Eigen::Success)
      solution.refit =
          ridge.solve(block.drift / rows - mean * mean_drift.transpose()).cast<float>();
    if (!solution.refit.allFinite()) solution.refit.resize(0, 0);
  }
  std::ranges::stable_sort(solution.order, {}, [&](Eigen::Index i) { return covariance(i, i); });
  const Eigen::LLT<MatrixXd> cholesky(damped(covariance(solution.order, solution.order), damping));
  const MatrixXf lower = MatrixXd(cholesky.matrixL()).cast<float>();
  if (cholesky.info() == Eigen::Success && lower.allFinite() && lower.diagonal().minCoeff() > 0)
    solution.lower = lower;
  return solution;
}

/// Some outputs' weights as [outputs, inputs], each with its own grid.
struct Tile {
  MatrixXf weights;
  MatrixXf scales;
  MatrixXf zero_points;
};

/// With X^T X = L L^T the error is |(W - Q) L|^2, whose term j holds only columns j and later, so
/// each column can cancel the errors already made. This is GPTQ's recurrence without the inverse.
void round_columns(Tile& tile, const MatrixXf& lower, Codes codes) {
  MatrixXf& weights = tile.weights;
  MatrixXf errors = MatrixXf::Zero(weights.rows(), weights.cols());
  Eigen::VectorXf owed(weights.rows());
  for (Eigen::Index j = weights.cols() - 1; j >= 0; --j) {
    const Eigen::Index done = weights.cols() - 1 - j;
    owed.noalias() = errors.rightCols(done) * lower.col(j).tail(done);
    const auto scales = tile.scales.col(j).array();
    const auto zero_points = tile.zero_points.col(j).array();
    errors.col(j) = weights.col(j);
    weights.col(j) = (weights.col(j) + owed / lower(j, j)).array() / scales;
    if (codes.type == DataType::float8) {
      weights.col(j) = weights.col(j).unaryExpr(&nearest_float8).array() * scales;
    } else {
      weights.col(j) = weights.col(j)
                           .array()
                           .rint()
                           .max(static_cast<float>(codes.lowest) - zero_points)
                           .min(static_cast<float>(codes.highest) - zero_points) *
                       scales;
    }
    errors.col(j) -= weights.col(j);
  }
}

/// The mean of each sample's error, shrunk by how much of it could be chance (as in James-Stein).
std::vector<float> shrunk_means(const MatrixXd& errors) {
  std::vector<float> shifts(errors.rows());
  const auto count = static_cast<double>(errors.cols());
  for (Eigen::Index out = 0; out < errors.rows(); ++out) {
    const double mean = errors.row(out).mean();
    const double chance =
        count > 1 ? (errors.row(out).array() - mean).square().sum() / (count - 1) / count : 0;
    if (std::isnormal(mean))
      shifts[out] = static_cast<float>(mean * std::max(0.0, 1 - chance / (mean * mean)));
  }
  return shifts;
}

/// What is left of each input's variance once later ones have made up for its error.
std::vector<float> importance_of_inputs(const Moments& moments,
                                        std::span<const BlockSolution> solutions) {
  std::vector<float> importance(moments.blocks.back().first + moments.blocks.back().width);
  for (size_t i = 0; i < solutions.size(); ++i) {
    const BlockSolution& solution = solutions[i];
    for (Eigen::Index j = 0; j < solution.lower.rows(); ++j)
      importance[moments.blocks[i].first + solution.order[j]] =
          solution.lower(j, j) * solution.lower(j, j);
  }
  return importance;
}

class LayerSolver {
 public:
  LayerSolver(const Layer& layer, Encoding encoding)
      : layer_(layer),
        encoding_(std::move(encoding)),
        grid_(layout_around(layer.weight.shape, encoding_.axis)),
        outputs_(layer.out_channels / layer.groups),
        inputs_(layer.weight.size() / layer.out_channels),
        rounded_(allocate_tensor(DataType::float32, layer.weight.shape)) {}

  FittedLayer solve(const Moments& moments, std::span<const BlockSolution> solutions, bool has_bias,
                    const Multiplier& multiplier, int threads) {
    if (encoding_.block_size != 0)
      search_block_ranges(layer_, importance_of_inputs(moments, solutions), threads, encoding_);
    if (moments.some_exact.size() > 0) restore_variances(moments, solutions, multiplier);
    const size_t tiles = (outputs_ + kTileRows - 1) / kTileRows;
    parallel_for(solutions.size() * tiles, threads, [&](size_t job) {
      round_tile(moments.blocks[job / tiles], solutions[job / tiles], job % tiles * kTileRows);
    });
    return {rounded_.tensor, encoding_,
            has_bias ? shrunk_means(mean_errors(moments)) : std::vector<float>()};
  }

 private:
  static constexpr size_t kTileRows = 64;  // A tile's errors stay in cache.

  size_t offset_of(size_t out, size_t in) const {
    return layer_.inputs_first ? in * layer_.out_channels + out : out * inputs_ + in;
  }

  /// Rounding small inputs to zero, and a least-squares fit, both shrink what a layer gives. Before
  /// a Relu that silences outputs, and the loss grows from layer to layer. So each output gets the
  /// gain that brings back the float layer's variance.
  void restore_variances(const Moments& moments, std::span<const BlockSolution> solutions,
                         const Multiplier& multiplier) {
    const auto inputs = static_cast<Eigen::Index>(inputs_);
    const auto outputs = static_cast<Eigen::Index>(outputs_);
    MatrixXf fitted = moments.some_quantized;
    for (size_t i = 0; i < solutions.size(); ++i) {
      auto rows =
          fitted.middleRows(static_cast<Eigen::Index>(moments.blocks[i].group) * inputs, inputs);
      if (solutions[i].refit.size() > 0) rows += solutions[i].refit.transpose() * rows;
    }
    const auto deviations = [&](const MatrixXf& rows) -> Eigen::ArrayXd {
      MatrixXd results(layer_.out_channels, rows.cols());
      if (layer_.groups == 1) {
        const Tensor by_row = copy_tensor(DataType::float32, {rows.cols(), inputs},
                                          std::as_bytes(std::span(rows.data(), rows.size())));
        results = multiplier.sum_of_products(reshaped(layer_.weight, {outputs, inputs}), by_row);
      }
      for (Eigen::Index group = 0; layer_.groups > 1 && std::cmp_less(group, layer_.groups);
           ++group) {
        const Eigen::Map<const MatrixXf> weights(
            layer_.weight.values<float>().data() + group * outputs * inputs, inputs, outputs);
        results.middleRows(group * outputs, outputs) =
            (weights.transpose() * rows.middleRows(group * inputs, inputs)).cast<double>();
      }
      // Inside the next expression, Eigen would compute all the means again for each row.
      const VectorXd means = results.rowwise().mean();
      results.colwise() -= means;
      return results.rowwise().norm();
    };
    // A larger difference is no mere loss of gain, and making up for it would only amplify noise.
    constexpr double kMostChange = 0.1;
    const Eigen::ArrayXd ratios = deviations(moments.some_exact) / deviations(fitted);
    gains_ =
        ratios.isFinite().select(ratios.max(1 - kMostChange).min(1 + kMostChange), 1).cast<float>();
  }

  void round_tile(const InputBlock& block, const BlockSolution& solution, size_t first_output) {
    const MatrixXf empty(std::min(kTileRows, outputs_ - first_output), block.width);
    Tile tile{empty, empty, empty};
    const auto for_each_weight = [&](const auto& visit) {
      for (Eigen::Index column = 0; column < empty.cols(); ++column) {
        for (Eigen::Index row = 0; row < empty.rows(); ++row)
          visit(row, column,
                offset_of(block.group * outputs_ + first_output + row,
                          block.first + solution.order[column]));
      }
    };
    const std::span<const float> original = layer_.weight.values<float>();
    for_each_weight([&](Eigen::Index row, Eigen::Index column, size_t at) {
      const size_t parameter = parameter_index(grid_, encoding_.block_size, at);
      tile.weights(row, column) =
          original[at] *
          gains_(static_cast<Eigen::Index>(block.group * outputs_ + first_output) + row);
      tile.scales(row, column) = encoding_.scales[parameter];
      tile.zero_points(row, column) = static_cast<float>(encoding_.zero_points[parameter]);
    });
    if (solution.refit.size() > 0) {
      const MatrixXf refit = solution.refit(solution.order, solution.order);
      tile.weights += tile.weights * refit.transpose();
    }
    round_columns(tile, solution.lower, encoding_.codes);
    for_each_weight([&](Eigen::Index row, Eigen::Index column, size_t at) {
      rounded_.values<float>()[at] = tile.weights(row, column);
    });
  }

  /// The float layer's mean output less the fitted one's, as [outputs, samples].
  MatrixXd mean_errors(const Moments& moments) const {
    const Eigen::Index samples = std::ssize(moments.samples);
    const auto inputs = static_cast<Eigen::Index>(inputs_);
    const auto outputs = static_cast<Eigen::Index>(outputs_);
    MatrixXd errors(layer_.out_channels, samples);
    for (Eigen::Index group = 0; std::cmp_less(group, layer_.groups); ++group) {
      MatrixXf exact(inputs, samples);
      MatrixXf quantized(inputs, samples);
      for (Eigen::Index i = 0; i < samples; ++i) {
        exact.col(i) = moments.samples[i].exact.segment(group * inputs, inputs).cast<float>();
        quantized.col(i) =
            moments.samples[i].quantized.segment(group * inputs, inputs).cast<float>();
      }
      const auto apply = [&](const Tensor& weight, const MatrixXf& means) -> MatrixXf {
        const float* values = weight.values<float>().data();
        if (layer_.inputs_first) return Eigen::Map<const MatrixXf>(values, outputs, inputs) * means;
        return Eigen::Map<const MatrixXf>(values + group * outputs * inputs, inputs, outputs)
                   .transpose() *
               means;
      };
      errors.middleRows(group * outputs, outputs) =
          (apply(layer_.weight, exact) - apply(rounded_.tensor, quantized)).cast<double>();
    }
    return errors;
  }

  const Layer& layer_;
  Encoding encoding_;
  AxisLayout grid_;
  size_t outputs_;  ///< Of one group, as are the inputs.
  size_t inputs_;
  TensorBuffer rounded_;
  Eigen::ArrayXf gains_ = Eigen::ArrayXf::Ones(static_cast<Eigen::Index>(layer_.out_channels));
};

}  // namespace

std::vector<BlockSolution> solve_inputs(const Moments& moments, bool has_bias, int threads) {
  VectorXd mean = VectorXd::Zero(moments.samples.front().exact.size());
  VectorXd mean_drift = mean;
  const double rows = moments.rows();
  // A bias takes care of the mean, so the weights need only follow what varies.
  for (const SampleMeans& sample :
       has_bias ? std::span(moments.samples) : std::span<const SampleMeans>()) {
    mean += sample.quantized * (sample.rows / rows);
    mean_drift += (sample.exact - sample.quantized) * (sample.rows / rows);
  }
  const size_t inputs_per_group = moments.blocks.back().first + moments.blocks.back().width;
  std::vector<BlockSolution> solutions(moments.blocks.size());
  parallel_for(solutions.size(), threads, [&](size_t i) {
    const InputBlock& block = moments.blocks[i];
    const auto span = Eigen::seqN(block.group * inputs_per_group + block.first, block.width);
    solutions[i] = solve_block(block, mean(span), mean_drift(span), rows);
  });
  return solutions;
}

FittedLayer solve_layer(const Layer& layer, const Encoding& encoding, const Moments& moments,
                        std::span<const BlockSolution> solutions, bool has_bias,
                        const Multiplier& multiplier, int threads) {
  return LayerSolver(layer, encoding).solve(moments, solutions, has_bias, multiplier, threads);
}

}  // namespace onnxq
