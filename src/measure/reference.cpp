#include "measure/reference.h"

#include "graph/edit.h"
#include "graph/io.h"
#include "graph/schema.h"
#include "plan/operators.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// The user's model, given the choices. Nothing if a rewrite made one of the nodes that choose.
std::optional<Session> force_original(const Runtime& runtime, Model original,
                                      const Criteria& criteria) {
  remove_dead_code(original);
  raise_opset(original);  // For the nodes that hand the choices on.
  infer_types(original);
  try {
    return load_original(runtime, with_judged_outputs(std::move(original), criteria));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

FloatRun detached_copy(FloatRun run) {
  std::unordered_map<const void*, Tensor> copies;
  const FloatRun source = run;  // It keeps the addresses in use.
  for (std::vector<Tensor>* tensors : {&run.outputs, &run.choices, &run.answers}) {
    for (Tensor& tensor : *tensors) {
      Tensor& copy = copies[tensor.data.get()];
      if (!copy.data || copy.shape != tensor.shape || copy.type != tensor.type)
        copy = detached_copy(tensor);
      tensor = copy;
    }
  }
  return run;
}

std::vector<Node> inner_layers(const Model& model) {
  std::vector<Node> layers;
  for (const Node& outer : model.graph.nodes) {
    for (const Subgraph& subgraph : outer.subgraphs) {
      for_each_node(subgraph.graph, [&](const Node& node) {
        if (holds_weights(model, node) && !node.output().empty()) layers.push_back(node);
      });
    }
  }
  return layers;
}

Session load_original(const Runtime& runtime, const Model& original) {
  // The optimizer would keep a float32 copy of every weight of a huge float16 model. Without it,
  // the weights stay mapped and are widened as they are used.
  return {runtime, original, {is_huge(original) ? Optimization::none : Optimization::all}};
}

Reference::Reference(const Runtime& runtime, const Criteria& criteria, Original original) {
  if (original.session) {
    original_ = *original.session;
  } else if (original.model) {
    original_ = load_original(runtime, *original.model);
  }
  if (original.model && !criteria.choices.empty())
    forced_original_ = force_original(runtime, *original.model, criteria);
  std::vector<Probe> probes;
  for (const Node& layer : inner_layers(criteria.reference)) probes.push_back({layer.output()});
  inner_layers_ = probes.size();
  if (original_ && criteria.are_plain_outputs && probes.empty()) return;
  Model model = criteria.reference;
  if (!probes.empty()) add_probes(model, probes);
  prepared_.emplace(runtime, model);
  if (!original.model) original_.reset();  // It is the same model, with fewer outputs.
}

FloatRun Reference::run(const Criteria& criteria, const Sample& sample) const {
  FloatRun run{.reached = std::vector<bool>(inner_layers_)};
  if (original_) run.answers = original_->run(sample);
  run.outputs = !prepared_
                    ? run.answers
                    : prepared_->run(sample, [&](size_t probe, std::span<const Tensor> seen) {
                        if (seen[0].size() > 0) run.reached[probe] = true;
                      });
  for (const DiscreteChoice& choice : criteria.choices)
    run.choices.push_back(run.outputs[criteria.position_of(choice.tensor())]);
  const size_t judged = criteria.judged.size();
  if (forced_original_) {
    const std::vector<Tensor> forced =
        forced_original_->run(with_choices(sample, criteria, run.outputs));
    std::ranges::copy(std::span(forced).first(judged), run.outputs.begin());
    run.choices.assign_range(std::span(forced).subspan(judged));
    return run;
  }
  for (size_t i = 0; i < criteria.model_outputs.size(); ++i) {
    const size_t position = criteria.position_of(criteria.model_outputs[i]);
    if (!original_) run.answers.push_back(run.outputs[position]);
    if (position < judged) run.outputs[position] = run.answers[i];
  }
  return run;
}

}  // namespace onnxq
