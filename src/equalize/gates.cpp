#include "equalize/gates.h"

#include "plan/operators.h"
#include "prepare/channel_affine.h"

namespace onnxq {
namespace {

/// Sigmoid is within a tenth of an 8-bit step of 0 or 1 beyond this.
constexpr float kSigmoidReach = 8;

std::optional<Gate> follow_gate(const Model& model, const Index& index, const Node* entry,
                                const Node* product, int rank) {
  ChannelAffine affine(1);
  const Node* node = entry;
  while (node) {
    const std::optional<ChannelAffine> step = as_channel_affine(model, *node, {1, -1, rank});
    if (!step) break;
    affine = compose(affine, *step);
    node = index.sole_consumer(node->output());
  }
  if (!node || affine.scale[0] <= 0) return std::nullopt;
  const Behavior behavior = behavior_of(model, *node);
  const bool is_ramp = behavior.role == Role::clamp && behavior.lower == 0;
  if (!is_ramp && !node->is("Sigmoid")) return std::nullopt;
  do {
    node = index.sole_consumer(node->output());
  } while (node && behavior_of(model, *node).role == Role::rescale);
  if (node != product) return std::nullopt;
  return Gate{entry, product,
              std::min(0.0F, ((is_ramp ? 0 : -kSigmoidReach) - affine.shift[0]) / affine.scale[0])};
}

}  // namespace

std::optional<Gate> gate_on(const Model& model, const Index& index, const std::string& tensor) {
  const std::span<const Node* const> readers = index.consumers(tensor);
  if (readers.size() != 2 || index.is_output(tensor)) return std::nullopt;
  const int rank = model.rank_of(tensor).value_or(1);
  for (const size_t i : {0, 1}) {
    // The other reader is the product itself, or a scalar factor on the way to it.
    const Node* product = readers[1 - i];
    if (behavior_of(model, *product).role == Role::rescale)
      product = index.sole_consumer(product->output());
    if (!product || !product->is("Mul")) continue;
    if (const std::optional<Gate> gate = follow_gate(model, index, readers[i], product, rank))
      return gate;
  }
  return std::nullopt;
}

bool is_gate_output(const Model& model, const Index& index, const std::string& tensor) {
  const Node* node = index.producer(tensor);
  while (node && behavior_of(model, *node).role == Role::rescale)
    node = index.producer(affine_input(model, *node));
  return node && node->is_any({"Sigmoid", "HardSigmoid", "Clip"});
}

void trim_ranges(Statistics& statistics, const Model& model, const Model& unscaled) {
  const Index index(model.graph);
  const Index unscaled_index(unscaled.graph);
  for (auto& [name, seen] : statistics) {
    const Node* reader = index.sole_consumer(name);
    if (reader && reader->is("Sigmoid"))
      seen.range = intersect(seen.range, {-kSigmoidReach, kSigmoidReach});

    const TensorOrigin* origin = lookup(model.origins, name);
    const bool is_scaled = origin && !origin->scale.empty();
    const std::optional<Gate> gate =
        gate_on(unscaled, unscaled_index, is_scaled ? origin->source : name);
    if (!gate || (is_scaled && origin->scale.size() != seen.channels.size())) continue;
    float lowest = seen.channels.empty() ? gate->dead_below : 0;
    for (size_t c = 0; c < seen.channels.size(); ++c) {
      float& channel = seen.channels[c].lowest;
      channel = std::max(channel, gate->dead_below / (is_scaled ? origin->scale[c] : 1));
      lowest = std::min(lowest, channel);
    }
    seen.range.lowest = std::max(seen.range.lowest, lowest);
  }
}

}  // namespace onnxq
