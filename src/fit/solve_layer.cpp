#include "fit/solve_layer.h"

#include "core/parallel.h"
#include "fit/block_ranges.h"

namespace onnxq {
namespace {

using Eigen::ArrayXf;
using Eigen::MatrixXf;
using Offset = Eigen::Index;

/// Each output's mean error, shrunk by how much of it could be chance (as in James-Stein). `errors`
/// has a column for each sample.
ArrayXf shrunk_means(const MatrixXf& errors) {
  ArrayXf shifts = ArrayXf::Zero(errors.rows());
  const auto count = static_cast<double>(errors.cols());
  for (Offset out = 0; out < errors.rows(); ++out) {
    const Eigen::ArrayXd row = errors.row(out).cast<double>();
    const double mean = row.mean();
    const double chance = count > 1 ? (row - mean).square().sum() / (count - 1) / count : 0;
    if (std::isnormal(mean))
      shifts(out) = static_cast<float>(mean * std::max(0.0, 1 - chance / (mean * mean)));
  }
  return shifts;
}

ArrayXf deviations(MatrixXf columns) {
  ArrayXf result(columns.cols());
  for (Offset i = 0; i < columns.cols(); ++i)
    result(i) = (columns.col(i).array() - columns.col(i).mean()).matrix().norm();
  return result;
}

/// Some outputs of one group, with their weights as [outputs, inputs].
struct Tile {
  size_t group = 0;
  size_t first = 0;  ///< Among all the layer's outputs.
  MatrixXf weights;
  std::vector<Grids> grids;  ///< One for all inputs, for each of them, or for each block.
};

class LayerSolver {
 public:
  LayerSolver(const Layer& layer, Encoding& encoding, const InputSummary& input,
              const Device& device)
      : layer_(layer),
        encoding_(encoding),
        input_(input),
        device_(device),
        inputs_(input.moments.inputs),
        layout_(layout_around(layer.weight.shape, encoding.axis)),
        codes_(allocate_tensor(unpacked_type(encoding.codes.type), layer.weight.shape)) {
    for (Offset in = 0; in < inputs_; ++in) {
      const size_t parameter = parameter_of(0, in);
      if (parameters_.empty() || parameter != parameters_.back()) parameters_.push_back(parameter);
      grid_of_input_.push_back(parameters_.size() - 1);
    }
  }

  FittedLayer solve(bool has_bias, int threads) && {
    constexpr size_t kTileRows = 256;  // A tile's errors stay in cache.
    const size_t outputs = layer_.out_channels / layer_.groups;
    const size_t tiles = (outputs + kTileRows - 1) / kTileRows;
    if (has_bias) shift_.resize(layer_.out_channels);
    if (encoding_.block_size != 0) weigh_inputs();
    parallel_for(layer_.groups * tiles, threads, [&](size_t job) {
      const size_t first = job % tiles * kTileRows;
      solve_tile(read_tile(job / tiles, job / tiles * outputs + first,
                           std::min(kTileRows, outputs - first)));
    });
    return {codes_.tensor, std::move(shift_)};
  }

 private:
  size_t offset_of(size_t out, Offset in) const {
    return layer_.inputs_first ? in * layer_.out_channels + out : out * inputs_ + in;
  }

  /// A weight's scale is at the sum of what this gives for its output alone and its input alone.
  size_t parameter_of(size_t out, Offset in) const {
    return parameter_index(layout_, encoding_.block_size, offset_of(out, in));
  }

  /// What is left of each input's variance once later ones have made up for its error.
  void weigh_inputs() {
    importance_.resize(inputs_);
    for (size_t i = 0; i < input_.solutions.size(); ++i) {
      const BlockSolution& solution = input_.solutions[i];
      for (Offset j = 0; j < solution.lower.rows(); ++j)
        importance_[input_.moments.blocks[i].first + solution.order[j]] =
            solution.lower(j, j) * solution.lower(j, j);
    }
  }

