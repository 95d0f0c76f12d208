#include "analyze/inspection.h"

#include <ranges>

#include <charconv>

#include "analyze/fallback_reasons.h"
#include "analyze/model_form.h"
#include "core/text.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/io.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"
#include "runtime/profile.h"
#include "runtime/saved_graph.h"

namespace onnxq {
namespace {

constexpr std::string_view kTag = "onnxq#";

std::vector<TensorSummary> summarize_ports(const std::vector<Port>& ports) {
  std::vector<TensorSummary> summaries;
  summaries.reserve(ports.size());
  for (const Port& port : ports) {
    summaries.push_back(
        {port.name,
         port.type.element == DataType::undefined ? "no tensor" : type_name(port.type.element),
         port.type.shape ? format_shape(*port.type.shape) : "?"});
  }
  return summaries;
}

void summarize_storage(const Model& model, InspectReport& report) {
  std::map<std::string, StorageShare> by_type;
  for (const auto& [name, tensor] : model.constants) {
    const TensorSummary& constant = report.largest.emplace_back(
        name, type_name(tensor.type), format_shape(tensor.shape), byte_size(tensor));
    StorageShare& share = by_type.try_emplace(constant.type, constant.type).first->second;
    share.tensors += 1;
    share.bytes += constant.bytes;
  }
  report.storage.assign_range(std::views::values(by_type));
  std::ranges::stable_sort(report.storage, std::greater(), &StorageShare::bytes);
  std::ranges::sort(report.largest, [](const TensorSummary& a, const TensorSummary& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.name < b.name;
  });
  constexpr size_t kMostLargest = 5;
  report.largest.resize(std::min(report.largest.size(), kMostLargest));
}

/// Names each node, and its outputs, after its position in `Index::nodes`. The runtime derives its
/// kernels' names from one or the other, so each kernel can be traced back.
Model with_tags(Model model) {
  NameMap<std::string> names;
  size_t position = 0;
  for_each_node(model.graph, [&](Node& node) {
    node.name = fmt::format("{}{}#", kTag, position++);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      names[name] = model.tensor_names.fresh(node.name);
      if (const ValueType* type = lookup(model.types, name))
        model.types[names[name]] = ValueType(*type);
    }
  });
  rename_tensors(model.graph, names);
  for_each_graph(model.graph, [&](Graph& graph) {
    for (Port& port : graph.outputs) {
      if (const std::string* name = lookup(names, port.name)) port.name = *name;
    }
  });
  return model;
}

std::optional<size_t> tag_of(std::string_view name) {
  const size_t start = name.find(kTag);
  size_t position = 0;
  if (start == std::string_view::npos ||
      std::from_chars(name.data() + start + kTag.size(), name.data() + name.size(), position).ec !=
          std::errc{})
    return std::nullopt;
  return position;
}

/// `source` is the model's node that the kernel is named after. `codes` grows as the graph is read.
KernelKind classify(const Node& kernel, const Node* source, NameSet& codes) {
  const bool reads_codes = codes.contains(kernel.input(0));
  const bool writes_float =
      is_dequantize(kernel) || kernel.is_any({"Shape", "Size", "Cast"}) ||
      is_one_of(kernel.op, {"MatMulIntegerToFloat", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM",
                            "QAttention", "QEmbedLayerNormalization"}) ||
      (kernel.op == "QGemm" && kernel.input(7).empty());
  if (!writes_float &&
      (reads_codes || kernel.op.contains("QuantizeLinear") || is_integer_operator(kernel)))
    codes.insert(kernel.outputs.begin(), kernel.outputs.end());
  const bool changes_layout = kernel.op.starts_with("Reorder") ||
                              (kernel.is("Transpose") && !(source && source->is("Transpose")));
  if (changes_layout || is_dequantize(kernel) || kernel.op.ends_with("QuantizeLinear"))
    return KernelKind::conversion;
  return reads_codes || is_integer_operator(kernel) ? KernelKind::integer : KernelKind::floating;
}

/// What became of one of the model's nodes.
struct Fate {
  bool in_integers = false;
  bool in_float = false;
  std::optional<double> ms;
};

/// A float kernel that took in its Relu or bias may be named after that.
const Node* layer_of_kernel(const Index& index, const Node& kernel, const Node* named) {
  if (!kernel.op.contains("Conv") && !kernel.op.contains("Gemm")) return named;
  const Node* node = named;
  while (node && !is_weighted(*node) && !is_dequantize(*node))
    node = index.producer(node->input(0));
  return node && is_weighted(*node) ? node : named;
}

std::vector<Fallback> list_fallbacks(const Model& model, const Index& index,
                                     const std::unordered_map<const Node*, Fate>& fates) {
  NameSet inputs;
  for (const Port& port : model.graph.inputs) inputs.insert(port.name);
  const NameSet varying = tensors_downstream(model, std::move(inputs));
  const auto is_dequantized = [&](const std::string& name) {
    const Node* producer = index.producer(name);
    return producer && is_dequantize(*producer) && varying.contains(name);
  };
  std::vector<Fallback> fallbacks;
  for (const Node* node : index.nodes()) {
    const Fate fate = fates.contains(node) ? fates.at(node) : Fate{};
    const bool is_layer = is_weighted(*node) && varying.contains(node->output());
    const bool leaves_integers = fate.in_float &&
                                 std::ranges::any_of(node->inputs, is_dequantized) &&
                                 !node->is_any({"Shape", "Size"});
    if (!fate.in_integers && (is_layer || leaves_integers))
      fallbacks.push_back(
          {user_name(*node), node->op, fallback_reason(model, index, *node), fate.ms});
  }
  return fallbacks;
}

void summarize_kernels(const Model& model, const Model& optimized,
                       const std::optional<NameMap<double>>& times, InspectReport& report) {
  const Index index(model.graph);
  std::map<std::pair<std::string, KernelKind>, KernelShare> shares;
  std::unordered_map<const Node*, Fate> fates;
  NameSet codes;
  for (const auto& [name, tensor] : optimized.constants) {
    if (tensor.type == DataType::int8 || tensor.type == DataType::uint8) codes.insert(name);
  }
  for_each_node(optimized.graph, [&](const Node& kernel) {
    const std::optional<size_t> tag = tag_of(kernel.name);
    const Node* source = tag && *tag < index.nodes().size() ? index.nodes()[*tag] : nullptr;
    const KernelKind kind = classify(kernel, source, codes);
    KernelShare& share = shares.try_emplace({kernel.op, kind}, kernel.op, kind).first->second;
    share.count += 1;
    // The time of an If or a Loop is that of the kernels inside.
    const double* ms = times && kernel.subgraphs.empty() ? lookup(*times, kernel.name) : nullptr;
    if (times) share.ms = share.ms.value_or(0) + (ms ? *ms : 0);
    if (times) report.total_ms = report.total_ms.value_or(0) + (ms ? *ms : 0);
    if (!source || kind == KernelKind::conversion) return;
    Fate& fate = fates[layer_of_kernel(index, kernel, source)];
    (kind == KernelKind::integer ? fate.in_integers : fate.in_float) = true;
    if (ms) fate.ms = fate.ms.value_or(0) + *ms;
  });
  report.kernels.assign_range(std::views::values(shares));
  std::ranges::stable_sort(report.kernels, std::greater(), [](const KernelShare& share) {
    return std::pair(share.ms.value_or(0), share.count);
  });
  if (form_of(model) != ModelForm::floating) report.fallbacks = list_fallbacks(model, index, fates);
}

}  // namespace

