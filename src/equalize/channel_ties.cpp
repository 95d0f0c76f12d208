#include "equalize/channel_ties.h"

#include "core/disjoint_sets.h"
#include "equalize/channel_moves.h"
#include "equalize/gates.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/plan.h"
#include "prepare/channel_affine.h"

namespace onnxq {
namespace {

class TieFinder {
 public:
  TieFinder(const Model& model, const NodeTest& is_kept, GateFactors gates)
      : model_(model),
        index_(model.graph),
        is_kept_(is_kept),
        gates_(gates),
        tied_weights_(tied_weights(model)) {}

  ChannelTies find() && {
    for (const Node* node : index_.nodes()) {
      if (node->is_any({"Shape", "Size"})) continue;
      if (is_kept(*node) || !follow(*node))
        std::ranges::for_each(node->inputs, [&](const std::string& name) { pin(name); });
    }
    for (const TiedTensor& tensor : ties_.tensors) {
      if (index_.is_output(tensor.name)) pin(tensor.name);
    }
    join_readers_of_shared_weights();
    resolve();
    add_smoothing_nodes();
    join_readers_of_shared_weights();
    resolve();
    return std::move(ties_);
  }

 private:
  void resolve() {
    ties_.pinned.assign(sets_.size(), false);
    ties_.under_ceiling.assign(sets_.size(), false);
    for (const size_t factor : pinned_) ties_.pinned[sets_.find(factor)] = true;
    for (const size_t factor : under_ceiling_) ties_.under_ceiling[sets_.find(factor)] = true;
    for (TiedTensor& tensor : ties_.tensors) {
      for (size_t& factor : tensor.factors) factor = sets_.find(factor);
    }
  }

  /// A weight is stored once, so all its readers' inputs need the same factors, or none.
  void join_readers_of_shared_weights() {
    NameMap<std::map<const Node*, const TiedTensor*>> inputs;  // A smoothing node comes last.
    for (const TiedTensor& tensor : ties_.tensors) {
      for (const Node* layer : tensor.layers) inputs[layer->input(1)][layer] = &tensor;
    }
    for (const Node* node : index_.nodes()) {
      const auto* readers = is_weighted(*node) ? lookup(inputs, node->input(1)) : nullptr;
      const TiedTensor* const* own = readers ? lookup(*readers, node) : nullptr;
      if (!own) continue;
      const std::span<const Node* const> all = index_.consumers(node->input(1));
      const TiedTensor* const* first = lookup(*readers, all.front());
      for (size_t c = 0; first && c < (*own)->factors.size(); ++c)
        sets_.join((*own)->factors[c], (*first)->factors[c]);
      if (readers->size() < all.size()) pinned_.insert_range((*own)->factors);
    }
  }

  bool is_kept(const Node& node) const { return is_kept_ && is_kept_(node); }

  TiedTensor* tied(const std::string& name) {
    const size_t* position = lookup(positions_, name);
    return position ? &ties_.tensors[*position] : nullptr;
  }

  void pin(const std::string& name) {
    const TiedTensor* tensor = tied(name);
    if (tensor && pinned_names_.insert(name).second) pinned_.insert_range(tensor->factors);
  }

  /// Always true, so that a rule can end with it.
  bool define(const std::string& name, std::vector<size_t> factors, int axis) {
    positions_[name] = ties_.tensors.size();
    ties_.tensors.push_back({name, std::move(factors), model_.rank_of(name) == 2 ? -1 : axis});
    return true;
  }

  std::vector<size_t> new_factors(size_t count) {
    std::vector<size_t> factors(count);
    for (size_t& factor : factors) factor = sets_.add();
    return factors;
  }

  bool pass_on(const Node& node, const TiedTensor* input) {
    return input && model_.rank_of(node.output()) == model_.rank_of(input->name) &&
           define(node.output(), input->factors, input->axis);
  }

  /// The size of a tensor's axis, or -1.
  int64_t extent(const std::string& name, int axis) const {
    const Shape shape = model_.type_of(name).shape.value_or(Shape());
    return shape.size() < 2 ? -1 : axis < 0 ? shape.back() : shape[axis];
  }

