#include "refine/rounding.h"

#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/Core>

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

/// Rounds the columns of `weights`, given in steps, from last to first. With X^T X = L L^T the
/// error is |(W - Q) L|^2, whose term j holds only columns j and later, so each column can cancel
/// the errors already made. This is GPTQ's recurrence without the inverse.
void round_columns(Matrix& weights, Matrix products, Codes codes) {
  constexpr float kDamping = 0.02F;
  products.diagonal().array() += kDamping * products.diagonal().mean() + 1e-20F;
  const Eigen::LLT<Matrix> cholesky(products);
  const Matrix lower = cholesky.matrixL();
  const bool usable = cholesky.info() == Eigen::Success && lower.allFinite();
  Matrix errors = Matrix::Zero(weights.rows(), weights.cols());
  for (Eigen::Index j = weights.cols() - 1; j >= 0; --j) {
    const Eigen::Index done = weights.cols() - 1 - j;
    Eigen::VectorXf wanted = weights.col(j);
    if (usable) wanted += errors.rightCols(done) * lower.col(j).tail(done) / lower(j, j);
    wanted = wanted.array()
                 .rint()
                 .max(static_cast<float>(codes.lowest))
                 .min(static_cast<float>(codes.highest));
    errors.col(j) = weights.col(j) - wanted;
    weights.col(j) = wanted;
  }
}

Tensor round_layer(const Site& site, const Encoding& encoding) {
  const Layer& layer = site.layer;
  const std::span<const float> original = layer.weight.values<float>();
  std::vector<float> rounded(original.size());
  const size_t outputs = layer.out_channels / layer.groups;
  for (const Block& block : site.blocks) {
    Matrix steps(outputs, block.products.cols());
    const auto for_each_weight = [&](const auto& visit) {
      for (Eigen::Index row = 0; row < steps.rows(); ++row) {
        const size_t out = block.group * outputs + row;
        for (Eigen::Index column = 0; column < steps.cols(); ++column) {
          const size_t in = block.first + column;
          visit(steps(row, column),
                layer.inputs_first ? in * layer.out_channels + out
                                   : out * site.inputs_per_group() + in,
                encoding.scales[out]);
        }
      }
    };
    for_each_weight([&](float& step, size_t at, float scale) { step = original[at] / scale; });
    round_columns(steps, block.products, encoding.codes);
    for_each_weight([&](const float& step, size_t at, float scale) { rounded[at] = step * scale; });
  }
  return make_tensor(layer.weight.shape, std::move(rounded));
}

}  // namespace

RoundedWeights round_weights(const Runtime& runtime, const Draft& draft,
                             const SampleSource& samples, const RoundingEffort& effort) {
  const Index index(draft.model.graph);
  std::vector<Site> sites;
  std::vector<Probe> probes;
  for (const Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(draft.model, *node);
    if (!layer || layer->is_channel_map() || draft.plan.execution(*node) != Execution::integer ||
        index.consumers(node->input(1)).size() > 1)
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
    if (weight && draft.plan.execution(node) == Execution::integer)
      draft.model.constants[node.input(1)] = *weight;
  });
}

}  // namespace onnxq