InspectReport describe_model(const Model& model) {
  InspectReport report{.bytes = model.stored_bytes,
                       .form = std::string(choice_name(form_of(model))),
                       .opset = model.opset(),
                       .inputs = summarize_ports(model.graph.inputs),
                       .outputs = summarize_ports(model.graph.outputs)};
  for_each_node(model.graph, [&](const Node& /*node*/) { ++report.nodes; });
  summarize_storage(model, report);
  return report;
}

InspectReport inspect_model(const Runtime& runtime, const Model& model,
                            const std::optional<Sample>& sample) {
  InspectReport report = describe_model(model);
  report.runtime_version = runtime.version;
  if (!deployed(runtime).provider.empty()) {
    if (runtime.monitor.warning)
      runtime.monitor.warning("kernels and times are listed only for --provider cpu");
    return report;
  }

  std::optional<SavedGraph> saved;
  try {
    saved = save_optimized_graph(runtime, with_tags(model), sample.has_value());
  } catch (const ScratchError& error) {
    if (runtime.monitor.warning)
      runtime.monitor.warning(std::string("kernels and times are not listed: ") + error.what());
    return report;
  }
  std::optional<NameMap<double>> times;
  try {
    if (sample) times = profile_kernels(saved->session, *sample);
  } catch (const ScratchError& error) {
    if (runtime.monitor.warning)
      runtime.monitor.warning(std::string("nothing was timed: ") + error.what());
  } catch (const Error& error) {
    if (runtime.monitor.warning) {
      runtime.monitor.warning(fmt::format(
          "nothing was timed: {}; give -c a sample that suits the model", error.what()));
    }
  }
  summarize_kernels(model, saved->optimized, times, report);
  return report;
}

std::optional<Sample> zero_sample(const Model& model) {
  Sample sample;
  for (const Port& port : model.graph.inputs) {
    if (port.default_value) continue;
    std::optional<Shape> shape = port.type.shape;
    if (shape && !shape->empty() && shape->front() < 0) shape->front() = 1;
    if (!shape.and_then(checked_size) || !is_numeric(port.type.element)) return std::nullopt;
    const TensorBuffer buffer = allocate_tensor(port.type.element, *shape);
    std::ranges::fill(buffer.bytes, std::byte{0});
    sample.push_back({port.name, buffer.tensor});
  }
  return sample;
}

}  // namespace onnxq
