#include "fuse/encoder_attention.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "graph/layer.h"

namespace onnxq {
namespace {

/// Larger heads do not fit the shared memory of WebGPU's kernel.
constexpr int64_t kLargestHead = 256;

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

Shape permuted(const Shape& values, const Shape& permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(values.at(axis));
  return result;
}

/// Where the batch, the tokens, the heads and a head's channels lie in a tensor's memory. No
/// Reshape changes that.
struct HeadLayout {
  Shape sizes;
  Shape strides;

  /// Follows the elements to the other side of a Transpose, where `axes` has the place of each of
  /// `from`. Returns false if it tears one of the four apart.
  bool move(const Shape& from, const Shape& to, const Shape& axes) {
    const Shape before = strides_of(from);
    const Shape after = permuted(strides_of(to), axes);
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == 1) continue;
      const auto holder = std::ranges::find_if(before, [&](int64_t s) { return s <= strides[i]; });
      const auto axis = static_cast<size_t>(holder - before.begin());
      if (strides[i] * sizes[i] > before[axis] * from[axis]) return false;
      strides[i] = strides[i] / before[axis] * after[axis];
    }
    return true;
  }

  std::optional<HeadTensor> by_token(const std::string& name, const Shape& shape) const {
    const Shape wanted = strides_of(sizes);
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] > 1 && strides[i] != wanted[i]) return std::nullopt;
    }
    const bool is_flat = shape == Shape{sizes[0], sizes[1], sizes[2] * sizes[3]};
    return is_flat || shape == sizes ? std::optional(HeadTensor{name, {}, is_flat}) : std::nullopt;
  }
};

class AttentionReader {
 public:
  AttentionReader(const Model& model, const Index& index, const NameSet& signals, const Tape& tape)
      : model_(model), index_(index), signals_(signals), tape_(tape) {}

  EncoderAttention read(const AttentionSite& site) const {
    const bool is_whole = site.core->is("Attention");
    const Shape by_head{0, 2, 1, 3};
    // The batch and the heads may share an axis, which a Reshape then splits.
    const Node* split = shape_of(site.mix->output()).size() == 3 && site.merge &&
                                site.merge->is("Reshape") && !is_whole
                            ? site.merge
                            : site.mix;
    const Shape result = shape_of(split->output());
    const std::string& values = site.mix->input(is_whole ? 2 : 1);
    const std::optional<Layer> projection = as_layer(model_, *site.projection);
    // Only a layer's width shows that the count of heads is fixed, and is no size of an image.
    if (result.size() != 4 || shape_of(values).size() < 3 || result[3] > kLargestHead ||
        checked_size(result) == 0U || !projection ||
        projection->out_channels % (result[1] * result[3]) != 0)
      fail("{} weighs no heads of up to {} channels", describe(*site.core), kLargestHead);
    const Shape of_keys{result[0], result[1], shape_of(values).end()[-2], result[3]};
    EncoderAttention found{.site = &site, .heads = result[1], .head_size = result[3]};
    found.score_shapes = {{result[0], result[1], result[2], of_keys[2]}};
    const Shape turned = is_whole ? Shape{0, 1, 2, 3} : Shape{0, 1, 3, 2};
    found.operands = {follow(unscaled(site.scores->input(0), found.scale), result, by_head),
                      follow(unscaled(site.scores->input(1), found.scale),
                             permuted(of_keys, turned), permuted(turned, by_head)),
                      follow(values, of_keys, by_head)};
    found.result = follow(split->output(), result, by_head, /*goes_back=*/false);
    if (is_whole) {
      found.scale *= site.core->attribute("scale", 1 / std::sqrt(static_cast<float>(result[3])));
    } else {
      read_steps(found);
    }
    return found;
  }

 private:
  Shape shape_of(const std::string& name) const {
    const Recorded* entry = lookup(tape_, name);
    if (!entry) fail("{} is not computed by the model", quote(name));
    return entry->shape;
  }

  const std::string& signal_of(const Node& node) const {
    return *std::ranges::find_if(node.inputs, [&](auto& name) { return signals_.contains(name); });
  }

  /// By how much the node multiplies its signal, if that is all that it does.
  std::optional<float> factor_of(const Node& node) const {
    const bool is_first = signals_.contains(node.input(0));
    if (!node.is("Mul") && !(node.is("Div") && is_first)) return std::nullopt;
    const std::string& other = node.input(is_first ? 1 : 0);
    const Recorded* seen = signals_.contains(other) ? nullptr : lookup(tape_, other);
    const Tensor* value = seen ? &seen->values : model_.constant(other);
    if (!value || value->type != DataType::float32 || value->size() != 1) return std::nullopt;
    return node.is("Mul") ? value->values<float>()[0] : 1 / value->values<float>()[0];
  }

