// Running quantized models beside the float one, as the runtime really runs them.
#pragma once

#include "measure/constant_model.h"

namespace onnxq {

struct Evaluation {
  std::vector<OutputError> outputs;
  std::vector<ChoiceAgreement> choices;
  std::optional<TaskScore> task;
  std::vector<TaskTally> task_by_sample;
  /// The mean over the samples of the worst output's SQNR, with probabilities as logits and
  /// waveforms as spectra. The usual SQNR would let the few values near a decision boundary choose
  /// between candidates.
  double typical_db = 0;
  /// The user's nodes on which nothing that was compared depends, with these samples.
  NameSet unchecked_nodes;
};

/// A quantized model, loaded for comparison.
struct Contestant {
  Session judged;
  /// The model as it ships, if it makes choices that `judged` is given instead.
  std::optional<Session> unforced;

  const Session& as_shipped() const { return unforced ? *unforced : judged; }
};

class Evaluator {
 public:
  /// For many candidates: the float model's results are kept, as far as they fit in memory. Given
  /// the user's `original`, the scores include any damage from the rewrites.
  Evaluator(const Runtime& runtime, const Model& prepared, Samples samples, Task task,
            const Model* original = nullptr);
  /// For one.
  Evaluator(Runtime runtime, const Model& prepared, Samples samples, Task task, Original original);
  /// For one, where `model` is the user's own and `session` runs it.
  Evaluator(Runtime runtime, const Model& model, Samples samples, Task task, const Session& session)
      : Evaluator(std::move(runtime), model, std::move(samples), std::move(task),
                  Original{.session = &session}) {}

  Contestant load(const Runtime& runtime, const Model& quantized) const;

  /// `own_state` is the samples as the quantized model gets them, if it carries state from one to
  /// the next. Progress is reported as `stage`.
  Evaluation evaluate(const Contestant& contestant, std::string_view stage = "",
                      const SampleSource* own_state = nullptr) const;
  Evaluation evaluate(const Model& quantized) const { return evaluate(load(runtime_, quantized)); }

  const Runtime& runtime() const { return runtime_; }

 private:
  struct SampleResult;

  SampleResult compare(const Contestant& contestant, const Sample& sample, const Sample& fed,
                       const FloatRun& wanted) const;
  void mark_scored(NameSet read, std::vector<OutputError>& outputs) const;
  NameSet find_unchecked(const std::vector<OutputError>& outputs,
                         const std::vector<bool>& reached) const;

  Runtime runtime_;
  Samples samples_;
  Task task_;
  Criteria criteria_;
  std::vector<Node> inner_layers_;
  std::optional<Reference> reference_;
  std::vector<FloatRun> remembered_;
  std::optional<ConstantModel> constant_model_;  ///< If it has seen the samples already.
};

}  // namespace onnxq
