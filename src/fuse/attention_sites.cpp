#include "fuse/attention_sites.h"

#include <set>

#include "data/sequence_inputs.h"
#include "graph/flow.h"
#include "graph/layer.h"

namespace onnxq {
namespace {

class SiteFinder {
 public:
  SiteFinder(const Model& model, const Index& index, const InputSpecs& inputs,
             const NameSet& signals)
      : model_(model), index_(index), signals_(signals) {
    for (const InputSpec& input : inputs) {
      if (role_of(input) == InputRole::cache) caches_.insert(input.name);
    }
  }

  std::optional<AttentionSite> site_at(const Node& core) const {
    AttentionSite site{.core = &core};
    const Node* scores = &core;
    const Node* mix = &core;
    if (core.is("Softmax")) {
      scores = source_of(core.input(0), [&](const Node& node) {
        if (node.is("Tanh")) site.bound = &node;
        return node.is("MatMul");
      });
      while (mix && !mix->is("MatMul")) mix = sole_reader(index_, mix->output());
    } else if (!core.is("Attention") || !core.input(4).empty()) {
      return std::nullopt;
    }
    if (!scores || !mix) return std::nullopt;
    site.scores = scores;
    site.mix = mix;
    site.merge = sole_reader(index_, mix->output());
    const std::string& values = mix->input(mix == &core ? 2 : 1);
    if (caches_.empty()) {
      site.projection = source_of(values, is_weighted);
      return site.projection && only_weighs(site) ? std::optional(site) : std::nullopt;
    }
    const auto cache_behind = [&](const std::string& name) {
      return source_of(name, [&](const Node& node) { return extends_cache(node); });
    };
    site.keys = cache_behind(scores->input(1));
    site.values = cache_behind(values);
    if (!site.keys || !site.values || site.keys == site.values || !site.merge ||
        !site.merge->is("Transpose") || site.merge->attribute("perm", Shape()) != Shape{0, 2, 1, 3})
      return std::nullopt;
    site.query = operand_at(without_factors(scores->input(0)));
    site.key = operand_at(site.keys->input(1));
    return site;
  }

 private:
  std::vector<std::string> signal_inputs(const Node& node) const {
    std::vector<std::string> names = node.inputs;
    std::erase_if(names, [&](const std::string& name) { return !signals_.contains(name); });
    return names;
  }

  /// The nearest node that `accepts`, going back through those that read only one signal.
  const Node* source_of(const std::string& name,
                        const std::function<bool(const Node&)>& accepts) const {
    const Node* node = index_.producer(name);
    while (node && !accepts(*node)) {
      const std::vector<std::string> inputs = signal_inputs(*node);
      node = inputs.size() == 1 && !is_weighted(*node) ? index_.producer(inputs[0]) : nullptr;
    }
    return node;
  }

  /// Whether the shares of the Softmax weigh the values as they are, and nothing else is wanted.
  bool only_weighs(const AttentionSite& site) const {
    const Node& core = *site.core;
    if (core.is("Attention")) {
      return core.attribute<int64_t>("is_causal", 0) == 0 && core.attribute("softcap", 0.0F) == 0 &&
             core.outputs.size() == 1 && core.input(6).empty();
    }
    const Node* source = source_of(
        site.mix->input(0), [&](const Node& node) { return !node.is_any({"Cast", "Reshape"}); });
    // PyTorch's own attention gives zeros for a query that sees no key.
    const Node* test = source && source->is("Where") ? index_.producer(source->input(0)) : nullptr;
    return source == &core || (test && test->is("IsNaN") && source->input(2) == core.output());
  }

  bool extends_cache(const Node& node) const {
    if (!node.is("Concat") || node.inputs.size() != 2) return false;
    const Node* cast = index_.producer(node.input(0));
    return caches_.contains(cast && cast->is("Cast") ? cast->input(0) : node.input(0));
  }

  /// Part of the scale is often applied to the queries.
  std::string without_factors(const std::string& name) const {
    const Node* node = index_.producer(name);
    if (!node || !node->is_any({"Div", "Mul"})) return name;
    const std::vector<std::string> inputs = signal_inputs(*node);
    const bool has_gain = std::ranges::any_of(node->inputs, [&](const std::string& other) {
      return model_.constant(other) && !model_.scalar(other);
    });
    return inputs.size() == 1 && !has_gain ? without_factors(inputs[0]) : name;
  }

