// One run of a model, recorded so that gradients can be taken back through it.
#pragma once

#include "graph/index.h"
#include "runtime/session.h"

namespace onnxq {

struct Recorded {
  Shape shape;
  double energy = 0;  ///< The sum of squares of a float32 tensor.
  Tensor values;      ///< Of undefined type unless they were asked for.

  double size() const { return static_cast<double>(*checked_size(shape)); }
};

/// By tensor. One in a loop is as the last iteration left it, and one in a branch not taken is
/// absent.
using Tape = NameMap<Recorded>;

class Recorder {
 public:
  /// Records the shapes of `tensors`, and the values of those among `kept`.
  Recorder(const Runtime& runtime, Model model, const NameSet& tensors, NameSet kept);

  /// Returns the model's outputs. With `only`, nothing else is recorded.
  std::vector<Tensor> run(const Sample& sample, Tape& tape, const NameSet* only = nullptr) const;

 private:
  NameSet kept_;
  std::vector<Probe> probes_;
  std::optional<Session> session_;
};

}  // namespace onnxq
