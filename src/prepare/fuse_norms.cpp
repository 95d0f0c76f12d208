//   LayerNormalization(x) = d / Sqrt(mean(d^2) + epsilon) * gamma + beta, with d = x - mean(x)
//   LpNormalization(x)    = x / Expand(Clip(ReduceL2(x), tiny))
#include "graph/edit.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

struct Matcher {
  const Model& model;
  const MutableIndex& index;

  const Node* made_by(const std::string& name, std::string_view op) const {
    const Node* node = index.producer(name);
    return node && node->is(op) ? node : nullptr;
  }

  /// The one axis, from the end, that a reduction keeps with size 1.
  std::optional<int64_t> reduced_axis(const Node* node) const {
    const Tensor* axes = node ? model.constant(node->input(1)) : nullptr;
    if (!axes || axes->size() != 1 || node->attribute<int64_t>("keepdims", 1) == 0)
      return std::nullopt;
    const int64_t axis = convert(*axes, DataType::int64).values<int64_t>()[0];
    const std::optional<int> rank = model.rank_of(node->input(0));
    return axis < 0 ? axis : rank ? std::optional(axis - *rank) : std::nullopt;
  }

  /// What `name` is the mean of, along the last axis; "" if it is no such mean.
  std::string averaged(const std::string& name) const {
    const Node* mean = made_by(name, "ReduceMean");
    return reduced_axis(mean) == -1 ? mean->input(0) : "";
  }

  /// What `name` is, less its mean.
  std::string centred(const std::string& name) const {
    const Node* sub = made_by(name, "Sub");
    return sub && averaged(sub->input(1)) == sub->input(0) ? sub->input(0) : "";
  }

  std::string squared(const std::string& name) const {
    const Node* node = index.producer(name);
    const bool squares = node && ((node->is("Pow") && model.scalar(node->input(1)) == 2) ||
                                  (node->is("Mul") && node->input(0) == node->input(1)));
    return squares ? node->input(0) : "";
  }

  /// The numerator and denominator of a quotient in either spelling.
  std::pair<std::string, std::string> quotient(const Node& node) const {
    if (node.is("Div")) return {node.input(0), node.input(1)};
    for (size_t slot = 0; slot < 2 && node.is("Mul"); ++slot) {
      const Node* inverse = index.producer(node.input(slot));
      if (inverse && (inverse->is("Reciprocal") ||
                      (inverse->is("Div") && model.scalar(inverse->input(0)) == 1)))
        return {node.input(1 - slot), inverse->inputs.back()};
    }
    return {};
  }
};

/// Takes the Mul or Add of a vector that follows the norm into its next input.
bool absorb(const Model& model, const MutableIndex& index, Node& norm, std::string_view op,
            int64_t width) {
  Node* next = index.sole_consumer(norm.output());
  if (!next || !next->is(op)) return false;
  const std::string& name = next->input(next->input(0) == norm.output() ? 1 : 0);
  const Tensor* vector = model.float_constant(name);
  if (!vector || vector->rank() != 1 ||
      (width > 0 ? vector->shape[0] != width : vector->size() < 2))
    return false;
  norm.inputs.push_back(name);
  norm.outputs = next->outputs;
  add_sources(norm, *next);
  mark_erased(*next);
  return true;
}

void fuse_layer_norm(Model& model, const Matcher& match, Node& node) {
  const auto [numerator, denominator] = match.quotient(node);
  const std::string x = match.centred(numerator);
  const Node* root = match.made_by(denominator, "Sqrt");
  const Node* sum = root ? match.made_by(root->input(0), "Add") : nullptr;
  if (x.empty() || !sum) return;
  const size_t slot = model.scalar(sum->input(0)) ? 0 : 1;
  const std::optional<float> epsilon = model.scalar(sum->input(slot));
  if (!epsilon || match.centred(match.squared(match.averaged(sum->input(1 - slot)))) != x) return;
  const Shape shape = model.type_of(x).shape.value_or(Shape());
  const int64_t width = shape.empty() ? -1 : shape.back();
  Node norm = node;
  norm.op = "LayerNormalization";
  norm.inputs = {x};
  norm.attributes = {{"axis", int64_t{-1}}, {"epsilon", *epsilon}};
  if (!absorb(model, match.index, norm, "Mul", width)) {
    if (width <= 0) return;
    norm.inputs.push_back(
        add_constant(model, node.name, "_ones", make_vector(std::vector(width, 1.0F))));
  }
  absorb(model, match.index, norm, "Add", width);
  node = std::move(norm);
}

void fuse_l2_norm(const Model& model, const Matcher& match, Node& node) {
  auto [x, length] = match.quotient(node);
  if (const Node* expand = match.made_by(length, "Expand")) {
    const Node* shape = match.made_by(expand->input(1), "Shape");
    const Tensor* sizes = model.constant(expand->input(1));
    const bool is_own_shape =
        sizes ? model.type_of(x).shape == Shape(std::from_range, sizes->values<int64_t>())
              : shape && shape->input(0) == x && shape->attributes.empty();
    if (is_own_shape) length = expand->input(0);
  }
  // The operator gives zeros for zeros, which is all that such a bound is for.
  constexpr float kTiny = 1e-9F;
  const Node* clip = match.made_by(length, "Clip");
  if (clip && clip->input(2).empty() && model.scalar(clip->input(1)).value_or(1) <= kTiny)
    length = clip->input(0);
  const Node* reduction = match.made_by(length, "ReduceL2");
  const std::optional<int64_t> axis = match.reduced_axis(reduction);
  if (!axis || reduction->input(0) != x) return;
  node.op = "LpNormalization";
  node.inputs = {x};
  node.attributes = {{"axis", *axis}, {"p", int64_t{2}}};
  add_sources(node, *reduction);
}

}  // namespace

void fuse_norms(Model& model) {
  const MutableIndex index(model.graph);
  const Matcher match{model, index};
  for (Node* node : index.nodes()) {
    if (model.type_of(node->output()).element != DataType::float32) continue;
    fuse_layer_norm(model, match, *node);
    fuse_l2_norm(model, match, *node);
  }
  erase_marked_nodes(model);
}

}  // namespace onnxq
