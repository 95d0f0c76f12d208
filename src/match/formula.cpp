#include "match/formula.h"

#include <array>
#include <cmath>

namespace onnxq::match {
namespace {

constexpr size_t kMostFormulaNodes = 16;

std::optional<double> compute(const Node& node, double a, double b) {
  if (node.is("Add")) return a + b;
  if (node.is("Sub")) return a - b;
  if (node.is("Mul")) return a * b;
  if (node.is("Div")) return a / b;
  if (node.is("Pow")) return std::pow(a, b);
  if (node.is("Neg")) return -a;
  if (node.is("Reciprocal")) return 1 / a;
  if (node.is("Exp")) return std::exp(a);
  if (node.is("Erf")) return std::erf(a);
  if (node.is("Tanh")) return std::tanh(a);
  return std::nullopt;
}

const Node* arithmetic_behind(const Index& index, const std::string& name) {
  const Node* node = index.producer(name);
  return node && compute(*node, 1, 1) ? node : nullptr;
}

/// Adds the nodes behind `name`. Returns false if it depends on more than the argument and scalars.
bool collect(const Model& model, const Index& index, const std::string& name, size_t depth,
             Formula& formula) {
  if (name == formula.argument) return true;
  if (model.scalar(name)) return model.rank_of(name) <= model.rank_of(formula.argument).value_or(0);
  const Node* node = arithmetic_behind(index, name);
  if (!node || depth + formula.nodes.size() > kMostFormulaNodes) return false;
  if (std::ranges::contains(formula.nodes, node)) return true;
  for (const std::string& input : node->inputs) {
    if (!collect(model, index, input, depth + 1, formula)) return false;
  }
  formula.nodes.push_back(node);
  return true;
}

double evaluate(const Model& model, const Formula& formula, double x) {
  NameMap<double> values{{formula.argument, x}};
  const auto value_of = [&](const std::string& name) -> double {
    return values.contains(name) ? values[name] : *model.scalar(name);
  };
  for (const Node* node : formula.nodes) {
    const double y = *compute(*node, value_of(node->inputs.front()), value_of(node->inputs.back()));
    values[node->output()] = y;
  }
  return values[formula.nodes.back()->output()];
}

bool computes(const Model& model, const Formula& formula, double (*function)(double)) {
  // The points near zero and far from it show terms that the others would take for rounding.
  constexpr std::array kPoints{-1.0, 2.0, -2.5, 1.1, -0.3, 0.4, -6.0, 9.0, 1e-4, -100.0, 1e4};
  // Exporters write constants such as the root of 2 with as few as five digits.
  constexpr double kTolerance = 2e-5;
  return std::ranges::all_of(kPoints, [&](double x) {
    return std::abs(evaluate(model, formula, x) - function(x)) < kTolerance * std::abs(x);
  });
}

}  // namespace

std::optional<Formula> find_formula(const Model& model, const Index& index,
                                    const std::string& result, double (*function)(double)) {
  // Every path up from the result leads to the argument, so it lies on the first.
  const Node* node = arithmetic_behind(index, result);
  for (size_t step = 0; node && step < kMostFormulaNodes; ++step) {
    Formula formula{node->input(model.constant(node->input(0)) ? 1 : 0)};
    if (collect(model, index, result, 0, formula) && computes(model, formula, function))
      return formula;
    node = arithmetic_behind(index, formula.argument);
  }
  return std::nullopt;
}

}  // namespace onnxq::match
