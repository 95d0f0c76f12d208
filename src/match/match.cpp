// A search with backtracking. Each step binds what it matched, calls `rest` to match the remainder
// of the pattern, and takes its bindings back if that fails.
#include "match/match.h"

#include "match/formula.h"

namespace onnxq::match {
namespace {

using Rest = std::function<bool()>;

bool has_type(const Node& node, std::string_view type) {
  return node.domain.empty() ? node.op == type : node.domain + "." + node.op == type;
}

bool is_plain_scalar(const Model& model, const Node& reader, const std::string& name) {
  const auto has_its_axes = [&](const std::string& other) {
    return other != name && model.rank_of(other).value_or(0) >= model.rank_of(name);
  };
  return model.scalar(name) &&
         (model.rank_of(name) == 0 || std::ranges::any_of(reader.inputs, has_its_axes));
}

bool is_self_contained(const Match& found) {
  const auto is_inside = [&](const Node* reader) {
    return std::ranges::contains(found.parts, reader, &Match::Part::node);
  };
  const auto is_inner = [&](const std::string& name) {
    return !found.index.is_output(name) &&
           std::ranges::all_of(found.index.consumers(name), is_inside);
  };
  return std::ranges::all_of(found.parts, [&](const Match::Part& part) {
    return part.is_shared || part.node == &found.root ||
           (found.index.graph_of(*part.node) == found.index.graph_of(found.root) &&
            std::ranges::all_of(part.node->outputs, is_inner));
  });
}

struct Search {
  Match found;

  bool tensor(const Pattern& pattern, const std::string& name, const Node& reader,
              const Rest& rest) {
    const size_t tensors = found.tensors.size();
    const size_t parts = found.parts.size();
    if (!pattern.label.empty()) {
      if (!is_one_of(found[pattern.label], {"", name})) return false;
      found.tensors.emplace_back(pattern.label, name);
    }
    if (by_kind(pattern, name, reader, rest)) return true;
    found.tensors.resize(tensors);
    found.parts.resize(parts);
    return false;
  }

  bool by_kind(const Pattern& pattern, const std::string& name, const Node& reader,
               const Rest& rest) {
    const Model& model = found.model;
    switch (pattern.kind) {
      case Pattern::Kind::any: return !name.empty() && rest();
      case Pattern::Kind::absent: return name.empty() && rest();
      case Pattern::Kind::constant: return model.constant(name) && rest();
      case Pattern::Kind::scalar:
        return is_plain_scalar(model, reader, name) &&
               (!pattern.value || pattern.value == model.scalar(name)) && rest();
      case Pattern::Kind::op: return operation(pattern, name, rest);
      case Pattern::Kind::either:
        return std::ranges::any_of(pattern.parts, [&](const Pattern& alternative) {
          return tensor(alternative, name, reader, rest);
        });
      case Pattern::Kind::formula: return arithmetic(pattern, name, rest);
    }
    return false;
  }

  bool operation(const Pattern& pattern, const std::string& name, const Rest& rest) {
    const Node* node = found.index.producer(name);
    if (!node || !has_type(*node, pattern.op_type) || node->output() != name ||
        !node->subgraphs.empty() || (pattern.test && !pattern.test(found.model, *node)))
      return false;
    found.parts.push_back({node, pattern.is_shared});
    return inputs(pattern, *node, 0, false, rest) ||
           (node->is_any({"Add", "Mul"}) && inputs(pattern, *node, 0, true, rest));
  }

  bool inputs(const Pattern& pattern, const Node& node, size_t first, bool swaps,
              const Rest& rest) {
    if (first == pattern.parts.size()) return rest();
    return tensor(pattern.parts[first], node.input(swaps ? 1 - first : first), node,
                  [&] { return inputs(pattern, node, first + 1, swaps, rest); });
  }

  bool arithmetic(const Pattern& pattern, const std::string& name, const Rest& rest) {
    const std::optional<Formula> formula =
        find_formula(found.model, found.index, name, pattern.function);
    if (!formula) return false;
    for (const Node* node : formula->nodes) found.parts.push_back({node, pattern.is_shared});
    return tensor(pattern.parts.front(), formula->argument, *formula->nodes.front(), rest);
  }
};

}  // namespace

const std::string& Match::operator[](std::string_view label) const {
  static const std::string none;
  for (const auto& [known, name] : tensors) {
    if (known == label) return name;
  }
  return none;
}

std::optional<Match> find_match(const Model& model, const Index& index, const Node& root,
                                const Pattern& pattern, const Condition& condition) {
  Search search{{model, index, root}};
  const auto accepts = [&] {
    return is_self_contained(search.found) && (!condition || condition(search.found));
  };
  if (!search.tensor(pattern, root.output(), root, accepts)) return std::nullopt;
  return std::move(search.found);
}

}  // namespace onnxq::match
