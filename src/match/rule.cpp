#include "match/rule.h"

#include <ranges>

#include "graph/edit.h"

namespace onnxq::match {
namespace {

using Found = std::vector<std::pair<const Rule*, Match>>;

/// From the last node to the first, so that a match takes in all that it can.
Found find_all(const Model& model, const Index& index, const std::vector<Rule>& rules) {
  Found all;
  std::unordered_set<const Node*> taken;
  for (const Node* root : std::views::reverse(index.nodes())) {
    for (const Rule& rule : rules) {
      if (taken.contains(root)) break;
      std::optional<Match> found = find_match(model, index, *root, rule.pattern, rule.condition);
      if (!found) continue;
      taken.insert(root);
      for (const Match::Part& part : found->parts) {
        if (!part.is_shared) taken.insert(part.node);
      }
      all.emplace_back(&rule, *std::move(found));
    }
  }
  return all;
}

void add_matched_sources(Node& node, const Match& found) {
  for (const Match::Part& part : found.parts) {
    const auto is_new = [&](const std::string& source) {
      return !std::ranges::contains(node.sources, source);
    };
    if (std::ranges::any_of(part.node->sources, is_new)) add_sources(node, *part.node);
  }
}

}  // namespace

std::string Edit::add(const std::string& op, std::vector<std::string> inputs, Attributes attributes,
                      std::string_view suffix) {
  const std::string stem = match.root.output() + (suffix.empty() ? "_" + op : std::string(suffix));
  std::string output = append_node(model, nodes, op, std::move(inputs), stem, &match.root);
  nodes.back().attributes = std::move(attributes);
  return output;
}

Node& Edit::keep(const Node& node) { return nodes.emplace_back(node); }

void Edit::turn(const Node& node, std::string op, std::vector<std::string> inputs,
                Attributes attributes) {
  Node& turned = keep(node);
  turned.op = std::move(op);
  turned.domain.clear();
  turned.inputs = std::move(inputs);
  turned.attributes = std::move(attributes);
}

void apply_rules(Model& model, const std::vector<Rule>& rules) {
  const Index index(model.graph);
  const Found all = find_all(model, index, rules);
  if (all.empty()) return;
  NameMap<std::vector<Node>> replacements;  // By the root's first output.
  for (const auto& [rule, found] : std::views::reverse(all)) {
    Edit edit{model, found};
    rule->replacement(edit);
    for (Node& node : edit.nodes) add_matched_sources(node, found);
    edit.nodes.back().outputs = found.root.outputs;
    replacements[found.root.output()] = std::move(edit.nodes);
  }
  // Only roots are replaced. The other nodes go as dead code, so a shared one stays while needed.
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    std::vector<Node>* replacement = lookup(replacements, node.output());
    if (!replacement) return nodes.push_back(std::move(node));
    std::ranges::move(*replacement, std::back_inserter(nodes));
  });
  remove_dead_code(model);
}

}  // namespace onnxq::match
