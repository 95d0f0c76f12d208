// Running quantized models beside the float one, as the runtime really runs them.
#pragma once

#include "measure/output_error.h"
#include "runtime/session.h"

namespace onnxq {

struct Evaluation {
  std::vector<OutputError> outputs;
  std::vector<ChoiceAgreement> choices;
  std::optional<TaskScore> task;
  std::vector<TaskTally> task_by_sample;
  /// The mean over the samples of the worst output's SQNR, with probabilities as logits. The usual
  /// SQNR would let the few values near a decision boundary choose between candidates.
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
  /// For many candidates: the float model's results are kept, as far as they fit in memory.
  Evaluator(const Runtime& runtime, const Model& prepared, Samples samples, Task task);
  /// For one. The user's `original` is the reference where it can be, which checks the rewrites
  /// too.
  Evaluator(Runtime runtime, const Model& prepared, Samples samples, Task task,
            const Session& original);

  Contestant load(const Runtime& runtime, const Model& quantized) const;

  /// `own_state` is the samples as the quantized model gets them, if it carries state from one to
  /// the next. Progress is reported as `stage`.
  Evaluation evaluate(const Contestant& contestant, std::string_view stage = "",
                      const SampleSource* own_state = nullptr) const;
  Evaluation evaluate(const Model& quantized) const { return evaluate(load(runtime_, quantized)); }

  const Runtime& runtime() const { return runtime_; }

 private:
  struct FloatRun {
    std::vector<Tensor> outputs;
    std::vector<bool> reached;  ///< For each of `inner_layers_`.
  };
  struct SampleResult;

  void load_reference(const Session* original);
  FloatRun run_float(const Sample& sample) const;
  SampleResult compare(const Contestant& contestant, const Sample& sample, const Sample& fed,
                       const FloatRun& wanted) const;
  NameSet find_unchecked(const std::vector<OutputError>& outputs,
                         const std::vector<bool>& reached) const;

  Runtime runtime_;
  Samples samples_;
  Task task_;
  Criteria criteria_;
  /// The nodes in subgraphs that may get quantized, which the samples may never reach.
  std::vector<Node> inner_layers_;
  std::vector<FloatRun> remembered_;
  std::optional<Session> reference_;
};

}  // namespace onnxq
