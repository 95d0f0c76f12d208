#include <ranges>

#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

/// The sizes that a Shape node gives; negative where unknown.
std::optional<Shape> shape_read_by(const Model& model, const Node& node) {
  const std::optional<Shape> shape =
      node.is("Shape") ? model.type_of(node.input(0)).shape : std::nullopt;
  if (!shape) return std::nullopt;
  const int64_t rank = std::ssize(*shape);
  const auto position = [&](const char* key, int64_t fallback) {
    const int64_t value = node.attribute(key, fallback);
    return std::clamp<int64_t>(value < 0 ? value + rank : value, 0, rank);
  };
  const int64_t start = position("start", 0);
  return Shape(shape->begin() + start, shape->begin() + std::max(start, position("end", rank)));
}

/// The value of a Shape, or of a Gather of one size from it, where those sizes are static.
std::optional<Tensor> static_sizes(const Model& model, const MutableIndex& index,
                                   const Node& node) {
  if (const std::optional<Shape> sizes = shape_read_by(model, node)) {
    return checked_size(*sizes) ? std::optional(make_vector(*sizes)) : std::nullopt;
  }
  const Node* source = node.is("Gather") ? index.producer(node.input(0)) : nullptr;
  const std::optional<Shape> sizes = source ? shape_read_by(model, *source) : std::nullopt;
  const Tensor* picked = model.constant(node.input(1));
  if (!sizes || !picked || picked->type != DataType::int64 || picked->size() != 1)
    return std::nullopt;
  int64_t axis = picked->values<int64_t>()[0];
  if (axis < 0) axis += std::ssize(*sizes);
  if (axis < 0 || axis >= std::ssize(*sizes) || (*sizes)[axis] < 0) return std::nullopt;
  return make_tensor<int64_t>(picked->shape, {(*sizes)[axis]});
}

/// Only in the main graph: in a loop, a shape may change from one iteration to the next.
bool fold_static_shapes(Model& model) {
  const MutableIndex index(model.graph);
  bool changed = false;
  for (Node& node : model.graph.nodes) {
    std::optional<Tensor> value = static_sizes(model, index, node);
    if (!value || index.is_output(node.output())) continue;
    model.constants[node.output()] = *std::move(value);
    mark_erased(node);
    changed = true;
  }
  erase_marked_nodes(model);
  return changed;
}

bool transposes_a_matrix(const Model& model, const Node& node) {
  return node.is("Transpose") && model.rank_of(node.input(0)) == 2;
}

/// Decides which nodes to evaluate, from the sizes that their results will have.
class FoldChooser {
 public:
  FoldChooser(const Model& model, const MutableIndex& index) : model_(model), index_(index) {
    NameSet known;
    for (const Node* node : index.nodes()) {
      const auto is_known = [&](const std::string& name) {
        return name.empty() || model.constant(name) || known.contains(name);
      };
      if (!is_pure(*node) || !std::ranges::all_of(node->inputs, is_known)) continue;
      candidates_.insert(node);
      known.insert(node->outputs.begin(), node->outputs.end());
    }
    for (const Node* node : std::views::reverse(index.nodes())) {
      if (is_weighted(*node) || node->is("Gather") ||
          (candidates_.contains(node) && weights_.contains(node->output()))) {
        weights_.insert(node->inputs.begin(), node->inputs.end());
      }
    }
  }

  std::vector<Node*> choose() {
    std::vector<Node*> chosen;
    for (Node* node : index_.nodes()) {
      if (candidates_.contains(node) && accept(*node)) chosen.push_back(node);
    }
    return chosen;
  }

 private:
  /// DequantizeLinear stays: it is how a partly quantized model stores its weights.
  bool is_pure(const Node& node) const {
    const auto is_plain = [&](const std::string& name) {
      return is_numeric(model_.type_of(name).element) && !index_.is_output(name);
    };
    return node.domain.empty() && node.subgraphs.empty() && !node.op.starts_with("Random") &&
           !node.is_any({"Bernoulli", "Multinomial", "Dropout", "DequantizeLinear"}) &&
           std::ranges::all_of(node.outputs, is_plain);
  }

  std::optional<size_t> bytes_of(const std::string& name) const {
    if (const Tensor* constant = model_.constant(name)) return byte_size(*constant);
    const size_t* bytes = lookup(folded_bytes_, name);
    return bytes ? std::optional(*bytes) : std::nullopt;
  }

