#include "measure/evaluator.h"

#include "graph/flow.h"
#include "measure/typical_error.h"
#include "plan/operators.h"
#include "runtime/sample_loop.h"

namespace onnxq {

struct Evaluator::SampleResult {
  SampleTally tally;
  std::vector<ChoiceTally> choices;
  TaskTally task;
  NameSet read_by_task;
  double typical_db = 0;
};

Evaluator::Evaluator(Runtime runtime, const Model& prepared, Samples samples, Task task,
                     Original original)
    : runtime_(std::move(runtime)),
      samples_(std::move(samples)),
      task_(std::move(task)),
      criteria_(choose_criteria(prepared, task_.name)),
      inner_layers_(inner_layers(criteria_.reference)),
      reference_(std::in_place, runtime_, criteria_, original) {}

Evaluator::Evaluator(const Runtime& runtime, const Model& prepared, Samples samples, Task task,
                     const Model* original)
    : Evaluator(runtime, prepared, std::move(samples), std::move(task), Original{original}) {
  constexpr size_t kMostBytes = 256'000'000;
  size_t bytes = 0;
  ConstantModel& constant_model = constant_model_.emplace();
  for_each_sample(runtime, *samples_, "running the float model",
                  [&](size_t, const Sample& sample) -> Commit {
                    return [&, sample, run = reference_->run(criteria_, sample)] {
                      constant_model.add(task_, criteria_, sample, run);
                      for (const Tensor& output : run.outputs) bytes += output.bytes().size();
                      if (bytes <= kMostBytes) remembered_.push_back(detached_copy(run));
                    };
                  });
  if (remembered_.size() == samples_->size()) reference_.reset();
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
  for (size_t i = 0; i < criteria_.choices.size(); ++i)
    result.choices.push_back(
        compare_choice(criteria_.choices[i], wanted.choices[i], got[judged.size() + i]));
  if (task_.name == TaskName::none) return result;
  std::vector<Tensor> expected = wanted.answers;
  std::vector<Tensor> actual;
  if (contestant.unforced && !task_row(task_.name).needs_same_choices) {
    actual = contestant.unforced->run(fed);
  } else {
    for (size_t i = 0; i < expected.size(); ++i) {
      const size_t position = criteria_.position_of(criteria_.model_outputs[i]);
      const bool is_judged = position < judged.size();
      // An output that only depends on the choices has nothing to score.
      expected[i] = is_judged ? wanted.outputs[position] : Tensor();
      actual.push_back(is_judged ? got[position] : Tensor());
    }
  }
  result.task = score_answers(task_, criteria_, sample, expected, actual, result.read_by_task);
  return result;
}

void Evaluator::mark_scored(NameSet read, std::vector<OutputError>& outputs) const {
  // A choice that the task is given hides from it what the choice was made from.
  const bool is_given_choices = task_row(task_.name).needs_same_choices;
  const NameSet scored =
      tensors_upstream(criteria_.reference, std::move(read), [&](const Node& node) {
        return is_given_choices &&
               std::ranges::any_of(criteria_.choices, [&](const DiscreteChoice& choice) {
                 return choice.node.name == node.name;
               });
      });
  for (OutputError& output : outputs) output.is_scored = scored.contains(output.name);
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
  NameSet read_by_task;
  ConstantModel fresh_constant_model;
  for_each_sample(runtime_, *samples_, stage, [&](size_t index, const Sample& sample) -> Commit {
    const FloatRun wanted =
        index < remembered_.size() ? remembered_[index] : reference_->run(criteria_, sample);
    return [&, sample, wanted,
            result =
                compare(contestant, sample, own_state ? own_state->load(index) : sample, wanted)] {
      tallies.push_back(result.tally);
      total.task_by_sample.push_back(result.task);
      total.typical_db += result.typical_db / static_cast<double>(samples_->size());
      for (size_t i = 0; i < choices.size(); ++i) {
        choices[i].agreed += result.choices[i].agreed;
        choices[i].compared += result.choices[i].compared;
      }
      for (size_t i = 0; i < reached.size(); ++i) reached[i] = reached[i] || wanted.reached[i];
      read_by_task.insert(result.read_by_task.begin(), result.read_by_task.end());
      if (!constant_model_) fresh_constant_model.add(task_, criteria_, sample, wanted);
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
  const ConstantModel& constant_model = constant_model_ ? *constant_model_ : fresh_constant_model;
  constant_model.annotate(criteria_, total.outputs);
  total.task = total_score(task_, total.task_by_sample, constant_model.score(task_));
  if (total.task) mark_scored(std::move(read_by_task), total.outputs);
  total.unchecked_nodes = find_unchecked(total.outputs, reached);
  return total;
}

}  // namespace onnxq
