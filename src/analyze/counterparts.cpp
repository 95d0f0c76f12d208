#include "analyze/counterparts.h"

#include "graph/layer.h"
#include "graph/provenance.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

bool is_pair_node(const Node& node) { return is_quantize(node) || is_dequantize(node); }

bool same_operation(const Node& a, const Node& b) {
  return a.op == b.op || (a.is_any({"Gemm", "MatMul"}) && b.is_any({"Gemm", "MatMul"}));
}

/// The constant that a tensor is, or is restored from.
const Tensor* constant_behind(const Model& model, const Index& index, std::string tensor) {
  for (const Node* node = index.producer(tensor); node && is_pair_node(*node);
       node = index.producer(tensor)) {
    tensor = node->input(0);
  }
  return model.constant(tensor);
}

/// The share of two weights' elements that lie on the same side of their neighbour. It survives
/// any zero point and any positive factor per channel, and tells apart layers of one shape.
double likeness(const Tensor& a, const Tensor& b) {
  if (!is_numeric(a.type) || !is_numeric(b.type) || a.size() < 2) return 0.5;
  const Tensor x = convert(a, DataType::float32);
  const Tensor y = convert(b, DataType::float32);
  const std::span<const float> xs = x.values<float>();
  const std::span<const float> ys = y.values<float>();
  double alike = 0;
  for (size_t i = 1; i < xs.size(); ++i)
    alike += (xs[i] > xs[i - 1]) == (ys[i] > ys[i - 1]) ? 1 : 0;
  return alike / static_cast<double>(xs.size() - 1);
}

}  // namespace

Counterparts::Counterparts(const Model& float_model, const Model& quantized_model)
    : original(float_model),
      quantized(quantized_model),
      original_index(float_model.graph),
      quantized_index(quantized_model.graph),
      made_by_onnxq(quantized_model.metadata.contains(kProvenanceKey)) {
  for (const Node* node : original_index.nodes()) float_nodes_.emplace(node->name, node);
  for_each_graph(quantized.graph, [&](const Graph& graph) {
    for (const Port& port : graph.inputs) {
      if (std::optional<TensorOrigin> found = by_name(port.name)) origins_[port.name] = *found;
    }
  });
  for (const Node* node : quantized_index.nodes()) {
    depths_.emplace(node, depths_.size());
    if (is_dequantize(*node)) follow_dequantize(*node);
    if (is_pair_node(*node)) continue;
    const Node* twin = twins_[node] = find_twin(*node);
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      const std::string& tensor = node->outputs[i];
      std::optional<TensorOrigin> found = by_name(tensor);
      if (!found && twin && !made_by_onnxq && !twin->output(i).empty()) found = {twin->output(i)};
      if (!found) continue;
      if (!made_by_onnxq) found->source = past_folded_nodes(found->source, tensor);
      origins_[tensor] = std::move(*found);
    }
  }
}

std::optional<TensorOrigin> Counterparts::by_name(const std::string& tensor) const {
  if (const TensorOrigin* stored = lookup(quantized.origins, tensor))
    return original_index.graph_of(stored->source) ? std::optional(*stored) : std::nullopt;
  if (original_index.graph_of(tensor)) return TensorOrigin{tensor};
  // Where a pair writes a graph output, the DQ has taken the name.
  const Node* q = quantized_index.sole_consumer(tensor);
  if (!q || !is_quantize(*q)) return std::nullopt;
  for (const Node* dq : quantized_index.consumers(q->output())) {
    if (is_dequantize(*dq) && original_index.graph_of(dq->output()) &&
        read_encoding(quantized, *dq) == read_encoding(quantized, *q))
      return TensorOrigin{dq->output()};
  }
  return std::nullopt;
}

