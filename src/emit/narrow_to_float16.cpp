// A float16 tensor gets a new name, and its old name stays that of its float32 form. So whatever is
// not converted, such as a subgraph's or the model's outputs, keeps working as it is.
#include <ranges>

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/schema.h"
#include "plan/qdq_nodes.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// ONNX Runtime's own operators that take one float type, of either width.
bool is_contrib_with_halves(const Node& node) {
  return is_one_of(node.op, {"Attention", "BiasGelu", "FastGelu", "GatherBlockQuantized", "Gelu",
                             "GroupQueryAttention", "MatMulNBits", "MultiHeadAttention",
                             "QuickGelu", "RotaryEmbedding", "SimplifiedLayerNormalization",
                             "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"});
}

class Narrower {
 public:
  Narrower(Model& model, const Plan& plan)
      : model_(model), is_for_gpu_(!plan.layout.guards_fusion) {
    const Index index(model.graph);
    // The runtime's integer kernels read and write float32 only.
    const bool has_float32_kernels =
        plan.layout.guards_fusion || plan.layout.format == Format::qlinear;
    const auto is_listed = [&](const std::string& name) {
      return !is_float(name) || plan.layout.half_tensors->contains(user_name(model, name));
    };
    const auto is_narrowed = [&](const Node* node) { return narrowed_.contains(node->name); };
    for (const Node* node : std::views::reverse(index.nodes())) {
      // A tied table's Transpose and the Reshape of its scales follow their reader, or the file
      // would hold those in both types.
      const bool follows_readers =
          node->op == "MatMulNBits" ||
          (node->is_any({"Reshape", "Transpose"}) && model.constant(node->input(0)));
      const bool is_helper =
          is_dequantize(*node) || (follows_readers && !is_listed(node->output()));
      const bool is_wanted =
          is_helper ? !index.is_output(node->output()) &&
                          std::ranges::all_of(index.consumers(node->output()), is_narrowed)
                    : std::ranges::all_of(node->outputs, is_listed);
      const bool is_in_kernel =
          has_float32_kernels &&
          (plan.execution(*node) != Execution::floating || scales_sums(index, *node));
      if (is_wanted && !is_in_kernel && can_narrow(*node)) narrowed_.insert(node->name);
    }
    for (const Node* node : index.nodes()) name_halves(*node, has_float32_kernels);
  }

