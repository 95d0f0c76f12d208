// Rewriting by rules: a pattern, a condition and a replacement.
#pragma once

#include "match/match.h"

namespace onnxq::match {

using Attributes = std::map<std::string, Attribute>;

/// Collects the nodes that take the place of a match. They stand for all of its user's nodes, and
/// the last of them gets the root's outputs, which must keep their values.
struct Edit {
  Model& model;
  const Match& match;
  std::vector<Node> nodes;

  const std::string& operator[](std::string_view label) const { return match[label]; }

  /// Appends a new node, and returns its output: the root's with `suffix`, or else with the
  /// operator's name.
  std::string add(const std::string& op, std::vector<std::string> inputs,
                  Attributes attributes = {}, std::string_view suffix = "");

  /// Appends a copy of a matched node, to be changed further. It keeps its name.
  Node& keep(const Node& node);

  /// The same, with another operation.
  void turn(const Node& node, std::string op, std::vector<std::string> inputs,
            Attributes attributes = {});
};

struct Rule {
  Pattern pattern;
  Condition condition;  ///< May be empty.
  std::function<void(Edit&)> replacement;
};

/// Replaces all matches in all graphs, in one pass and in linear time, and removes what is then
/// dead. Of two matches that overlap, the one that ends later wins, and at one node the earlier
/// rule. Every rule sees the model as it was before the pass; the types of new tensors are unknown.
void apply_rules(Model& model, const std::vector<Rule>& rules);

}  // namespace onnxq::match
