// A float model in which each disturbance is switched on by an input, so one session tries them
// all.
#pragma once

#include "analyze/sensitivity.h"
#include "runtime/session.h"

namespace onnxq {

class Switchboard {
 public:
  /// `disturbances` must outlive it.
  Switchboard(const Runtime& runtime, Model model, std::span<const Disturbance> disturbances);

  /// The model's outputs with the disturbances at these positions switched on.
  std::vector<Tensor> run(Sample sample, std::span<const size_t> active) const;

  /// Whether the disturbance names anything that the model's main graph has.
  bool has_effect(size_t disturbance) const { return !wires_[disturbance].empty(); }

  /// One change of a disturbance, by its positions in the list of added inputs.
  struct Wire {
    size_t switch_input = 0;
    /// If set, makes what the input after the switch takes.
    const std::function<Tensor()>* make_weight = nullptr;
  };

 private:
  std::vector<std::vector<Wire>> wires_;
  Sample all_off_;
  std::optional<Session> session_;
};

}  // namespace onnxq