  /// Returns false if the node's inputs must be pinned.
  bool follow(const Node& node) {
    if (const std::optional<Layer> layer = as_layer(model_, node))
      return follow_layer(node, *layer);
    for (const std::string& name : node.inputs) {
      TiedTensor* input = tied(name);
      const std::optional<Gate> gate = input && input->axis == 1 && model_.rank_of(name)
                                           ? gate_on(model_, index_, name)
                                           : std::nullopt;
      if (!gate || gate->entry != &node) continue;
      if (gates_ == GateFactors::after) {
        gated_channels_[gate->product] = input->factors.size();
        return false;
      }
      input->costs_time = true;
      ties_.adjustments[node.name] = Adjustment::restore_input;
      return true;
    }
    const TiedTensor* input = tied(node.input(0));
    const bool is_image = input && input->axis == 1;
    if (gates_ == GateFactors::after && is_image &&
        node.is_any({"Gelu", "HardSwish", "Mish", "Swish"}))
      return start_after(node, input->factors.size());
    if (const size_t* channels = lookup(gated_channels_, &node))
      return start_after(node, *channels);
    if (node.is_any({"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}))
      return start_at_constants(node, node.input(1), node.input(2));
    if (node.op == "SkipSimplifiedLayerNormalization" && node.input(3).empty() &&
        !model_.constant(node.input(1)))
      return start_at_constants(node, node.input(2));
    if (node.is_any({"Add", "Sub", "Mul", "Div"})) {
      return affine_input(model_, node).empty() ? follow_pair(node) : follow_constant(node);
    }
    if (node.is_any({"Relu", "LeakyRelu"}) || (node.is("PRelu") && model_.constant(node.input(1))))
      return pass_on(node, input);
    if (node.is("Clip")) return follow_clip(node, input);
    if (node.is("Concat")) return follow_concat(node);
    if (input && follow_moves(node, *input)) return true;
    if (!is_image) return false;
    if (node.is_any({"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}))
      return pass_on(node, input);
    if (node.is("Resize")) return keeps_channels(node, *input) && pass_on(node, input);
    const Shape shape = model_.type_of(input->name).shape.value_or(Shape());
    const bool is_pooled = shape.size() > 2 && std::all_of(shape.begin() + 2, shape.end(),
                                                           [](int64_t size) { return size == 1; });
    return node.is_any({"Flatten", "Reshape", "Squeeze"}) && is_pooled &&
           model_.rank_of(node.output()) == 2 &&
           extent(node.output(), -1) == std::ssize(input->factors) &&
           define(node.output(), input->factors, -1);
  }

  /// `input` is a copy, since defining tensors moves the list that it is in.
  bool follow_moves(const Node& node,
                    const TiedTensor input) {  // NOLINT(performance-unnecessary-value-param)
    std::vector<ChannelMove> moves =
        channel_moves(model_, index_, node, input.axis, input.factors.size());
    for (ChannelMove& move : moves) {
      std::vector<size_t> factors;
      factors.reserve(move.sources.size());
      for (const size_t source : move.sources) factors.push_back(input.factors[source]);
      define(move.output, std::move(factors), input.axis);
      ties_.tensors.back().passes = std::move(move.passes);
    }
    return !moves.empty();
  }

  bool keeps_channels(const Node& resize, const TiedTensor& input) const {
    const Tensor* scales = model_.float_constant(resize.input(2));
    const bool by_scale = scales && scales->size() > 2 && !resize.attributes.contains("axes") &&
                          scales->values<float>()[1] == 1;
    return behavior_of(model_, resize).objection.empty() &&
           (by_scale || extent(resize.output(), 1) == std::ssize(input.factors));
  }

  /// One scaled weight must serve all its readers.
  bool can_scale(const Node& node) const {
    const auto reads_alike = [&](const Node* reader) {
      return reader->op == node.op && reader->input(1) == node.input(1) && !is_kept(*reader) &&
             as_layer(model_, *reader) &&
             std::ranges::all_of(std::array{"transB", "group"}, [&](const char* key) {
               return reader->attribute<int64_t>(key, -1) == node.attribute<int64_t>(key, -1);
             });
    };
    return std::ranges::all_of(index_.consumers(node.input(1)), reads_alike) &&
           !tied_weights_.contains(node.input(1));
  }

  bool follow_layer(const Node& node, const Layer& layer) {
    if (!can_scale(node)) return false;
    TiedTensor* input = tied(node.input(0));
    const bool reads_channels = input && input->axis == layer.channel_axis &&
                                input->factors.size() == layer.in_channels &&
                                node.attribute<int64_t>("transA", 0) == 0;
    if (reads_channels) input->layers.push_back(&node);
    std::vector<size_t>& outputs = output_factors_[node.input(1)];
    if (outputs.empty()) outputs = new_factors(layer.out_channels);
    define(node.output(), outputs, layer.channel_axis);
    return reads_channels;
  }

  /// Always false: the input is pinned, whether or not new factors start here.
  bool start_at_constants(const Node& node, const std::string& gain,
                          const std::string& shift = "") {
    const Tensor* constant = model_.float_constant(gain);
    const Tensor* bias = model_.float_constant(shift);
    if (constant && constant->rank() == 1 && constant->size() > 1 &&
        (shift.empty() || (bias && bias->shape == constant->shape))) {
      define(node.output(), new_factors(constant->size()), -1);
      ties_.adjustments[node.name] = Adjustment::divide_constants;
    }
    return false;
  }

  /// Always false as well.
  bool start_after(const Node& node, size_t channels) {
    if (!model_.rank_of(node.output())) return false;
    define(node.output(), new_factors(channels), 1);
    ties_.adjustments[node.name] = Adjustment::divide_output;
    return false;
  }

  bool follow_constant(const Node& node) {
    const std::string& name = affine_input(model_, node);
    const std::string& constant = node.input(name == node.input(0) ? 1 : 0);
    const TiedTensor* input = tied(name);
    const bool multiplies = node.is_any({"Mul", "Div"});
    if (multiplies && (model_.scalar(constant) || (input && input->axis == 1)))
      return pass_on(node, input);
    if (node.is("Mul")) return start_at_constants(node, constant);
    if (multiplies) return pass_on(node, input);
    if (!input || !model_.rank_of(name) ||
        !as_channel_affine(model_, node,
                           {input->factors.size(), input->axis, model_.rank_of(name)}) ||
        !pass_on(node, input)) {
      return false;
    }
    tied(node.output())->costs_time = model_.scalar(constant).has_value();
    ties_.adjustments[node.name] = Adjustment::divide_constants;
    return true;
  }

  bool follow_pair(const Node& node) {
    const TiedTensor* left = tied(node.input(0));
    const TiedTensor* right = tied(node.input(1));
    if (node.is("Mul")) {
      // A product is linear in either side. The factors go with the one that is not the gate.
      const bool gate_first =
          !left || (right && (is_gate_output(model_, index_, node.input(0)) ||
                              (left->axis == -1 && pinned_.contains(left->factors.front()))));
      const TiedTensor* data = gate_first ? right : left;
      pin(node.input(gate_first ? 0 : 1));
      return data && data->factors.size() > 1 && pass_on(node, data);
    }
    if (node.is("Div") || !left || !right || left->axis != right->axis ||
        left->factors.size() != right->factors.size() ||
        model_.rank_of(left->name) != model_.rank_of(right->name)) {
      return false;
    }
    for (size_t c = 0; c < left->factors.size(); ++c)
      sets_.join(left->factors[c], right->factors[c]);
    return pass_on(node, left);
  }

  bool follow_clip(const Node& node, const TiedTensor* input) {
    const Behavior behavior = behavior_of(model_, node);
    if (!input || behavior.role != Role::clamp || behavior.lower != 0 ||
        !model_.rank_of(input->name))
      return false;
    under_ceiling_.insert(under_ceiling_.end(), input->factors.begin(), input->factors.end());
    ties_.adjustments[node.name] = Adjustment::keep_ceiling;
    return pass_on(node, input);
  }

  bool follow_concat(const Node& node) {
    const int rank = model_.rank_of(node.output()).value_or(0);
    const int64_t position = rank == 0 ? -1 : (node.attribute<int64_t>("axis", 0) + rank) % rank;
    const int axis = position == rank - 1 ? -1 : 1;
    if (rank < 2 || (position != 1 && position != rank - 1)) return false;
    std::vector<size_t> factors;
    for (const std::string& name : node.inputs) {
      const TiedTensor* input = tied(name);
      if (input ? input->axis != axis : extent(name, axis) < 0) return false;
      const std::vector<size_t> part = input ? input->factors : new_factors(extent(name, axis));
      if (!input) pinned_.insert_range(part);
      factors.insert(factors.end(), part.begin(), part.end());
    }
    return define(node.output(), std::move(factors), axis);
  }

  /// SmoothQuant (Xiao et al., 2023) where nothing upstream can take the factors, as after a GELU
  /// or a LayerNorm that the residual stream reads too.
  void add_smoothing_nodes() {
    NameMap<size_t> added;
    for (const Node* node : index_.nodes()) {
      const std::optional<Layer> layer = as_layer(model_, *node);
      if (!layer || layer->channel_axis != -1 || is_kept(*node) || !can_scale(*node) ||
          node->attribute<int64_t>("transA", 0) != 0)
        continue;
      const TiedTensor* input = tied(node->input(0));
      if (input &&
          !std::ranges::all_of(input->factors, [&](size_t factor) { return ties_.pinned[factor]; }))
        continue;
      const auto [entry, is_new] = added.emplace(node->input(0), ties_.tensors.size());
      if (is_new)
        ties_.tensors.push_back(
            {node->input(0), new_factors(layer->in_channels), -1, {}, true, true});
      TiedTensor& tensor = ties_.tensors[entry->second];
      if (tensor.factors.size() == layer->in_channels) tensor.layers.push_back(node);
    }
  }

  const Model& model_;
  Index index_;
  const NodeTest& is_kept_;
  GateFactors gates_;
  std::map<const Node*, size_t> gated_channels_;  // By the product, where factors start after it.
  NameMap<std::string> tied_weights_;
  ChannelTies ties_;
  NameMap<size_t> positions_;
  NameMap<std::vector<size_t>> output_factors_;  // By weight.
  DisjointSets sets_;
  NameSet pinned_names_;
  std::unordered_set<size_t> pinned_;
  std::vector<size_t> under_ceiling_;
};

}  // namespace

ChannelTies find_channel_ties(const Model& model, const NodeTest& is_kept, GateFactors gates) {
  return TieFinder(model, is_kept, gates).find();
}

}  // namespace onnxq
