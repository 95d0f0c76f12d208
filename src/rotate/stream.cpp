#include "rotate/stream.h"

namespace onnxq {
namespace {

bool is_skip_norm(const Node& node) {
  return node.op == "SkipSimplifiedLayerNormalization" && node.input(3).empty();
}

bool is_rms_norm(const Node& node) {
  return is_skip_norm(node) || (node.is_any({"RMSNormalization", "SimplifiedLayerNormalization"}) &&
                                node.attribute<int64_t>("axis", -1) == -1);
}

class StreamFinder {
 public:
  StreamFinder(const Model& model, const Index& index, const NodeTest& is_kept)
      : model_(model), index_(index), is_kept_(is_kept), tied_(tied_weights(model)) {}

  std::optional<ResidualStream> find(const Node& first_skip) && {
    const Tensor* gain = model_.float_constant(first_skip.input(2));
    if (!gain) return std::nullopt;
    stream_.width = gain->size();
    join(first_skip.input(0));
    // The list grows while it is walked.
    for (size_t i = 0; i < stream_.tensors.size(); ++i) {  // NOLINT(modernize-loop-convert)
      const std::string name = stream_.tensors[i];
      follow_writer(name);
      const auto is_followed = [&](const Node* reader) { return follow_reader(*reader); };
      if (index_.is_output(name) || !std::ranges::all_of(index_.consumers(name), is_followed))
        return std::nullopt;
    }
    const auto needs_product = [](const StreamNorm& norm) {
      return norm.layers.empty() || norm.feeds_tied_layer;
    };
    constexpr size_t kMostProducts = 2;
    const size_t products =
        stream_.entries.size() + std::ranges::count_if(stream_.norms, needs_product);
    // A table would be stored twice if its twin were not rotated with it.
    const bool has_tied_table = std::ranges::any_of(
        stream_.tables, [&](const Node* table) { return tied_.contains(table->input(0)); });
    if (products > kMostProducts ||
        has_tied_table != std::ranges::any_of(stream_.norms, &StreamNorm::feeds_tied_layer))
      return std::nullopt;
    return std::move(stream_);
  }

 private:
  bool is_kept(const Node& node) const { return is_kept_ && is_kept_(node); }

  void join(const std::string& name) {
    if (!name.empty() && !model_.constant(name) && known_.insert(name).second)
      stream_.tensors.push_back(name);
  }

  /// Whether rotating what the node reads rotates what it writes.
  bool commutes(const Node& node) const {
    const auto is_constant = [&](const std::string& name) { return model_.constant(name); };
    const auto is_scalar = [&](const std::string& name) { return model_.scalar(name).has_value(); };
    return node.is("Add") ? std::ranges::none_of(node.inputs, is_constant)
                          : node.is("Mul") && std::ranges::any_of(node.inputs, is_scalar);
  }

  void follow_writer(const std::string& name) {
    const Node* node = index_.producer(name);
    const std::optional<Projection> projection = projection_of(model_, index_, name);
    const Tensor* table =
        node && node->is("Gather") ? model_.float_constant(node->input(0)) : nullptr;
    if (projection && !is_kept(*projection->product) &&
        !tied_.contains(projection->product->input(1))) {
      stream_.writers.push_back(*projection);
    } else if (table && table->rank() == 2 && node->attribute<int64_t>("axis", 0) == 0 &&
               !is_kept(*node) && index_.consumers(node->input(0)).size() == 1) {
      stream_.tables.push_back(node);
    } else if (node && (commutes(*node) || (is_skip_norm(*node) && name == node->output(3)))) {
      join(node->input(0));
      join(node->input(1));
    } else {
      stream_.entries.push_back(name);
    }
  }

  bool follow_reader(const Node& node) {
    if (node.is("Shape") || !seen_.insert(&node).second) return true;
    const size_t gain_slot = is_skip_norm(node) ? 2 : 1;
    const Tensor* gain = is_rms_norm(node) ? model_.float_constant(node.input(gain_slot)) : nullptr;
    if (gain && gain->size() == stream_.width) {
      stream_.norms.push_back(readers_of({&node, gain_slot, {node.output()}}));
      for (size_t slot = 0; slot < gain_slot; ++slot) join(node.input(slot));
      join(node.output(3));
      return true;
    }
    if (!commutes(node)) return false;
    for (const std::string& name : {node.input(0), node.input(1), node.output()}) join(name);
    return true;
  }

  bool picks_tokens(const Node& node) const {
    const Tensor* axes = node.is("Slice") ? model_.constant(node.input(3)) : nullptr;
    return axes && is_identical(*axes, make_vector<int64_t>({1}));
  }

  StreamNorm readers_of(StreamNorm norm) const {
    for (size_t i = 0; i < norm.tensors.size(); ++i) {
      if (index_.is_output(norm.tensors[i])) return {norm.node, norm.gain_slot};
      for (const Node* reader : index_.consumers(norm.tensors[i])) {
        if (picks_tokens(*reader)) {
          norm.tensors.push_back(reader->output());
        } else if (projection_of(model_, index_, reader->output()) && reader->is("MatMul") &&
                   !is_kept(*reader)) {
          norm.layers.push_back(reader);
          norm.feeds_tied_layer |= tied_.contains(reader->input(1));
        } else if (!reader->is("Shape")) {
          return {norm.node, norm.gain_slot};
        }
      }
    }
    return norm;
  }

  const Model& model_;
  const Index& index_;
  const NodeTest& is_kept_;
  NameMap<std::string> tied_;
  ResidualStream stream_;
  NameSet known_;
  std::unordered_set<const Node*> seen_;
};

}  // namespace

std::optional<ResidualStream> find_stream(const Model& model, const Index& index,
                                          const NodeTest& is_kept) {
  const auto first = std::ranges::find_if(model.graph.nodes, is_skip_norm);
  if (first == model.graph.nodes.end()) return std::nullopt;
  return StreamFinder(model, index, is_kept).find(*first);
}

}  // namespace onnxq
