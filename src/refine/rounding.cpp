#include "refine/rounding.h"

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/Core>

#include <numeric>

#include "graph/index.h"
#include "refine/patches.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

using Matrix = Eigen::MatrixXf;

/// X^T X over some of the inputs of one group of a layer.
struct Block {
  size_t group = 0;
  size_t first = 0;  ///< Within the group's inputs.
  Matrix products;
};

struct Site {
  const Node* node;
  Layer layer;
  std::vector<Block> blocks;

  size_t inputs_per_group() const { return layer.weight.size() / layer.out_channels; }
};

Site make_site(const Node& node, const Layer& layer, size_t widest_block) {
  Site site{&node, layer};
  const size_t inputs = site.inputs_per_group();
  const size_t count = (inputs + widest_block - 1) / widest_block;
  for (size_t group = 0; group < layer.groups; ++group) {
    for (size_t i = 0; i < count; ++i) {
      const size_t first = i * inputs / count;
      const auto width = static_cast<Eigen::Index>((i + 1) * inputs / count - first);
      site.blocks.push_back({group, first, Matrix::Zero(width, width)});
    }
  }
  return site;
}

void add_rows(Site& site, const std::vector<float>& rows) {
  const size_t width = site.inputs_per_group() * site.layer.groups;
  const Eigen::Map<const Matrix> patches(rows.data(), static_cast<Eigen::Index>(width),
                                         static_cast<Eigen::Index>(rows.size() / width));
  if (rows.empty()) return;
  for (Block& block : site.blocks) {
    const auto first =
        static_cast<Eigen::Index>(block.group * site.inputs_per_group() + block.first);
    const Matrix part = patches.middleRows(first, block.products.rows());
    block.products.selfadjointView<Eigen::Lower>().rankUpdate(part);
  }
}

/// The order in which a block's inputs are rounded, from last to first, and the Cholesky factor of
/// X^T X in that order. The strongest input goes first, while most others can still make up for it.
struct Elimination {
  std::vector<Eigen::Index> order;
  Matrix lower;
};

Elimination eliminate(const Matrix& lower_products) {
  const Matrix products = lower_products.selfadjointView<Eigen::Lower>();
  std::vector<Eigen::Index> order(products.rows());
  std::ranges::iota(order, 0);
  const Matrix identity = Matrix::Identity(products.rows(), products.rows());
  if (!products.allFinite()) return {order, identity};
  std::ranges::stable_sort(order, {}, [&](Eigen::Index i) { return products(i, i); });
  constexpr float kDamping = 0.02F;
  Matrix ordered = products(order, order);
  ordered.diagonal().array() += kDamping * ordered.diagonal().mean() + 1e-20F;
  const Eigen::LLT<Matrix> cholesky(ordered);
  const Matrix lower = cholesky.matrixL();
  return {order, cholesky.info() == Eigen::Success && lower.allFinite() ? lower : identity};
}

/// Some outputs' weights, each with its own grid.
struct Tile {
  Matrix weights;
  Matrix scales;
  Matrix zero_points;
};

/// With X^T X = L L^T the error is |(W - Q) L|^2, whose term j holds only columns j and later, so
/// each column can cancel the errors already made. This is GPTQ's recurrence without the inverse.
void round_columns(Tile& tile, const Matrix& lower, Codes codes) {
  Matrix& weights = tile.weights;
  Matrix errors = Matrix::Zero(weights.rows(), weights.cols());
  for (Eigen::Index j = weights.cols() - 1; j >= 0; --j) {
    const Eigen::Index done = weights.cols() - 1 - j;
    const Eigen::VectorXf owed = errors.rightCols(done) * lower.col(j).tail(done) / lower(j, j);
    const auto scales = tile.scales.col(j).array();
    const auto zero_points = tile.zero_points.col(j).array();
    const Eigen::VectorXf rounded = ((weights.col(j) + owed).array() / scales)
                                        .rint()
                                        .max(static_cast<float>(codes.lowest) - zero_points)
                                        .min(static_cast<float>(codes.highest) - zero_points) *
                                    scales;
    errors.col(j) = weights.col(j) - rounded;
    weights.col(j) = rounded;
  }
}

