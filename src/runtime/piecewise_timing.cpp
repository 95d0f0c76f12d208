#include "runtime/piecewise_timing.h"

#include <ranges>

#include "graph/cut.h"
#include "graph/edit.h"
#include "runtime/timing.h"

namespace onnxq {
namespace {

/// The nodes that depend on no input are in every piece, and the unneeded ones are then removed. So
/// the runtime can fold them, as it would in the whole model.
std::vector<std::vector<const Node*>> split_by_weights(const Model& model, double most_weights,
                                                       NameSet& folded) {
  NameMap<double> weights;  // For each tensor that depends on no input.
  for (const auto& [name, tensor] : model.constants)
    weights[name] = static_cast<double>(tensor.size());
  weights[""] = 0;
  std::vector<const Node*> constant_nodes;
  std::vector<std::vector<const Node*>> pieces(1);
  double held = 0;
  for (const Node& node : model.graph.nodes) {
    double read = 0;
    bool is_constant = true;
    for (const std::string& name : all_reads(node)) {
      const double* count = lookup(weights, name);
      read += count ? *count : 0;
      is_constant &= count != nullptr;
    }
    if (is_constant) {
      for (const std::string& name : node.outputs) weights.try_emplace(name, read);
      folded.insert_range(node.outputs);
      constant_nodes.push_back(&node);
      continue;
    }
    if (held > 0 && read > 0 && held + read > most_weights) pieces.emplace_back(), held = 0;
    held += read;
    pieces.back().push_back(&node);
  }
  for (std::vector<const Node*>& piece : pieces) piece.insert_range(piece.begin(), constant_nodes);
  return pieces;
}

}  // namespace

std::vector<double> time_in_pieces(const Runtime& runtime, const Model& model,
                                   std::span<const Sample> samples, double most_weights) {
  NameSet folded;
  const std::vector<std::vector<const Node*>> pieces =
      split_by_weights(model, most_weights, folded);
  NameMap<size_t> last_readers;
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (const Node* node : pieces[i]) {
      for (const std::string& name : all_reads(*node)) last_readers[name] = i;
    }
  }
  for (const Port& port : model.graph.outputs) last_readers[port.name] = pieces.size();
  std::vector<Sample> live(samples.begin(), samples.end());
  std::vector<double> times(samples.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    Model piece = cut_out(
        model, pieces[i],
        [&](const std::string& name) {
          const auto fed = std::ranges::find(live[0], name, &NamedTensor::name);
          return fed == live[0].end() ? std::nullopt : std::optional(fed->tensor.type);
        },
        [&](const std::string& name) { return last_readers[name] > i && !folded.contains(name); });
    remove_dead_code(piece);
    const Session session(runtime, piece);
    for (auto [sample, time] : std::views::zip(live, times)) {
      time += time_sessions(runtime, {&session, 1}, sample, 0).front();
      const std::vector<Tensor> results = session.run(sample);
      for (const auto& [port, tensor] : std::views::zip(piece.graph.outputs, results))
        sample.push_back({port.name, detached_copy(tensor)});
      std::erase_if(sample,
                    [&](const NamedTensor& entry) { return last_readers[entry.name] <= i; });
    }
  }
  return times;
}

}  // namespace onnxq
