#include "fit/staged_run.h"

#include <atomic>
#include <set>
#include <utility>

#include "core/spill.h"
#include "core/text.h"
#include "graph/cut.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

constexpr uint64_t kMostBytesInMemory = 160'000'000;
constexpr uint64_t kLeastSpilledBytes = 64'000;

/// Stands for samples whose tensors the work fetches by itself.
struct Numbered : SampleSource {
  explicit Numbered(size_t samples) : count(samples) {}
  size_t size() const override { return count; }
  Sample load(size_t /*index*/) const override { return {}; }
  std::string describe(size_t index) const override {
    return fmt::format("{} of those fitted to", index);
  }
  size_t count;
};

}  // namespace

bool can_run_in_stages(const Model& model) {
  const auto is_tensor = [](const Port& port) { return port.type.element != DataType::undefined; };
  const auto passes_tensors = [&](const Node& node) {
    const auto returns_tensors = [&](const Subgraph& subgraph) {
      return std::ranges::all_of(subgraph.graph.outputs, is_tensor);
    };
    return !(node.op.contains("Sequence") && !node.is("ReverseSequence")) &&
           !node.op.starts_with("Optional") && std::ranges::all_of(node.subgraphs, returns_tensors);
  };
  return std::ranges::all_of(model.graph.inputs, is_tensor) &&
         std::ranges::all_of(model.graph.nodes, passes_tensors);
}

StagedRun::StagedRun(Runtime runtime, const Model& model, const SampleSource& samples)
    : runtime_(std::move(runtime)), model_(model), sample_count_(samples.size()) {
  for (const Node& node : model.graph.nodes) {
    for (const std::string& name : node.outputs) producers_[name] = &node;
    for (const std::string& name : all_reads(node)) ++waiting_readers_[name];
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    const Sample sample = samples.load(i);
    for (const Port& port : model.graph.inputs) {
      const auto fed = std::ranges::find(sample, port.name, &NamedTensor::name);
      const Held held = hold(fed != sample.end() ? fed->tensor : port.default_value.value(),
                             bytes_in_memory() > kMostBytesInMemory);
      live_[port.name].push_back(held);
    }
  }
}

StagedRun::Held StagedRun::hold(const Tensor& tensor, bool spills) const {
  if (!spills || tensor.bytes().size() < kLeastSpilledBytes) return {detached_copy(tensor)};
  return {{tensor.type, tensor.shape}, write_working_copy(tensor, folder_)};
}

Tensor StagedRun::value(const std::string& tensor, size_t sample) const {
  const Held& held = live_.at(tensor)[sample];
  if (!held.file) return held.tensor;
  const MappedFile file = map_file(held.file->path());
  return {held.tensor.type, held.tensor.shape, {file.owner, file.bytes.data()}};
}

uint64_t StagedRun::bytes_in_memory() const {
  uint64_t bytes = 0;
  for (const auto& [name, values] : live_) {
    for (const Held& held : values) bytes += held.file ? 0 : held.tensor.bytes().size();
  }
  return bytes;
}

bool StagedRun::is_still_read(const std::string& tensor) const {
  const size_t* readers = lookup(waiting_readers_, tensor);
  return readers && *readers > 0;
}

std::vector<const Node*> StagedRun::pending_ancestors(const std::string& tensor) const {
  std::set<const Node*> found;  // The graph's nodes lie in one array, so this is their order.
  for (std::vector<std::string> names{tensor}; !names.empty();) {
    const Node* const* node = lookup(producers_, names.back());
    names.pop_back();
    if (node && !done_.contains(*node) && found.insert(*node).second)
      names.append_range(all_reads(**node));
  }
  return {found.begin(), found.end()};
}

Model StagedRun::cut_stretch(const std::vector<const Node*>& nodes) {
  for (const Node* node : nodes) {
    done_.insert(node);
    for (const std::string& name : all_reads(*node)) --waiting_readers_[name];
  }
  return cut_out(
      model_, nodes,
      [&](const std::string& name) {
        const std::vector<Held>* values = lookup(live_, name);
        return values ? std::optional(values->front().tensor.type) : std::nullopt;
      },
      [&](const std::string& name) { return is_still_read(name); });
}

void StagedRun::advance_to(const std::string& tensor) {
  const std::vector<const Node*> nodes = pending_ancestors(tensor);
  if (nodes.empty()) return;
  const Model stretch = cut_stretch(nodes);
  const std::vector<Port>& inputs = stretch.graph.inputs;
  const std::vector<Port>& outputs = stretch.graph.outputs;
  const Session session(runtime_, stretch, {Optimization::simulate_integers});
  for (const Port& port : outputs) live_[port.name].resize(sample_count_);
  std::atomic<uint64_t> bytes = bytes_in_memory();
  for_each_sample(runtime_, Numbered(sample_count_), "", [&](size_t i, const Sample&) {
    Sample feed;
    for (const Port& port : inputs) {
      feed.push_back({port.name, value(port.name, i)});
      if (is_still_read(port.name)) continue;
      const Held spent = std::exchange(live_.at(port.name)[i], {});
      bytes -= spent.file ? 0 : spent.tensor.bytes().size();
    }
    const std::vector<Tensor> results = session.run(feed);
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Held& held = live_.at(outputs[k].name)[i] =
          hold(results[k], bytes > kMostBytesInMemory);
      bytes += held.file ? 0 : held.tensor.bytes().size();
    }
    return Commit{};
  });
  std::erase_if(live_, [&](const auto& entry) { return !is_still_read(entry.first); });
}

}  // namespace onnxq
