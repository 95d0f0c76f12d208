#include "observe/tape.h"

#include "numerics/kernels.h"

namespace onnxq {
namespace {

/// A probe cannot read a sequence, a map or an optional, and types do not tell those from tensors
/// of unknown type.
bool writes_tensors(const Node& node) {
  return node.subgraphs.empty() && node.domain != "ai.onnx.ml" && !node.is("Identity") &&
         !node.op.contains("Sequence") && !node.op.starts_with("Optional");
}

}  // namespace

Recorder::Recorder(const Runtime& runtime, Model model, const NameSet& tensors, NameSet kept)
    : kept_(std::move(kept)) {
  const auto add = [&](const std::string& name, bool is_tensor) {
    if (!name.empty() && tensors.contains(name) &&
        (is_tensor || is_numeric(model.type_of(name).element)))
      probes_.push_back({name});
  };
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const Port& port : graph.inputs) add(port.name, false);
  });
  for_each_node(model.graph, [&](const Node& node) {
    for (const std::string& name : node.outputs) add(name, writes_tensors(node));
  });
  add_probes(model, probes_);
  session_.emplace(runtime, model);
}

std::vector<Tensor> Recorder::run(const Sample& sample, Tape& tape, const NameSet* only) const {
  return session_->run(sample, [&](size_t probe, std::span<const Tensor> seen) {
    const Tensor& tensor = seen[0];
    const std::string& name = probes_[probe].front();
    if (!is_numeric(tensor.type) || (only && !only->contains(name))) return;
    Recorded& entry = tape[name] = {tensor.shape};
    if (tensor.type == DataType::float32)
      entry.energy = sum_errors(tensor.values<float>(), tensor.values<float>()).signal;
    if (kept_.contains(name)) entry.values = detached_copy(tensor);
  });
}

}  // namespace onnxq
