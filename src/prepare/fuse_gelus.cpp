// Exporters order GELU's factors in many ways, so the spelling is not matched: whatever around an
// Erf or a Tanh depends on one tensor alone is evaluated, and compared with GELU.
#include <cmath>
#include <numbers>

#include "graph/edit.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

constexpr int kLongestSpelling = 10;

std::optional<double> apply(const Node& node, double a, double b) {
  if (node.is("Add")) return a + b;
  if (node.is("Sub")) return a - b;
  if (node.is("Mul")) return a * b;
  if (node.is("Div")) return a / b;
  if (node.is("Pow")) return std::pow(a, b);
  if (node.is("Neg")) return -a;
  if (node.is("Erf")) return std::erf(a);
  if (node.is("Tanh")) return std::tanh(a);
  return std::nullopt;
}

/// A tensor as a function of `source`.
struct Expression {
  const Model& model;
  const MutableIndex& index;
  const std::string& source;

  std::optional<double> value(const std::string& name, double x, int depth = 0) const {
    if (name == source) return x;
    if (model.constant(name)) {
      const bool broadcasts = model.rank_of(name) <= model.rank_of(source).value_or(0);
      return broadcasts ? model.scalar(name) : std::nullopt;
    }
    const Node* node = index.producer(name);
    if (!node || depth > kLongestSpelling || !apply(*node, 1, 1)) return std::nullopt;
    const std::optional<double> a = value(node->input(0), x, depth + 1);
    const std::optional<double> b =
        a && node->inputs.size() > 1 ? value(node->input(1), x, depth + 1) : a;
    return b ? apply(*node, *a, *b) : std::nullopt;
  }

  bool is_gelu(const std::string& name, bool uses_tanh) const {
    return std::ranges::all_of(
        std::array{-6.0, -2.5, -1.0, -0.3, 0.4, 1.1, 2.0, 9.0}, [&](double x) {
          const double gate =
              uses_tanh ? std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
                        : std::erf(x / std::numbers::sqrt2);
          const std::optional<double> y = value(name, x);
          return y && std::abs(*y - x * (1 + gate) / 2) < 2e-5;
        });
  }
};

/// The tensors on one path up from the node, through operators that `apply` knows.
std::vector<std::string> ancestors(const Model& model, const MutableIndex& index,
                                   const Node* node) {
  std::vector<std::string> names;
  while (node && apply(*node, 1, 1) && names.size() < kLongestSpelling) {
    names.push_back(node->input(model.constant(node->input(0)) ? 1 : 0));
    node = index.producer(names.back());
  }
  return names;
}

void fuse_around(const Model& model, const MutableIndex& index, const Node& core) {
  const std::vector<std::string> sources = ancestors(model, index, &core);
  Node absorbed = core;
  Node* last = index.sole_consumer(core.output());
  for (int step = 0; last && step < kLongestSpelling; ++step) {
    for (const std::string& source : sources) {
      if (!Expression{model, index, source}.is_gelu(last->output(), core.is("Tanh"))) continue;
      last->op = "Gelu";
      last->inputs = {source};
      if (core.is("Tanh")) last->attributes["approximate"] = "tanh";
      return add_sources(*last, absorbed);
    }
    add_sources(absorbed, *last);
    last = index.sole_consumer(last->output());
  }
}

}  // namespace

void fuse_gelus(Model& model) {
  const MutableIndex index(model.graph);
  for (const Node* node : index.nodes()) {
    if (node->is_any({"Erf", "Tanh"})) fuse_around(model, index, *node);
  }
}

}  // namespace onnxq