  std::string unscaled(const std::string& name, float& scale) const {
    const Node* node = index_.producer(name);
    const std::optional<float> factor = node ? factor_of(*node) : std::nullopt;
    return factor ? unscaled(signal_of(*node), scale *= *factor) : name;
  }

  void read_steps(EncoderAttention& found) const {
    const AttentionSite& site = *found.site;
    const auto axis = site.core->attribute<int64_t>("axis", -1);
    if (axis != -1 && axis + 1 != std::ssize(shape_of(site.core->input(0))))
      fail("{} does not run along the keys", describe(*site.core));
    for (const Node* node = index_.producer(site.core->input(0)); node != site.scores;
         node = index_.producer(signal_of(*node))) {
      const std::optional<float> factor = factor_of(*node);
      const bool masks =
          node->is("Add") || (node->is("Where") && !signals_.contains(node->input(0)));
      const bool subtracts = node->is("Sub") && signals_.contains(node->input(0));
      if (!factor && !node->is_any({"Flatten", "Reshape"}) &&
          !((masks || subtracts) && shape_of(node->output()) == found.score_shapes[0]))
        fail("{} is no factor and no mask of the scores", describe(*node));
      found.scale *= factor.value_or(1);
      found.steps.insert(found.steps.begin(), node);
    }
  }

  /// The farthest tensor with the same elements by token, going through Reshapes and Transposes.
  /// `name` has the shape `whole`, perhaps with its first two axes joined.
  HeadTensor follow(std::string name, const Shape& whole, const Shape& permutation,
                    bool goes_back = true) const {
    const Shape joined{whole[0] * whole[1], whole[2], whole[3]};
    if (!signals_.contains(name) || (shape_of(name) != whole && shape_of(name) != joined))
      fail("{} does not hold one matrix for each head", quote(name));
    HeadLayout layout{permuted(whole, permutation), permuted(strides_of(whole), permutation)};
    std::optional<HeadTensor> best;
    if (shape_of(name) == whole) best = {name, permutation};
    while (const Node* node = goes_back ? index_.producer(name) : sole_reader(index_, name)) {
      if (!node->is_any({"Reshape", "Transpose"}) || !tape_.contains(node->input(0))) break;
      const std::string& next = goes_back ? node->input(0) : node->output();
      if (node->is("Transpose")) {
        Shape axes = node->attribute("perm", Shape());
        if (axes.empty()) break;
        if (!goes_back) axes = inverse_permutation(axes);
        if (!layout.move(shape_of(name), shape_of(next), axes)) break;
      }
      name = next;
      if (const auto candidate = layout.by_token(name, shape_of(name))) best = candidate;
    }
    if (!best) fail("the heads in {} cannot be told from the batch", quote(name));
    return *best;
  }

  static Shape inverse_permutation(const Shape& axes) {
    Shape inverse(axes.size());
    for (int64_t i = 0; i < std::ssize(axes); ++i) inverse.at(axes[i]) = i;
    return inverse;
  }

  const Model& model_;
  const Index& index_;
  const NameSet& signals_;
  const Tape& tape_;
};

}  // namespace

std::pair<NameSet, NameSet> tensors_to_trace(const Model& model,
                                             std::span<const AttentionSite> sites,
                                             const NameSet& signals) {
  NameSet shapes;
  NameSet factors;
  for (const AttentionSite& site : sites) {
    shapes.insert_range(site.scores->inputs);
    shapes.insert_range(site.mix->inputs);
    shapes.insert({site.core->input(0), site.mix->output()});
  }
  for (const Node& node : model.graph.nodes) {
    if (!signals.contains(node.output())) continue;
    if (node.is_any({"Add", "Reshape", "Sub", "Transpose", "Where"})) shapes.insert(node.output());
    if (node.is_any({"Reshape", "Transpose"})) shapes.insert(node.input(0));
    if (!node.is_any({"Div", "Mul"})) continue;
    shapes.insert_range(node.inputs);
    for (const std::string& name : node.inputs) {
      if (!signals.contains(name)) factors.insert(name);
    }
  }
  return {std::move(shapes), std::move(factors)};
}

EncoderAttention read_encoder_attention(const Model& model, const Index& index,
                                        const NameSet& signals, std::span<const Tape> tapes,
                                        const AttentionSite& site) {
  EncoderAttention found = AttentionReader(model, index, signals, tapes[0]).read(site);
  const auto settings = [](const EncoderAttention& of) {
    return std::tie(of.operands, of.result, of.heads, of.head_size, of.scale);
  };
  for (const Tape& tape : tapes.subspan(1)) {
    const EncoderAttention other = AttentionReader(model, index, signals, tape).read(site);
    if (settings(other) != settings(found))
      fail("the heads or the scale of {} change with the input", describe(*site.core));
    found.score_shapes.push_back(other.score_shapes[0]);
  }
  return found;
}

}  // namespace onnxq