Tensor round_layer(const Site& site, const Encoding& encoding) {
  constexpr size_t kTileRows = 128;  // Its errors stay in cache.
  const Layer& layer = site.layer;
  const AxisLayout layout = layout_around(layer.weight.shape, encoding.axis);
  const std::span<const float> original = layer.weight.values<float>();
  std::vector<float> rounded(original.size());
  const size_t outputs = layer.out_channels / layer.groups;
  const size_t inputs = site.inputs_per_group();
  for (const Block& block : site.blocks) {
    const Elimination elimination = eliminate(block.products);
    for (size_t first = 0; first < outputs; first += kTileRows) {
      const Matrix empty(std::min(kTileRows, outputs - first), block.products.cols());
      Tile tile{empty, empty, empty};
      const auto for_each_weight = [&](const auto& visit) {
        for (Eigen::Index column = 0; column < empty.cols(); ++column) {
          const size_t in = block.first + elimination.order[column];
          for (Eigen::Index row = 0; row < empty.rows(); ++row) {
            const size_t out = block.group * outputs + first + row;
            visit(row, column, out,
                  layer.inputs_first ? in * layer.out_channels + out : out * inputs + in);
          }
        }
      };
      for_each_weight([&](Eigen::Index row, Eigen::Index column, size_t out, size_t at) {
        const size_t grid = encoding.block_size != 0
                                ? parameter_index(layout, encoding.block_size, at)
                            : encoding.axis ? out
                                            : 0;
        tile.weights(row, column) = original[at];
        tile.scales(row, column) = encoding.scales[grid];
        tile.zero_points(row, column) = static_cast<float>(encoding.zero_points[grid]);
      });
      round_columns(tile, elimination.lower, encoding.codes);
      for_each_weight([&](Eigen::Index row, Eigen::Index column, size_t, size_t at) {
        rounded[at] = tile.weights(row, column);
      });
    }
  }
  return make_tensor(layer.weight.shape, std::move(rounded));
}

/// A float layer's 8 bits leave too little error to be worth it.
bool is_worth_rounding(const Node& node, const Layer& layer, const NodePlan& decision) {
  const Encoding* encoding = lookup(decision.constants, 1);
  if (!encoding || layer.is_channel_map() || node.is("ConvTranspose") ||
      (encoding->block_size == 0 && encoding->axis.value_or(layer.out_axis) != layer.out_axis))
    return false;
  const int bits = bit_width(encoding->codes.type);
  return bits == 4 || (bits == 8 && decision.execution == Execution::integer);
}

}  // namespace

RoundedWeights round_weights(const Runtime& runtime, const Draft& draft,
                             const SampleSource& samples, const RoundingEffort& effort) {
  const Index index(draft.model.graph);
  const NameMap<std::string> tied = tied_weights(draft.model);
  std::vector<Site> sites;
  std::vector<Probe> probes;
  for (const Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(draft.model, *node);
    if (!layer || !is_worth_rounding(*node, *layer, draft.plan.of(*node)) ||
        index.consumers(node->input(1)).size() > 1 ||
        (tied.contains(node->input(1)) && draft.plan.of(*node).constants.at(1).block_size == 0))
      continue;
    sites.push_back(make_site(*node, *layer, effort.widest_block));
    probes.push_back({node->input(0)});
  }
  Model probed = draft.model;
  add_probes(probed, probes);
  const Session session(runtime, probed);
  const size_t rows_per_sample = (effort.rows + samples.size() - 1) / samples.size();
  for_each_sample(runtime, samples, "rounding", [&](size_t, const Sample& sample) -> Commit {
    std::vector<std::vector<float>> rows(sites.size());
    session.run(sample, [&](size_t i, std::span<const Tensor> seen) {
      rows[i] = sample_patches(*sites[i].node, sites[i].layer, seen[0],
                               std::min<size_t>(rows_per_sample, 512));
    });
    return [&, rows = std::move(rows)] {
      parallel_for(sites.size(), runtime.threads, [&](size_t i) { add_rows(sites[i], rows[i]); });
    };
  });
  std::vector<Tensor> results(sites.size());
  parallel_for(sites.size(), runtime.threads, [&](size_t i) {
    results[i] = round_layer(sites[i], draft.plan.nodes.at(sites[i].node->name).constants.at(1));
  });
  RoundedWeights weights;
  for (size_t i = 0; i < sites.size(); ++i) weights[sites[i].node->name] = results[i];
  return weights;
}

void use_rounded_weights(Draft& draft, const RoundedWeights& weights) {
  for_each_node(draft.model.graph, [&](const Node& node) {
    const Tensor* weight = lookup(weights, node.name);
    if (weight && is_worth_rounding(node, *as_layer(draft.model, node), draft.plan.of(node)))
      draft.model.constants[node.input(1)] = *weight;
  });
}

}  // namespace onnxq