  Tile read_tile(size_t group, size_t first, size_t count) const {
    const Tensor part = sliced(layer_.weight, layer_.out_axis, first, count);
    const auto rows = static_cast<Offset>(count);
    const float* values = part.values<float>().data();
    Tile tile{group, first};
    if (layer_.inputs_first) {
      tile.weights = Eigen::Map<const MatrixXf>(values, rows, inputs_);
    } else {
      tile.weights = Eigen::Map<const MatrixXf>(values, inputs_, rows).transpose();
    }
    tile.grids.assign(parameters_.size(), {ArrayXf(rows), ArrayXf(rows)});
    for_each_parameter(tile, [&](float& scale, float& zero_point, size_t at) {
      scale = encoding_.scales[at];
      zero_point = static_cast<float>(encoding_.zero_points[at]);
    });
    return tile;
  }

  void for_each_parameter(Tile& tile, const auto& visit) const {
    for (Offset row = 0; row < tile.weights.rows(); ++row) {
      const size_t first = parameter_of(tile.first + row, 0);
      for (size_t i = 0; i < parameters_.size(); ++i)
        visit(tile.grids[i].scales(row), tile.grids[i].zero_points(row), first + parameters_[i]);
    }
  }

  void search_ranges(Tile& tile) {
    for (size_t block = 0; block < tile.grids.size(); ++block) {
      const auto first = static_cast<Offset>(block) * encoding_.block_size;
      const Offset width = std::min<Offset>(encoding_.block_size, inputs_ - first);
      tile.grids[block] = search_grids(tile.weights.middleCols(first, width), &importance_[first],
                                       tile.grids[block], encoding_.codes, is_symmetric_);
    }
    for_each_parameter(tile, [&](float scale, float zero_point, size_t at) {
      encoding_.scales[at] = scale;
      encoding_.zero_points[at] = static_cast<int32_t>(zero_point);
    });
  }

  /// Rounding small inputs to zero, and a least-squares fit, both shrink what a layer gives. Before
  /// a Relu that silences outputs, and the loss grows from layer to layer. So each output gets the
  /// gain that brings back the float layer's variance.
  void restore_variances(const MatrixXf& original, Tile& tile) const {
    const auto outputs_of = [&](const MatrixXf& rows, const MatrixXf& weights) {
      return device_.product(rows.middleCols(static_cast<Offset>(tile.group) * inputs_, inputs_),
                             weights.transpose(), false);
    };
    const ArrayXf ratios = deviations(outputs_of(input_.moments.some_exact, original)) /
                           deviations(outputs_of(input_.moments.some_quantized, tile.weights));
    const auto most = static_cast<float>(kPolicy.most_gain_change);
    const ArrayXf gains = ratios.isFinite().select(ratios.max(1 - most).min(1 + most), 1);
    tile.weights.array().colwise() *= gains;
  }

  /// With X^T X = L L^T the error is |(W - Q) L|^2, whose term j holds only columns j and later, so
  /// each column can cancel the errors already made. This is GPTQ's recurrence without the inverse.
  /// Those of earlier panels reach a panel in one product.
  void round_block(Tile& tile, const InputBlock& block, const BlockSolution& solution,
                   MatrixXf& codes) const {
    constexpr Offset kPanel = 48;
    const MatrixXf& lower = solution.lower;
    const auto lowest = static_cast<float>(encoding_.codes.lowest);
    const auto highest = static_cast<float>(encoding_.codes.highest);
    MatrixXf errors(tile.weights.rows(), block.width);
    for (Offset end = block.width; end > 0; end -= kPanel) {
      const Offset start = std::max<Offset>(end - kPanel, 0);
      const Offset done = block.width - end;
      MatrixXf owed = device_.product(errors.rightCols(done),
                                      lower.block(end, start, done, end - start), false);
      for (Offset j = end - 1; j >= start; --j) {
        const Offset in = block.first + solution.order[j];
        const auto& [scales, zero_points] = tile.grids[grid_of_input_[in]];
        auto weights = tile.weights.col(in).array();
        auto steps = codes.col(in).array();
        owed.col(j - start).noalias() +=
            errors.middleCols(j + 1, end - 1 - j) * lower.col(j).segment(j + 1, end - 1 - j);
        steps = (weights + owed.col(j - start).array() / lower(j, j)) / scales;
        if (encoding_.codes.type == DataType::float8) {
          steps = steps.unaryExpr(&nearest_float8);
        } else {
          steps = (steps.rint() + zero_points).max(lowest).min(highest);
        }
        errors.col(j) = weights - (steps - zero_points) * scales;
        weights = (steps - zero_points) * scales;
      }
    }
  }