void Counterparts::follow_dequantize(const Node& node) {
  const Node* q = quantized_index.producer(node.input(0));
  if (!q || !is_quantize(*q)) return;
  const std::string& output = node.output();
  std::optional<TensorOrigin> found = by_name(output);
  // With another encoding, the codes of one tensor are read as those of a second.
  const bool rereads =
      made_by_onnxq && read_encoding(quantized, node) != read_encoding(quantized, *q);
  if (!found && made_by_onnxq) {
    const std::string stem = output.substr(0, output.rfind("_DequantizeLinear_Output"));
    if (rereads || !origin(q->input(0))) found = by_name(stem);
  }
  if (!found && !rereads && origin(q->input(0))) found = *origin(q->input(0));
  if (found) origins_[output] = std::move(*found);
}

const Node* Counterparts::find_twin(const Node& node) const {
  for (const std::string& source : node.sources) {
    const Node* const* named = lookup(float_nodes_, source);
    if (named && same_operation(node, **named)) return *named;
  }
  if (made_by_onnxq) return nullptr;
  const Node* writer = original_index.producer(node.output());
  if (writer && same_operation(node, *writer)) return writer;

  // Otherwise it is the one node that does the same to the same tensors.
  const auto known = std::ranges::find_if(
      node.inputs, [&](const std::string& name) { return origin(name) != nullptr; });
  if (known == node.inputs.end()) return nullptr;
  const auto score = [&](const Node& other) {
    double total = same_operation(node, other) ? 1 : -1;
    for (size_t slot = 0; total > 0 && slot < node.inputs.size(); ++slot) {
      if (node.inputs[slot].empty() || (is_weighted(node) && slot == 2)) continue;
      const Tensor* ours = constant_behind(quantized, quantized_index, node.inputs[slot]);
      const Tensor* theirs = original.constant(other.input(slot));
      const TensorOrigin* input = origin(node.inputs[slot]);
      if (ours && theirs && ours->shape == theirs->shape) {
        total += likeness(*ours, *theirs);
      } else if (!input || input->source != other.input(slot)) {
        total = -1;
      }
    }
    return total;
  };
  const Node* best = nullptr;
  double best_score = 0;
  bool is_tied = false;
  for (const Node* other : original_index.consumers(origin(*known)->source)) {
    const double value = other == best ? 0 : score(*other);
    if (value < best_score) continue;
    is_tied = value == best_score;
    best = other;
    best_score = value;
  }
  return is_tied ? nullptr : best;
}

/// A tool that folds BatchNorm, a bias or a clamp into a layer may keep the layer's old output
/// name.
std::string Counterparts::past_folded_nodes(std::string source, const std::string& tensor) const {
  const std::vector<const Node*> next = readers(tensor);
  while (const Node* node = original_index.sole_consumer(source)) {
    const bool adds_bias = node->is("Add") && original.constant(node->input(1));
    const bool can_fold = adds_bias || node->is_any({"BatchNormalization", "Relu", "Clip"});
    if (!can_fold || original_index.producer(source) == nullptr ||
        std::ranges::contains(next, node->op, &Node::op) || quantized_index.is_output(tensor))
      break;
    // The reader may be that node under another spelling.
    if (std::ranges::contains(next, node->output(), [](const Node* n) { return n->output(); }))
      break;
    source = node->output();
  }
  return source;
}

const Node* Counterparts::float_node(const Node& node) const {
  const Node* const* twin = lookup(twins_, &node);
  return twin ? *twin : nullptr;
}

const std::string& Counterparts::layer_name(const Node& node) const {
  const Node* twin = float_node(node);
  return twin ? twin->name : user_name(node);
}

std::vector<const Node*> Counterparts::readers(const std::string& tensor) const {
  std::vector<const Node*> found;
  for (std::vector<std::string> pending{tensor}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    for (const Node* node : quantized_index.consumers(name)) {
      if (is_pair_node(*node)) {
        pending.push_back(node->output());
      } else {
        found.push_back(node);
      }
    }
  }
  return found;
}

}  // namespace onnxq
