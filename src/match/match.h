// Finding a pattern at one node.
#pragma once

#include <functional>

#include "graph/index.h"
#include "match/pattern.h"

namespace onnxq::match {

/// Points into the model, and is valid while that is unchanged.
struct Match {
  struct Part {
    const Node* node = nullptr;
    bool is_shared = false;
  };

  const Model& model;
  const Index& index;
  const Node& root;
  std::vector<std::pair<std::string_view, std::string>> tensors;  ///< With their labels.
  std::vector<Part> parts;  ///< A node is here as often as the pattern reaches it.

  /// The tensor with this label; "" if the label is in an alternative that was not taken.
  const std::string& operator[](std::string_view label) const;
  /// The node that writes it. The label must be on an operator that matched.
  const Node& node(std::string_view label) const { return *index.producer((*this)[label]); }
};

using Condition = std::function<bool(const Match&)>;

/// The first way in which `pattern` matches with `root` as its last node, such that `condition`
/// holds, if there is one. The nodes that are not `shared` lie in the root's graph, and nothing
/// else reads what they write. The time depends on the pattern, and not on the graph's size.
std::optional<Match> find_match(const Model& model, const Index& index, const Node& root,
                                const Pattern& pattern, const Condition& condition = {});

}  // namespace onnxq::match
