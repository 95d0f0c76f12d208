#include "rotate/rotate.h"

#include <cmath>
#include <numeric>

#include "core/derived.h"
#include "core/spill.h"
#include "graph/edit.h"
#include "graph/io.h"
#include "graph/schema.h"
#include "numerics/rotation.h"
#include "rotate/stream.h"

namespace onnxq {
namespace {

using Kind = RotationSite::Kind;

/// The layers before and after one attention, and the columns of the first that are its values.
struct ValuePath {
  const Node* attention;
  Projection before;
  const Node* after;
  Runs values;
};

/// Empty unless all layers have one, since a model's caches should all mean the same.
std::vector<ValuePath> find_value_paths(const Model& model, const Index& index,
                                        const NodeTest& is_kept) {
  std::vector<ValuePath> paths;
  for (const Node& node : model.graph.nodes) {
    if (node.op != "GroupQueryAttention") continue;
    const std::string& source = node.input(node.input(2).empty() ? 0 : 2);
    const std::optional<Projection> before = projection_of(model, index, source);
    const Node* after = index.sole_consumer(node.output());
    const std::optional<Projection> output =
        after ? projection_of(model, index, after->output()) : std::nullopt;
    if (!before || !output || !index.sole_consumer(source) ||
        (is_kept && (is_kept(*before->product) || is_kept(*after))))
      return {};
    const size_t size = output->layer.in_channels / node.attribute<int64_t>("num_heads", 1);
    const size_t count = size * node.attribute<int64_t>("kv_num_heads", 1);
    paths.push_back({&node, *before, after, {before->layer.out_channels - count, count, size}});
  }
  return paths;
}

/// Collects changes to a model's nodes, which are looked at in a copy that does not change.
class Rotator {
 public:
  Rotator(Model& model, int threads)
      : model_(model), before_(model.graph), index_(before_), threads_(threads) {
    for (Node& node : model.graph.nodes) nodes_[node.name] = &node;
  }

  void rotate_stream(const NodeTest& is_kept) {
    const ResidualStream stream = find_stream(model_, index_, is_kept).value();
    const Runs all{0, stream.width, stream.width};
    for (const std::string& name : stream.tensors) {
      if (!std::ranges::contains(stream.entries, name)) rename(name);
    }
    for (const std::string& name : stream.entries) {
      // Every reader of a tensor of the stream belongs to it.
      const Node& first = *index_.consumers(name).front();
      const std::string turned =
          append_product(before_node_[first.name], name, rotation_matrix(stream.width));
      for (const Node* reader : index_.consumers(name))
        std::ranges::replace(own(*reader).inputs, name, turned);
    }
    for (const Projection& writer : stream.writers) turn_outputs(writer, all);
    std::string tied_table;
    for (const Node* table : stream.tables) {
      const bool is_tied = tied_.contains(table->input(0));
      replace(*table, 0, rotated_weight(constant(*table, 0), 1, all));
      if (is_tied) tied_table = own(*table).input(0);
    }
    for (const StreamNorm& norm : stream.norms) rotate_norm(norm, all, tied_table);
  }

  void rotate_values(const NodeTest& is_kept) {
    for (const ValuePath& path : find_value_paths(model_, index_, is_kept)) {
      turn_outputs(path.before, path.values);
      rename(path.attention->input(path.attention->input(2).empty() ? 0 : 2));
      rename(path.attention->output());
      const Tensor weight = constant(*path.after, 1);
      replace(
          *path.after, 1,
          rotated_weight(weight, 0, {0, static_cast<size_t>(weight.shape[0]), path.values.size}));
    }
  }

