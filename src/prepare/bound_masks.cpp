// A mask adds a huge negative number to the scores that a Softmax should ignore. Any other large
// number does that as well. But a huge constant is a mask only if it reaches nothing but Softmax,
// and only as a term, perhaps times a whole number such as 0 or 1. In Softmax(x * 20000) it is not.
#include <cmath>
#include <ranges>
#include <set>

#include "core/text.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// Bits that say how a tensor is used in the end.
constexpr int kAddedToScores = 1;
constexpr int kSubtractedFromScores = 2;
constexpr int kUsedOtherwise = 4;

bool is_mask_value(float value) { return std::abs(value) >= 10 * kMaskMagnitude; }

bool combines_masks(const Node& node) {
  return selects_values(node) ||
         node.is_any({"Add", "Cast", "Concat", "ConstantOfShape", "Mul", "Sub", "Trilu", "Where"});
}

bool has_small_whole_values(const Tensor& tensor) {
  return tensor.type == DataType::float32 &&
         std::ranges::all_of(tensor.values<float>(), [](float value) {
           return value == std::round(value) && !is_mask_value(value);
         });
}

class MaskFlow {
 public:
  MaskFlow(const Model& model, const MutableIndex& index) : model_(model) {
    for (const Port& port : model.graph.inputs) {
      // Some exporters declare the 0 and 1 of `attention_mask` as floats.
      if (lowercase(port.name).contains("mask")) whole_.insert(port.name);
    }
    for (const Node* node : index.nodes()) {
      const auto* fill = std::get_if<Tensor>(lookup(node->attributes, "value"));
      if (combines_masks(*node) && (!fill || has_small_whole_values(*fill)) &&
          std::ranges::all_of(node->inputs, [&](const auto& name) { return is_whole(name); }))
        whole_.insert_range(node->outputs);
    }
    for (const Node* node : std::views::reverse(index.nodes())) {
      for (const std::string& name : node->outputs) {
        if (index.is_output(name)) uses_[name] |= kUsedOtherwise;
      }
      for (size_t slot = 0; slot < node->inputs.size(); ++slot)
        uses_[node->inputs[slot]] |= use_of_input(*node, slot);
    }
  }

  int use_of_result(const Node& node) const {
    int use = 0;
    for (const std::string& name : node.outputs) use |= uses_.contains(name) ? uses_.at(name) : 0;
    return use;
  }

  int use_of_input(const Node& node, size_t slot) const {
    const auto to = static_cast<DataType>(node.attribute<int64_t>("to", 0));
    if (node.is("Softmax")) return kAddedToScores;
    if (node.is_any({"Shape", "Size"}) || (node.is("Cast") && to == DataType::boolean)) return 0;
    if (!combines_masks(node) || (node.is("Cast") && to != DataType::float32) ||
        (node.is("Mul") && !is_whole(node.input(1 - slot))))
      return kUsedOtherwise;
    const int use = use_of_result(node);
    const bool flips =
        node.is("Sub") && slot == 1 && (use == kAddedToScores || use == kSubtractedFromScores);
    return flips ? use ^ (kAddedToScores | kSubtractedFromScores) : use;
  }

 private:
  bool is_whole(const std::string& name) const {
    const DataType type = model_.type_of(name).element;
    const Tensor* constant = model_.constant(name);
    return name.empty() || whole_.contains(name) ||
           (type != DataType::undefined && !is_floating(type)) ||
           (constant && has_small_whole_values(*constant));
  }

  const Model& model_;
  NameSet whole_;
  NameMap<int> uses_;
};

/// A constant with huge values on the way to a Softmax.
struct MaskConstant {
  Node* node = nullptr;
  std::optional<size_t> slot;  ///< Nothing for a ConstantOfShape's value.
  Tensor values;
  int use = 0;
};

std::vector<MaskConstant> find_mask_constants(const Model& model, const MutableIndex& index) {
  NameSet scores;
  for (const Node* node : index.nodes()) {
    if (node->is("Softmax")) scores.insert(node->input(0));
  }
  const NameSet upstream = tensors_upstream(model, std::move(scores), std::not_fn(combines_masks));
  const auto has_mask_values = [](const Tensor* tensor) {
    return tensor && tensor->type == DataType::float32 &&
           std::ranges::any_of(tensor->values<float>(), is_mask_value);
  };
  const MaskFlow flow(model, index);
  std::vector<MaskConstant> masks;
  for (Node* node : index.nodes()) {
    if (!combines_masks(*node) || !upstream.contains(node->output())) continue;
    for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
      if (const Tensor* tensor = model.constant(node->inputs[slot]); has_mask_values(tensor))
        masks.push_back({node, slot, *tensor, flow.use_of_input(*node, slot)});
    }
    if (const auto* fill = std::get_if<Tensor>(lookup(node->attributes, "value"));
        has_mask_values(fill))
      masks.push_back({node, std::nullopt, *fill, flow.use_of_result(*node)});
  }
  return masks;
}

/// Huge values may cancel each other, so either all of them are bounded or none is.
bool can_bound_all(const std::vector<MaskConstant>& masks) {
  std::set<float> magnitudes;
  // If they raise scores, or spare none, then the largest sum wins, and their ratios matter.
  bool only_silence = true;
  for (const auto& [node, slot, tensor, use] : masks) {
    if ((use & kUsedOtherwise) != 0) return false;
    const std::span<const float> values = tensor.values<float>();
    if (values.size() > 1 && std::ranges::all_of(values, is_mask_value)) only_silence = false;
    for (const float value : values) {
      if (std::abs(value) < kMaskMagnitude / 2) continue;
      if (!is_mask_value(value)) return false;  // It could outweigh a bounded value.
      magnitudes.insert(std::abs(value));
      if ((use & (value > 0 ? kAddedToScores : kSubtractedFromScores)) != 0) only_silence = false;
    }
  }
  return only_silence || magnitudes.size() == 1;
}

}  // namespace

void bound_masks(Model& model) {
  const std::vector<MaskConstant> masks = find_mask_constants(model, MutableIndex(model.graph));
  if (!can_bound_all(masks)) return;
  for (const auto& [node, slot, tensor, use] : masks) {
    std::vector<float> values(std::from_range, tensor.values<float>());
    for (float& value : values) value = std::clamp(value, -kMaskMagnitude, kMaskMagnitude);
    Tensor bounded = make_tensor(tensor.shape, std::move(values));
    if (slot) {
      node->inputs[*slot] = add_constant(model, node->inputs[*slot], "_bounded", bounded);
    } else {
      node->attributes["value"] = std::move(bounded);
    }
  }
}

}  // namespace onnxq
