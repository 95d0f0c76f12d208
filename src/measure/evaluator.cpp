#include "measure/evaluator.h"

#include "graph/flow.h"
#include "measure/typical_error.h"
#include "plan/operators.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// An inferred task that turns out not to fit the outputs is dropped; a named one is an error.
TaskTally score_task(const Task& task, const Answers& answers) {
  try {
    return task_row(task.name).score(task, answers);
  } catch (const UsageError&) {
    if (task.inferred_from.empty()) throw;
    return {};
  }
}

}  // namespace

struct Evaluator::SampleResult {
  SampleTally tally;
  std::vector<ChoiceTally> choices;
  TaskTally task;
  double typical_db = 0;
};

Evaluator::Evaluator(const Runtime& runtime, const Model& prepared, Samples samples, Task task)
    : runtime_(runtime),
      samples_(std::move(samples)),
      task_(std::move(task)),
      criteria_(choose_criteria(prepared, task_.name)) {
  load_reference(nullptr);
  constexpr size_t kMostBytes = 256'000'000;
  size_t bytes = 0;
  for_each_sample(runtime, *samples_, "running the float model",
                  [&](size_t, const Sample& sample) -> Commit {
                    return [&, run = run_float(sample)]() mutable {
                      for (const Tensor& output : run.outputs) bytes += output.bytes().size();
                      if (bytes > kMostBytes) return;
                      for (Tensor& output : run.outputs) output = detached_copy(output);
                      remembered_.push_back(std::move(run));
                    };
                  });
  if (remembered_.size() == samples_->size()) reference_.reset();
}

Evaluator::Evaluator(Runtime runtime, const Model& prepared, Samples samples, Task task,
                     const Session& original)
    : runtime_(std::move(runtime)),
      samples_(std::move(samples)),
      task_(std::move(task)),
      criteria_(choose_criteria(prepared, task_.name)) {
  load_reference(&original);
}

void Evaluator::load_reference(const Session* original) {
  Model model = criteria_.reference;
  std::vector<Probe> probes;
  for (const Node& outer : model.graph.nodes) {
    for (const Subgraph& subgraph : outer.subgraphs) {
      for_each_node(subgraph.graph, [&](const Node& node) {
        if (!holds_weights(model, node) || node.output().empty()) return;
        inner_layers_.push_back(node);
        probes.push_back({node.output()});
      });
    }
  }
  if (!probes.empty()) add_probes(model, probes);
  const bool may_reuse = original && criteria_.are_plain_outputs && probes.empty();
  reference_ = may_reuse ? *original : Session(runtime_, model);
}

Evaluator::FloatRun Evaluator::run_float(const Sample& sample) const {
  FloatRun run{.reached = std::vector<bool>(inner_layers_.size())};
  run.outputs = reference_->run(sample, [&](size_t probe, std::span<const Tensor> seen) {
    if (seen[0].size() > 0) run.reached[probe] = true;
  });
  return run;
}

Contestant Evaluator::load(const Runtime& runtime, const Model& quantized) const {
  Contestant contestant{Session(runtime, with_judged_outputs(quantized, criteria_))};
  if (!criteria_.choices.empty()) contestant.unforced.emplace(runtime, quantized);
  return contestant;
}

Evaluator::SampleResult Evaluator::compare(const Contestant& contestant, const Sample& sample,
                                           const Sample& fed, const FloatRun& wanted) const {
  const std::vector<Criterion>& judged = criteria_.judged;
  const std::vector<Tensor> got =
      contestant.judged.run(with_choices(fed, criteria_, wanted.outputs));
  SampleResult result{compare_outputs(judged, sample, wanted.outputs, got)};
  result.typical_db = typical_sqnr_db(judged, sample, wanted.outputs, got, result.tally);
  for (const DiscreteChoice& choice : criteria_.choices) {
    result.choices.push_back(compare_choice(choice,
                                            wanted.outputs[criteria_.position_of(choice.tensor())],
                                            got[judged.size() + result.choices.size()]));
  }
  if (task_.name == TaskName::none) return result;
  const bool runs_alone = contestant.unforced && !task_row(task_.name).needs_same_choices;
  const std::vector<Tensor> own =
      runs_alone ? contestant.unforced->run(fed) : std::vector<Tensor>();
  Sample expected;
  Sample actual;
  for (size_t i = 0; i < criteria_.model_outputs.size(); ++i) {
    const std::string& name = criteria_.model_outputs[i];
    const size_t position = criteria_.position_of(name);
    if (!runs_alone && position >= judged.size()) continue;
    expected.push_back({name, wanted.outputs[position]});
    actual.push_back({name, runs_alone ? own[i] : got[position]});
  }
  result.task = score_task(task_, {sample, expected, actual});
  return result;
}

NameSet Evaluator::find_unchecked(const std::vector<OutputError>& outputs,
                                  const std::vector<bool>& reached) const {
  const Model& model = criteria_.reference;
  NameSet compared;
  for (const OutputError& output : outputs) {
    if (output.sqnr_db || output.exact_agreement) compared.insert(output.name);
  }
  NameSet choosers;  // What they read gets no further, except for the values that TopK hands on.
  for (const DiscreteChoice& choice : criteria_.choices) {
    if (!choice.node.is("TopK")) choosers.insert(choice.node.name);
  }
  const NameSet checked = tensors_upstream(
      model, std::move(compared), [&](const Node& node) { return choosers.contains(node.name); });
  NameSet unchecked;
  for_each_node(model.graph, [&](const Node& node) {
    const auto is_checked = [&](const std::string& name) { return checked.contains(name); };
    if (holds_weights(model, node) && std::ranges::none_of(node.outputs, is_checked))
      unchecked.insert(user_name(node));
  });
  for (size_t i = 0; i < inner_layers_.size(); ++i) {
    if (!reached[i]) unchecked.insert(user_name(inner_layers_[i]));
  }
  return unchecked;
}

Evaluation Evaluator::evaluate(const Contestant& contestant, std::string_view stage,
                               const SampleSource* own_state) const {
  Evaluation total;
  std::vector<SampleTally> tallies;
  std::vector<ChoiceTally> choices(criteria_.choices.size());
  std::vector<bool> reached(inner_layers_.size());
  for_each_sample(runtime_, *samples_, stage, [&](size_t index, const Sample& sample) -> Commit {
    const FloatRun wanted = index < remembered_.size() ? remembered_[index] : run_float(sample);
    return [&, seen = wanted.reached,
            result =
                compare(contestant, sample, own_state ? own_state->load(index) : sample, wanted)] {
      tallies.push_back(result.tally);
      total.task_by_sample.push_back(result.task);
      total.typical_db += result.typical_db / static_cast<double>(samples_->size());
      for (size_t i = 0; i < choices.size(); ++i) {
        choices[i].agreed += result.choices[i].agreed;
        choices[i].compared += result.choices[i].compared;
      }
      for (size_t i = 0; i < seen.size(); ++i) reached[i] = reached[i] || seen[i];
    };
  });
  total.outputs =
      summarize(criteria_.judged, tallies, [&](size_t index) { return samples_->describe(index); });
  for (size_t i = 0; i < choices.size(); ++i) {
    const DiscreteChoice& choice = criteria_.choices[i];
    if (choice.counts && choices[i].compared > 0)
      total.choices.push_back(
          {user_name(choice.node), choice.node.op, choices[i].agreed / choices[i].compared});
  }
  total.task = total_score(task_, total.task_by_sample);
  total.unchecked_nodes = find_unchecked(total.outputs, reached);
  return total;
}

}  // namespace onnxq