  /// The matrix is stored as signs, behind a Cast, so that nothing takes it for a weight to round.
  void rotate_input(const RotationSite& site) {
    const Node& first = *nodes_.at(site.layers.front());
    const auto channels = static_cast<size_t>(constant(first, 1).shape[0]);
    const size_t width = site.width;
    const float gain = std::sqrt(static_cast<float>(width));
    std::vector<Node>& nodes = before_node_[first.name];
    std::string& matrix = matrices_[width];
    if (matrix.empty()) {
      const Tensor exact = rotation_matrix(width);
      std::vector<int8_t> signs;
      for (const float entry : exact.values<float>()) signs.push_back(entry > 0 ? 1 : -1);
      const std::string stored =
          add_constant(model_, "hadamard", "_signs", make_tensor(exact.shape, signs));
      matrix = append_cast_to_float(model_, nodes, stored, "hadamard");
    }
    const auto reshape = [&](const std::string& name, const Shape& shape, const std::string& stem) {
      return append_node(model_, nodes, "Reshape",
                         {name, add_constant(model_, stem, "_shape", make_vector(shape))}, stem);
    };
    const std::string& input = site.input;
    const auto [runs, size] = std::pair<int64_t, int64_t>(channels / width, width);
    const std::string by_run = reshape(input, {0, 0, runs, size}, input + "_runs");
    const std::string turned =
        reshape(append_node(model_, nodes, "MatMul", {by_run, matrix}, input + "_spread"),
                {0, 0, runs * size}, input + std::string(kRotatedSuffix));
    for (const std::string& name : site.layers) {
      Node& layer = *nodes_.at(name);
      layer.inputs[0] = turned;
      const Derivation smaller{constant(layer, 1), {std::vector(channels, 1 / gain)}};
      replace(layer, 1, rotated_weight(derived(smaller), 0, {0, channels, width}));
    }
  }

  void finish() {
    expand_nodes(model_, [&](Node node, std::vector<Node>& nodes) {
      const std::string name = node.name;
      nodes.append_range(before_node_[name]);
      nodes.push_back(std::move(node));
      nodes.append_range(after_node_[name]);
    });
    rename_tensors(model_.graph, renamed_);
    remove_dead_code(model_);
    infer_types(model_);
  }

 private:
  Node& own(const Node& node) { return *nodes_.at(node.name); }
  Tensor constant(const Node& node, size_t slot) { return *model_.constant(own(node).input(slot)); }

  Tensor rotated_weight(const Tensor& weight, int axis, Runs runs) const {
    return rotated(weight, axis, runs, threads_, kept_as_);
  }

  /// A constant that an earlier rotation made is freed at once.
  void replace(const Node& node, size_t slot, Tensor value) {
    std::string& name = own(node).inputs[slot];
    if (made_.contains(name)) {
      model_.constants[name] = stowed(std::move(value));
    } else {
      name = add_constant(model_, user_name(model_, name), kRotatedSuffix, std::move(value));
      made_.insert(name);
    }
  }

  void rename(const std::string& name) {
    const std::string& fresh = renamed_[name] = model_.tensor_names.fresh(name, kRotatedSuffix);
    model_.types[fresh] = model_.type_of(name);
  }

  std::string append_product(std::vector<Node>& nodes, const std::string& input, Tensor matrix) {
    return append_node(model_, nodes, "MatMul",
                       {input, add_constant(model_, input, "_rotation", std::move(matrix))},
                       input + "_turned");
  }

  void turn_outputs(const Projection& projection, Runs runs) {
    replace(*projection.product, 1, rotated_weight(constant(*projection.product, 1), 1, runs));
    if (!projection.sum) return;
    rename(projection.product->output());
    const size_t slot = model_.constant(projection.sum->input(0)) ? 0 : 1;
    const Tensor bias = constant(*projection.sum, slot);
    replace(*projection.sum, slot,
            reshaped(rotated(reshaped(bias, {1, bias.shape[0]}), 1, runs), bias.shape));
  }