  void rewrite(Graph& graph) {
    nodes_.clear();
    cast_here_.clear();
    for (Node& node : graph.nodes) {
      const bool is_narrowed = narrowed_.contains(node.name);
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        std::string& name = node.inputs[slot];
        const bool reads_any_type =
            node.is_any({"Cast", "Shape", "Size"}) && halves_.contains(name);
        if (reads_any_type || (is_narrowed && narrows_input(node, slot)))
          name = half_of(name, slot == 1 && (is_quantize(node) || is_dequantize(node)));
      }
      // A CPU casts the scales back, and in a subgraph ONNX Runtime does not fold that Cast before
      // it packs the weights for its integer kernel, which then gives wrong sums. A GPU is fast
      // without rounding the input: CUDA never does, and WebGPU would give 128 channels one scale.
      if (is_narrowed && node.op == "MatMulNBits" && (&graph != &model_.graph || is_for_gpu_))
        node.attributes.erase("accuracy_level");
      std::vector<Node> casts;
      for (std::string& name : node.outputs) {
        if (!is_narrowed || !is_float(name)) continue;
        casts.push_back(make_cast(model_, halves_.at(name), name, DataType::float32));
        name = halves_.at(name);
      }
      nodes_.push_back(std::move(node));
      std::ranges::move(casts, std::back_inserter(nodes_));
    }
    graph.nodes = std::move(nodes_);
  }

 private:
  bool is_float(const std::string& name) const {
    return model_.type_of(name).element == DataType::float32;
  }

  /// The Mul after MatMulInteger, which reads sums that float16 cannot hold.
  static bool scales_sums(const Index& index, const Node& node) {
    const Node* cast = index.producer(node.input(0));
    const Node* product = cast && cast->is("Cast") ? index.producer(cast->input(0)) : nullptr;
    return product && product->is("MatMulInteger");
  }

  bool narrows_input(const Node& node, size_t slot) const {
    return is_float(node.input(slot)) &&
           (is_contrib_with_halves(node) ||
            (allows_float16(model_, node, slot) && !(node.is("Resize") && slot > 0)));
  }

  bool can_narrow(const Node& node) const {
    const auto is_untyped = [&](const std::string& name) {
      return !name.empty() && model_.type_of(name).element == DataType::undefined;
    };
    if (!node.subgraphs.empty() || !is_float(node.output()) ||
        std::ranges::any_of(node.inputs, is_untyped) ||
        std::ranges::any_of(node.outputs, is_untyped))
      return false;
    // These take their output's type from an attribute, or give statistics in float32.
    if (node.is_any({"Bernoulli", "Cast", "EyeLike"}) || node.op.starts_with("Random") ||
        (node.op.ends_with("Normalization") && !node.output(1).empty()))
      return false;
    return (is_contrib_with_halves(node) || allows_float16(model_, node)) &&
           std::ranges::any_of(std::views::iota(size_t{0}, node.inputs.size()),
                               [&](size_t slot) { return narrows_input(node, slot); });
  }

  void name_halves(const Node& node, bool has_float32_kernels) {
    if (node.is("Cast") && is_float(node.output()) &&
        model_.type_of(node.input(0)).element == DataType::float16)
      halves_[node.output()] = node.input(0);
    if (node.is("QuantizeLinear") && halves_.contains(node.input(0)) && !has_float32_kernels)
      narrowed_.insert(node.name);
    for (const std::string& name : node.outputs) {
      if (!narrowed_.contains(node.name) || !is_float(name)) continue;
      const std::string half = halves_[name] = model_.tensor_names.fresh(name, "_float16");
      model_.origins[half] =
          model_.origins.contains(name) ? TensorOrigin(model_.origins[name]) : TensorOrigin{name};
      model_.types[half] = {DataType::float16, model_.type_of(name).shape};
    }
  }

  std::string half_of(const std::string& name, bool is_scale) {
    if (const std::string* half = lookup(halves_, name)) return *half;
    if (const Tensor* constant = model_.constant(name)) {
      // A scale must stay positive, and a bound of Clip finite.
      std::vector<float> values(std::from_range, constant->values<float>());
      for (float& value : values)
        value = std::clamp(value, is_scale ? 0x1p-24F : -kLargestFloat16, kLargestFloat16);
      const std::string half =
          add_constant(model_, name, "_float16",
                       convert(make_tensor(constant->shape, std::move(values)), DataType::float16));
      model_.origins[half] = {user_name(model_, name)};
      return halves_[name] = half;
    }
    std::string& cast = cast_here_[name];
    if (cast.empty())
      nodes_.push_back(make_cast(model_, name, cast = model_.tensor_names.fresh(name, "_float16"),
                                 DataType::float16));
    return cast;
  }

  Model& model_;
  bool is_for_gpu_;              // Of the targets with MatMulNBits, only CPUs fuse pairs.
  NameSet narrowed_;             // Node names.
  NameMap<std::string> halves_;  // The float16 forms that need no Cast.
  // For the graph being rewritten:
  std::vector<Node> nodes_;
  NameMap<std::string> cast_here_;
};

}  // namespace

void narrow_to_float16(Model& model, const Plan& plan) {
  infer_types(model);
  Narrower narrower(model, plan);
  for_each_graph(model.graph, [&](Graph& graph) { narrower.rewrite(graph); });
  remove_dead_code(model);
  infer_types(model);
  remove_identities(model);
}

}  // namespace onnxq