  void write_codes(const Tile& tile, const MatrixXf& codes) const {
    const auto write = [&](auto words, const auto& word_of) {
      for (Offset in = 0; in < inputs_; ++in) {
        for (Offset row = 0; row < codes.rows(); ++row)
          words[offset_of(tile.first + row, in)] = word_of(in * codes.rows() + row);
      }
    };
    if (encoding_.codes.type == DataType::float8) {
      const Tensor bytes =
          convert(copy_tensor(DataType::float32, {codes.size()},
                              std::as_bytes(std::span(codes.data(), codes.size()))),
                  DataType::float8);
      write(codes_.bytes, [&](Offset at) { return bytes.bytes()[at]; });
    } else if (bit_width(encoding_.codes.type) == 16) {
      write(codes_.values<uint16_t>(),
            [&](Offset at) { return static_cast<uint16_t>(static_cast<int>(codes(at))); });
    } else {
      write(codes_.values<uint8_t>(),
            [&](Offset at) { return static_cast<uint8_t>(static_cast<int>(codes(at))); });
    }
  }

  /// The float layer's mean output less the fitted one's.
  void correct_bias(const MatrixXf& original, const Tile& tile) {
    const std::vector<SampleMeans>& samples = input_.moments.samples;
    MatrixXf exact(inputs_, samples.size());
    MatrixXf quantized(inputs_, samples.size());
    const Offset first = static_cast<Offset>(tile.group) * inputs_;
    for (Offset i = 0; i < exact.cols(); ++i) {
      exact.col(i) = samples[i].exact.segment(first, inputs_);
      quantized.col(i) = samples[i].quantized.segment(first, inputs_);
    }
    Eigen::Map<ArrayXf>(&shift_[tile.first], original.rows()) = shrunk_means(
        device_.product(original, exact, false) - device_.product(tile.weights, quantized, false));
  }

  void solve_tile(Tile tile) {
    const MatrixXf original = shift_.empty() ? MatrixXf() : tile.weights;
    const size_t blocks = input_.solutions.size() / layer_.groups;
    const std::span solutions = std::span(input_.solutions).subspan(tile.group * blocks, blocks);
    if (solutions[0].refit.size() > 0)
      tile.weights += device_.product(tile.weights, solutions[0].refit, false);
    if (input_.moments.some_exact.size() > 0) restore_variances(original, tile);
    if (encoding_.block_size != 0) search_ranges(tile);
    MatrixXf codes(tile.weights.rows(), inputs_);
    for (size_t i = 0; i < blocks; ++i)
      round_block(tile, input_.moments.blocks[tile.group * blocks + i], solutions[i], codes);
    write_codes(tile, codes);
    if (!shift_.empty()) correct_bias(original, tile);
  }

  const Layer& layer_;
  Encoding& encoding_;
  const InputSummary& input_;
  const Device& device_;
  Offset inputs_;  ///< Of one group.
  AxisLayout layout_;
  TensorBuffer codes_;
  bool is_symmetric_ =
      std::ranges::min(encoding_.zero_points) == std::ranges::max(encoding_.zero_points);
  std::vector<size_t> parameters_;  ///< Those of the first output.
  std::vector<size_t> grid_of_input_;
  std::vector<float> importance_;
  std::vector<float> shift_;
};

}  // namespace

FittedLayer solve_layer(const Layer& layer, Encoding& encoding, const InputSummary& input,
                        bool has_bias, const Device& device, int threads) {
  return LayerSolver(layer, encoding, input, device).solve(has_bias, threads);
}

}  // namespace onnxq