  const Node* cosine_behind(const std::string& name) const {
    const Node* node = index_.producer(name);
    if (!node || node->is("Cos")) return node;
    if (node->is_any({"Shape", "Sin"})) return nullptr;
    return cosine_behind(node->input(model_.constant(node->input(0)) ? 1 : 0));
  }

  /// Goes back along all paths at once, the latest node first, until they meet in one tensor.
  RotaryOperand operand_at(const std::string& name) const {
    RotaryOperand operand{name};
    std::set<std::pair<const Node*, std::string>> open{{index_.producer(name), name}};
    while (open.size() > 1 || !operand.cosine) {
      const Node* node = open.extract(std::prev(open.end())).value().first;
      if (!node || !node->is_any({"Add", "Concat", "Flatten", "Mul", "Neg", "Reshape",
                                  "RotaryEmbedding", "Slice", "Split", "Sub", "Unsqueeze"}))
        return {name};
      for (const std::string& input : node->inputs) {
        if (signals_.contains(input)) {
          open.emplace(index_.producer(input), input);
        } else if (const Node* cosine = cosine_behind(input)) {
          operand.factors = input;
          operand.cosine = cosine;
        }
      }
      if (open.empty()) return {name};
    }
    operand.plain = open.begin()->second;
    return operand;
  }

  const Model& model_;
  const Index& index_;
  const NameSet& signals_;
  NameSet caches_;
};

}  // namespace

const Node* sole_reader(const Index& index, const std::string& name) {
  std::vector<const Node*> readers(std::from_range, index.consumers(name));
  std::erase_if(readers, [](const Node* node) { return node->is_any({"IsNaN", "Shape"}); });
  return readers.size() == 1 && !index.is_output(name) ? readers[0] : nullptr;
}

NameSet find_signals(const Model& model, const InputSpecs& inputs) {
  NameSet sources;
  for (const InputSpec& input : inputs) {
    if (is_floating(input.type) && role_of(input) != InputRole::mask) sources.insert(input.name);
  }
  if (const InputSpec* tokens = find_role(inputs, InputRole::tokens)) sources.insert(tokens->name);
  return tensors_downstream(model, std::move(sources));
}

std::vector<AttentionSite> find_attention(const Model& model, const Index& index,
                                          const InputSpecs& inputs, const NameSet& signals) {
  const SiteFinder finder(model, index, inputs, signals);
  std::vector<AttentionSite> sites;
  for (const Node& node : model.graph.nodes) {
    if (std::optional<AttentionSite> site = finder.site_at(node)) sites.push_back(*std::move(site));
  }
  return sites;
}

int64_t longest_reach(const Model& model, std::span<const AttentionSite> sites,
                      const NameSet& signals, int64_t context) {
  // Masks and positions are what the signals' nodes read besides signals and weights.
  NameSet ends;
  for (const AttentionSite& site : sites) ends.insert(site.merge->output());
  const NameSet before = tensors_upstream(model, std::move(ends), {});
  int64_t longest = 0;
  for (const Node& node : model.graph.nodes) {
    if (!before.contains(node.output()) || signals.contains(node.output())) continue;
    for (const std::string& name : node.inputs) {
      const Tensor* constant = model.constant(name);
      if (!constant || constant->size() == 0) continue;
      if (constant->size() > 1) {
        // A table that masks by rows and columns, as GPT-Neo's does.
        const Shape& shape = constant->shape;
        if (shape.size() > 1 && shape.back() == shape[shape.size() - 2])
          longest = std::max(longest, std::min(shape.back(), context));
      } else if (constant->type == DataType::int64 || constant->type == DataType::int32) {
        const int64_t count = convert(*constant, DataType::int64).values<int64_t>()[0];
        if (count > -context && count < context)
          longest = std::max(longest, std::min(std::abs(count) + 4, context));
      }
    }
  }
  return longest;
}

}  // namespace onnxq