  /// The bytes that leave the file with `name`, less what earlier folds have spent of them.
  size_t& credit(const std::string& name) {
    const auto [entry, is_new] = credits_.try_emplace(name, 0);
    if (is_new && std::ranges::all_of(index_.consumers(name),
                                      [&](const Node* n) { return candidates_.contains(n); })) {
      entry->second = bytes_of(name).value_or(0);
    }
    return entry->second;
  }

  bool accept(const Node& node) {
    size_t read = 0;
    size_t freed = 0;
    for (const std::string& name : node.inputs) {
      if (name.empty()) continue;
      if (!bytes_of(name)) return false;
      read += *bytes_of(name);
      freed += credit(name);
    }
    std::vector<size_t> sizes;
    size_t written = 0;
    for (const std::string& name : node.outputs) {
      const ValueType type = model_.type_of(name);
      const std::optional<size_t> count = type.shape.and_then(checked_size);
      // These can make anything of nothing. Once their inputs are folded, their size will be known.
      if (!count &&
          node.is_any({"ConstantOfShape", "Expand", "Tile", "Range", "OneHot", "Resize", "Pad"}))
        return false;
      sizes.push_back(count ? byte_size(type.element, *count) : read / node.outputs.size());
      written += sizes.back();
    }
    // About what the node itself takes in the file.
    constexpr size_t kNegligibleBytes = 256;
    // A weight will be stored in a quarter of its float size. So it may be widened, or copied if it
    // is small or the copy can share its codes.
    const bool may_copy = node.is("Cast") || transposes_a_matrix(model_, node) ||
                          written < kLargeWeight * sizeof(float);
    const bool shrinks_later =
        weights_.contains(node.output()) && may_copy && written / sizeof(float) <= read;
    if (written > std::max(freed, kNegligibleBytes) && !shrinks_later) return false;
    for (const std::string& name : node.inputs) {
      const size_t spent = name.empty() ? 0 : std::min(credit(name), written);
      credit(name) -= spent;
      written -= spent;
    }
    for (size_t i = 0; i < sizes.size(); ++i) folded_bytes_[node.outputs[i]] = sizes[i];
    return true;
  }

  const Model& model_;
  const MutableIndex& index_;
  std::unordered_set<const Node*> candidates_;
  NameSet weights_;
  NameMap<size_t> folded_bytes_;
  NameMap<size_t> credits_;
};

/// Evaluates all the chosen nodes in one run.
bool fold_values(Model& model, const Runtime& runtime) {
  const MutableIndex index(model.graph);
  const std::vector<Node*> chosen = FoldChooser(model, index).choose();
  const std::unordered_set<const Node*> is_chosen(chosen.begin(), chosen.end());
  Model part{.graph = {.name = "constants"},
             .constants = model.constants,
             .opsets = {{"", model.opset()}},
             .ir_version = model.ir_version};
  for (const Node* node : chosen) {
    part.graph.nodes.push_back(*node);
    for (const std::string& name : node->outputs) {
      if (std::ranges::all_of(index.consumers(name),
                              [&](const Node* n) { return is_chosen.contains(n); }))
        continue;
      part.graph.outputs.push_back({name, {model.type_of(name).element}});
    }
  }
  if (part.graph.outputs.empty()) return false;
  Runtime on_cpu = runtime;
  on_cpu.provider.clear();
  std::vector<Tensor> values;
  try {
    values = Session(on_cpu, part, {.optimization = Optimization::none}).run({});
  } catch (const RuntimeFailure&) {
    return false;  // Perhaps in a branch that never runs. Otherwise a later stage reports it.
  }
  for (size_t i = 0; i < values.size(); ++i) {
    model.constants[part.graph.outputs[i].name] =
        copy_tensor(values[i].type, values[i].shape, values[i].bytes());
  }
  for (Node* node : chosen) {
    if (transposes_a_matrix(model, *node)) model.transposed_from[node->output()] = node->input(0);
    mark_erased(*node);
  }
  erase_marked_nodes(model);
  return true;
}

}  // namespace

void fold_constants(Model& model, const Runtime& runtime) {
  // A round can make further shapes static. The bound keeps a contrived chain of them linear.
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; ++round) {
    const bool folded_shapes = fold_static_shapes(model);
    if (!fold_values(model, runtime) && !folded_shapes) return;
    remove_dead_code(model);
    infer_types(model);
  }
}

}  // namespace onnxq