  /// The gain goes into the layers. A tied weight cannot take it, so there it gets a product of its
  /// own, R^T diag(gain) R. So it does, without the last R, where no layer undoes the rotation.
  void rotate_norm(const StreamNorm& norm, Runs all, const std::string& tied_table) {
    const Tensor gain = constant(*norm.node, norm.gain_slot);
    replace(*norm.node, norm.gain_slot, make_vector(std::vector(all.size, 1.0F)));
    const auto with_gain = [&](const Tensor& weight) {
      return rotated_weight(derived({weight, {std::vector(std::from_range, gain.values<float>())}}),
                            0, all);
    };
    const bool has_product = norm.layers.empty() || norm.feeds_tied_layer;
    for (const std::string& name : norm.tensors) rename(name);
    for (const Node* layer : norm.layers) {
      const bool is_tied = tied_.contains(layer->input(1));
      const Tensor weight = constant(*layer, 1);
      replace(*layer, 1,
              !has_product ? with_gain(weight)
              : is_tied    ? transposed(*model_.constant(tied_table))
                           : rotated_weight(weight, 0, all));
      if (has_product && is_tied) model_.transposed_from[own(*layer).input(1)] = tied_table;
    }
    if (!has_product) return;
    const Tensor last = norm.layers.empty() ? identity_matrix(all.size) : rotation_matrix(all.size);
    const std::string output = norm.node->output();
    const std::string& plain = own(*norm.node).outputs[0] =
        model_.tensor_names.fresh(output, "_plain");
    model_.types[plain] = model_.type_of(output);
    std::vector<Node>& nodes = after_node_[norm.node->name];
    append_product(nodes, plain, with_gain(last));
    nodes.back().outputs = {output};
  }

  Model& model_;
  const Graph before_;
  const Index index_;
  NameMap<std::string> tied_ = tied_weights(model_);
  int threads_;
  DataType kept_as_ = is_huge(model_) ? DataType::float16 : DataType::float32;
  NameMap<Node*> nodes_;
  NameMap<std::vector<Node>> before_node_;
  NameMap<std::vector<Node>> after_node_;
  NameMap<std::string> renamed_;
  NameSet made_;
  std::map<size_t, std::string> matrices_;
};

}  // namespace

std::vector<RotationSite> find_rotations(const Model& model, const RotationOptions& options) {
  std::vector<RotationSite> sites;
  if (!std::ranges::contains(model.graph.nodes, "GroupQueryAttention", &Node::op)) return sites;
  const Index index(model.graph);
  if (const std::optional<ResidualStream> stream = find_stream(model, index, options.is_kept)) {
    RotationSite& site = sites.emplace_back(Kind::stream, std::string(kStreamRotation));
    for (const StreamNorm& norm : stream->norms) {
      for (const Node* layer : norm.layers) site.layers.push_back(layer->name);
    }
  }
  if (const std::vector<ValuePath> paths = find_value_paths(model, index, options.is_kept);
      options.may_change_cache && !paths.empty()) {
    RotationSite& site = sites.emplace_back(Kind::values, "values");
    for (const ValuePath& path : paths) site.layers.push_back(path.after->name);
  }
  NameSet covered;
  for (const RotationSite& site : sites) covered.insert_range(site.layers);
  const NameMap<std::string> tied = tied_weights(model);
  NameMap<size_t> by_input;
  for (const Node& node : model.graph.nodes) {
    // Wider runs would spread little more, and cost more.
    constexpr size_t kWidest = 64;
    constexpr size_t kNarrowest = 16;
    const std::optional<Projection> layer =
        node.is("MatMul") ? projection_of(model, index, node.output()) : std::nullopt;
    if (!layer || covered.contains(node.name) || tied.contains(node.input(1)) ||
        (options.is_kept && options.is_kept(node)) || model.rank_of(node.input(0)) != 3)
      continue;
    const size_t width = std::gcd(layer->layer.in_channels, kWidest);
    if (width < kNarrowest) continue;
    const auto [entry, is_new] = by_input.try_emplace(node.input(0), sites.size());
    if (is_new) sites.push_back({Kind::input, node.name, {}, node.input(0), width});
    sites[entry->second].layers.push_back(node.name);
  }
  return sites;
}

Model rotate(Model model, std::span<const RotationSite> sites, const RotationOptions& options) {
  Rotator rotator(model, options.threads);
  for (const RotationSite& site : sites) {
    if (site.kind == Kind::stream) rotator.rotate_stream(options.is_kept);
    if (site.kind == Kind::values) rotator.rotate_values(options.is_kept);
    if (site.kind == Kind::input) rotator.rotate_input(site);
  }
  rotator.finish();
  return model;
}

}  // namespace onnxq
