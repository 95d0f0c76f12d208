// The truth that quantized models are compared with.
//
// Part labels, choices and probes need a model with more nodes and outputs, which is made from the
// prepared one. But a rewrite may be wrong, so the values to compare come from the user's model.
#pragma once

#include "measure/criteria.h"
#include "runtime/session.h"

namespace onnxq {

/// What the float model gives for one sample.
struct FloatRun {
  /// Those of `Criteria::reference`. They hold the choices that the other models are given.
  std::vector<Tensor> outputs;
  std::vector<Tensor> choices;  ///< The choices that the user's model makes by itself.
  std::vector<Tensor> answers;  ///< Its outputs, with those choices.
  std::vector<bool> reached;    ///< For each of the inner layers.
};

/// A copy that keeps no session alive. Tensors that share their elements still do.
FloatRun detached_copy(FloatRun run);

/// The user's model as it was loaded. Either may be null; without both, the prepared model is
/// trusted.
struct Original {
  const Model* model = nullptr;
  const Session* session = nullptr;
};

/// The nodes in subgraphs that may get quantized, which the samples may never reach.
std::vector<Node> inner_layers(const Model& model);

Session load_original(const Runtime& runtime, const Model& original);

class Reference {
 public:
  Reference(const Runtime& runtime, const Criteria& criteria, Original original);

  FloatRun run(const Criteria& criteria, const Sample& sample) const;

 private:
  size_t inner_layers_ = 0;
  std::optional<Session> prepared_;  ///< Only if it gives more than `original_` does.
  std::optional<Session> original_;
  std::optional<Session> forced_original_;  ///< It is given the choices, as a quantized model is.
};

}  // namespace onnxq
