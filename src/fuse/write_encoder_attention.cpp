// The inputs of MultiHeadAttention are as in ONNX Runtime's docs/ContribOperators.md.
#include <fmt/ranges.h>

#include <cmath>

#include "fuse/node_writer.h"
#include "fuse/passes.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

class EncoderWriter : public NodeWriter {
 public:
  EncoderWriter(Model& model, const FusionOptions& options)
      : NodeWriter(model), options_(options) {}

  /// Takes the place of the node that writes the result.
  void write(const EncoderAttention& found) {
    const Node& core = *found.site->core;
    const auto& [queries, keys, values] = found.operands;
    Node node =
        make_node(model_, "MultiHeadAttention", {flat(queries), flat(keys), flat(values)},
                  found.result.is_flat ? found.result.name
                                       : model_.tensor_names.fresh(core.output(), "_attended"),
                  &core);
    node.attributes["num_heads"] = found.heads;
    // onnxruntime-web's JavaScript backend drops the fraction of `scale`.
    const float excess = found.scale * std::sqrt(static_cast<float>(found.head_size));
    if (std::abs(excess - 1) > 1e-5F && found.scale == 1) {
      node.attributes["scale"] = found.scale;
    } else if (std::abs(excess - 1) > 1e-5F) {
      node.inputs[0] = add("Mul", {node.inputs[0], constant(make_scalar(excess))});
    }
    if (const std::string bias = bias_of(found); !bias.empty())
      node.inputs.insert(node.inputs.end(), {"", "", bias});
    std::string result = add_contrib(std::move(node), found.heads * found.head_size);
    if (found.result.is_flat) return;
    result = add("Reshape", {result, integers({0, 0, found.heads, found.head_size})});
    // The result's permutation, if it has one, is its own inverse.
    if (!found.result.permutation.empty())
      add("Transpose", {result}, {{"perm", found.result.permutation}});
    nodes.back().outputs = {found.result.name};
  }

  /// The shape of the scores, without them.
  std::string score_shape(const EncoderAttention& found) {
    const std::string queries = flat(found.operands[0]);
    return joined({size_of(queries, 0), integers({found.heads}), size_of(queries, 1),
                   size_of(flat(found.operands[1]), 1)});
  }

 private:
  std::string flat(const HeadTensor& tensor) {
    if (tensor.is_flat) return tensor.name;
    const std::string by_token = tensor.permutation.empty() ? tensor.name
                                                            : once("Transpose", {tensor.name},
                                                                   {{"perm", tensor.permutation}});
    return once("Reshape", {by_token, integers({0, 0, -1})});
  }

  /// Adds the node unless there is one like it, so that layers share their mask.
  std::string once(const std::string& op, const std::vector<std::string>& inputs,
                   const std::map<std::string, Attribute>& attributes = {}) {
    std::string key = op;
    for (const std::string& name : inputs) {
      const Tensor* value = model_.constant(name);
      key += value && value->size() <= 3
                 ? fmt::format("|{} {}", value->shape,
                               convert(*value, DataType::float32).values<float>())
                 : "|" + name;
    }
    if (const auto* axes = std::get_if<Shape>(lookup(attributes, "perm")))
      key += fmt::format("{}", *axes);
    std::string& output = written_[key];
    if (output.empty()) output = add(op, inputs, attributes);
    return output;
  }

  /// What the steps make of scores that are all zero. Empty if they stay so.
  std::string replay_steps(const EncoderAttention& found) {
    const AttentionSite& site = *found.site;
    const std::string zero = constant(make_scalar(0.0F));
    if (site.core->is("Attention")) {
      const std::string& mask = site.core->input(3);
      return model_.type_of(mask).element == DataType::boolean
                 ? once("Where", {mask, zero, constant(make_scalar(kHalfMask))})
                 : mask;
    }
    std::string term = zero;
    const Node* previous = site.scores;
    for (const Node* step : found.steps) {
      std::vector<std::string> inputs = step->inputs;
      std::ranges::replace(inputs, std::exchange(previous, step)->output(), term);
      if (step->is_any({"Flatten", "Reshape"}) || (term == zero && step->is_any({"Div", "Mul"})))
        continue;
      term = term == zero && step->is("Add") ? inputs[inputs[0] == zero ? 1 : 0]
                                             : once(step->op, inputs);
    }
    return term == zero ? "" : term;
  }

  std::string bias_of(const EncoderAttention& found) {
    const std::string term = replay_steps(found);
    if (term.empty()) return "";
    std::string& bias = biases_[{term, found.score_shapes}];
    if (!bias.empty()) return bias;
    const std::string bounded =
        once("Clip", {term, constant(make_scalar(kHalfMask)), constant(make_scalar(-kHalfMask))});
    const std::string shape = options_.limits.needs_whole_bias
                                  ? score_shape(found)
                                  : joined({integers({1, 1}), size_of(flat(found.operands[0]), 1),
                                            size_of(flat(found.operands[1]), 1)});
    return bias = add("Expand", {bounded, shape});
  }

  const FusionOptions& options_;
  NameMap<std::string> written_;
  std::map<std::pair<std::string, std::vector<Shape>>, std::string> biases_;
};

}  // namespace

Model write_encoder_attention(const Model& model, std::span<const EncoderAttention> attentions,
                              const FusionOptions& options) {
  Model result = model;
  EncoderWriter writer(result, options);
  NameMap<const EncoderAttention*> by_result;
  NameMap<const EncoderAttention*> by_scores;
  for (const EncoderAttention& found : attentions) {
    by_result[found.result.name] = &found;
    // A mask is often given the shape of the scores, which would keep them from being removed.
    const Node* previous = found.site->scores;
    for (const Node* step : found.steps) {
      if (step->is("Where")) by_scores[previous->output()] = &found;
      previous = step;
    }
  }
  for (const Node& node : model.graph.nodes) {
    const auto* measured = node.is("Shape") ? lookup(by_scores, node.input(0)) : nullptr;
    if (const auto* found = lookup(by_result, node.output())) {
      writer.write(**found);
    } else if (measured && !node.attributes.contains("end") &&
               node.attribute<int64_t>("start", 0) == 0) {
      writer.score_shape(**measured);
      writer.nodes.back().outputs = node.outputs;
    } else {
      writer.nodes.push_back(node);
    }
  }
  result.graph.nodes = std::move(writer.nodes);
  remove_dead_code(result);
  infer_types(result);
  return result;
}

}  // namespace onnxq
