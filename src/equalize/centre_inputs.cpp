#include "equalize/centre_inputs.h"

#include <Eigen/Core>

#include "equalize/probe_sums.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/layer.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

/// What was seen of one product's input.
struct RowSums {
  Eigen::VectorXd sum;
  double energy = 0;
  double rows = 0;

  void add(std::span<const float> values) {
    const Eigen::Map<const Eigen::MatrixXf> by_column(values.data(), sum.size(),
                                                      std::ssize(values) / sum.size());
    sum += by_column.cast<double>().rowwise().sum();
    energy += by_column.cast<double>().squaredNorm();
    rows += static_cast<double>(by_column.cols());
  }

  RowSums& operator+=(const RowSums& other) {
    sum += other.sum;
    energy += other.energy;
    rows += other.rows;
    return *this;
  }

  /// Whether centring would halve the energy. A few rows are close to their own mean by chance.
  bool is_mostly_mean() const {
    constexpr double kFewestRows = 8;
    return rows >= kFewestRows && sum.squaredNorm() / rows > energy / 2;
  }
};

bool is_plain_product(const Node& node) {
  return node.is_any({"Gemm", "MatMul"}) && node.attribute<int64_t>("transA", 0) == 0 &&
         node.attribute("alpha", 1.0F) == 1;
}

void append_centred(Model& model, Node node, std::vector<float> mean, std::vector<Node>& nodes) {
  Layer layer = *as_layer(model, node);
  layer.bias.reset();  // A Gemm keeps its own.
  const std::string input = node.input(0);
  const std::string output = node.output();
  const std::string share =
      add_constant(model, output, "_of_mean", make_vector(bias_after_shift(layer, mean)));
  const std::string offset = add_constant(model, input, "_mean", make_vector(std::move(mean)));
  node.inputs[0] = append_node(model, nodes, "Sub", {input, offset}, input + "_centred");
  node.outputs[0] = model.tensor_names.fresh(output, "_centred");
  Node add = make_node(model, "Add", {node.output(), share}, output);
  nodes.push_back(std::move(node));
  nodes.push_back(std::move(add));
}

}  // namespace

std::optional<Model> centre_last_inputs(const Runtime& runtime, const Model& model,
                                        const SampleSource& samples,
                                        const std::function<bool(const Node&)>& accepts) {
  const NameSet inner = tensors_feeding_layers(model);
  std::vector<std::string> products;
  std::vector<Probe> probes;
  std::vector<RowSums> zeros;
  for_each_node(model.graph, [&](const Node& node) {
    const std::optional<Layer> layer = as_layer(model, node);
    if (!layer || !is_plain_product(node) || inner.contains(node.output()) || !accepts(node))
      return;
    products.push_back(node.name);
    probes.push_back({node.input(0)});
    zeros.push_back({Eigen::VectorXd::Zero(static_cast<Eigen::Index>(layer->in_channels))});
  });
  if (products.empty()) return std::nullopt;
  const std::vector<RowSums> seen = sum_at_probes(runtime, model, probes, samples, zeros);

  NameMap<std::vector<float>> means;
  for (size_t i = 0; i < products.size(); ++i) {
    if (!seen[i].is_mostly_mean()) continue;
    const Eigen::VectorXf mean = (seen[i].sum / seen[i].rows).cast<float>();
    means[products[i]] = {mean.begin(), mean.end()};
  }
  if (means.empty()) return std::nullopt;
  Model result = model;
  expand_nodes(result, [&](Node node, std::vector<Node>& nodes) {
    if (const std::vector<float>* mean = lookup(means, node.name)) {
      append_centred(result, std::move(node), *mean, nodes);
    } else {
      nodes.push_back(std::move(node));
    }
  });
  infer_types(result);
  return result;
}

}  // namespace onnxq
