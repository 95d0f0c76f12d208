// Integer kernels take Y = A * B + bias, with one int32 bias per column. So alpha moves into a
// constant B, beta into a constant C, and any other C becomes an Add.
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

void fold_alpha(Model& model, Node& node) {
  const float alpha = node.attribute("alpha", 1.0F);
  if (alpha == 1) return;
  const std::optional<Layer> layer = as_layer(model, node);
  if (!layer) return;
  replace_weight(model, node, scaled_weight(*layer, std::vector(layer->out_channels, alpha)));
  node.attributes.erase("alpha");
}

/// Returns false if `addend` is not the same constant for every row.
bool set_bias(Model& model, Node& node, const std::string& addend, float beta) {
  const std::optional<Layer> layer = as_layer(model, node);
  const Tensor* constant = model.float_constant(addend);
  if (!layer || !constant) return false;
  const size_t columns = constant->shape.empty() ? 1 : constant->shape.back();
  if (constant->size() != columns || (columns != 1 && columns != layer->out_channels)) return false;
  node.inputs.push_back(addend);
  if (beta == 1 && constant->rank() == 1 && columns == layer->out_channels) return true;
  std::vector<float> bias(layer->out_channels);
  for (size_t c = 0; c < bias.size(); ++c) bias[c] = beta * constant->values<float>()[c % columns];
  replace_bias(model, node, std::move(bias));
  return true;
}

void normalize(Model& model, Node node, std::vector<Node>& nodes) {
  std::string addend = node.input(2);
  const float beta = node.attribute("beta", 1.0F);
  node.inputs.resize(2);
  node.attributes.erase("beta");
  fold_alpha(model, node);
  if (addend.empty() || beta == 0 || set_bias(model, node, addend, beta))
    return nodes.push_back(std::move(node));
  if (beta != 1) {
    const std::string factor = add_constant(model, node.name + "_beta", "", make_scalar(beta));
    addend = append_node(model, nodes, "Mul", {addend, factor}, node.output() + "_addend", &node);
  }
  const std::string product = model.tensor_names.fresh(node.output(), "_product");
  Node add = make_node(model, "Add", {product, addend}, node.output(), &node);
  node.outputs[0] = product;
  nodes.push_back(std::move(node));
  nodes.push_back(std::move(add));
}

bool is_float(const Model& model, const Node& node) {
  return model.type_of(node.input(1)).element == DataType::float32;
}

}  // namespace

void normalize_gemms(Model& model) {
  // ONNX Runtime would merge this pair into a Gemm with a float addend, which has no integer
  // kernel.
  const MutableIndex index(model.graph);
  for (Node* node : index.nodes()) {
    const Node* next = node->is("MatMul") ? index.sole_consumer(node->output()) : nullptr;
    if (next && next->is_any({"Add", "Sub", "Mul", "Div", "BatchNormalization"}) &&
        is_float(model, *node) && model.rank_of(node->input(0)) == 2 &&
        model.rank_of(node->input(1)) == 2) {
      node->op = "Gemm";
    }
  }
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (node.is("Gemm") && is_float(model, node)) return normalize(model, std::move(node), nodes);
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq
